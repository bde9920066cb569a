import numpy as np
import pytest
from graphs import ops
from promise import spoilt
from ranking_graphs import ranked, ranker, request


@pytest.mark.parametrize(
    ("slope", "op_type"),
    [([0.25], "LeakyRelu"), ([[-3]], "LeakyRelu"), ([np.inf], "PRelu"), ([0.1, 0.2], "PRelu")],
)
def test_one_finite_slope_makes_a_leaky_relu(slope, op_type):
    source = ranker("y = PRelu(x, slope)", "float[n, 2] x", slope=np.float32(slope))
    assert ops(ranked(source, spoilt(request(source, 9)))[0]) == {op_type: 1}
