import numpy as np
import pytest
from graphs import noise, ops, stock_session
from promise import spoilt
from ranking_graphs import ranker

import splitv_onnx as sv


@pytest.mark.parametrize(
    ("slope", "op_type"),
    [([0.25], "LeakyRelu"), ([[-3]], "LeakyRelu"), ([np.inf], "PRelu"), ([0.1, 0.2], "PRelu")],
)
def test_one_finite_slope_makes_a_leaky_relu(slope, op_type):
    source = ranker("y = PRelu(x, slope)", "float[n, 2] x", slope=np.float32(slope))
    model, x = sv.optimize(source), spoilt({"x": noise(9, 2)})["x"]
    assert ops(model) == {op_type: 1}
    if op_type == "LeakyRelu":
        (y,) = stock_session(model).run(None, {"x": x})
        np.testing.assert_array_equal(y, np.where(x < 0, x * np.float32(slope), x))
