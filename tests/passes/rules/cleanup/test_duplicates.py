import numpy as np
import pytest
from graphs import ops
from rewrites import graph, optimized

import splitv_onnx as sv


def test_equal_chains_are_one():
    body = "a = Mul(x, p) b = Mul(x, q) c = Tanh(a) d = Tanh(b) y = Sub(c, d)"
    source = graph(body, p=np.float32(2), q=np.float32(2))
    assert ops(optimized(source, (2, 6))[0]) == {"Mul": 1, "Tanh": 1, "Sub": 1}
    assert ops(optimized(source, (2, 6), skip="duplicates")[0])["Tanh"] == 2


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Div(x, zero)", "Div(x, negative_zero)"),
        ("LeakyRelu <alpha = 0.1> (x)", "LeakyRelu <alpha = 0.2> (x)"),
        ("RandomUniformLike(x)", "RandomUniformLike(x)"),
    ],
)
def test_nodes_that_may_differ_stay(one, other):
    zeros = {"zero": np.float32(0), "negative_zero": np.float32(-0.0)}
    source = graph(f"a = {one} b = {other} y = Max(a, b)", **zeros)
    assert sum(ops(sv.optimize(source)).values()) == 3


def test_two_outputs_keep_their_nodes():
    assert ops(optimized(graph("y = Neg(x) z = Neg(x)", "y z"), (2, 6))[0]) == {"Neg": 2}
