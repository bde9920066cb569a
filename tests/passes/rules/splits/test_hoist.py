import numpy as np
import pytest
from graphs import noise, ops
from rewrites import assert_fires, cut, graph, optimized, reasons


def test_it_fires():
    source = graph(cut("a, b") + "y = Relu(a) z = Relu(b)", "y z", s=[2, 4])
    assert_fires("hoist", source, {"Relu": 1, "Split": 1}, [(2, 4)])


def test_a_scaling_that_onnxruntime_fuses_is_not_hoisted():
    body = cut("a, b") + "p = Mul(a, k) q = Mul(b, k) y = MatMul(p, w) z = MatMul(q, w)"
    source = graph(body, "y z", s=[3, 3], k=np.float32(2), w=noise(3, 3))
    assert "folds this scaling" in reasons(optimized(source, (2, 6), atol=1e-5)[1], "hoist")


@pytest.mark.parametrize(
    ("first", "second", "hoists"),
    [
        ("y = LeakyRelu <alpha = 0.1> (a)", "z = LeakyRelu <alpha = 0.2> (b)", False),
        ("y = Softmax(a)", "z = Softmax(b)", False),
        ("y = Sub(a, k)", "z = Sub(k, b)", False),
        ("y = Add(a, column)", "z = Add(b, column)", False),
        ("y = Div(k, a)", "z = Div(row, b)", True),
        ("y = Clip(a, , k)", "z = Clip(b, , k)", True),
        ("y = Clip(a, k)", "z = Clip(b, , k)", False),
        ("p = Sigmoid(a) y = Mul(a, p)", "q = Sigmoid(b) z = Mul(q, b)", True),
    ],
)
def test_only_the_same_elementwise_op_is_hoisted(first, second, hoists):
    weights = {"k": np.float32(0.3), "row": noise(4), "column": noise(2, 1), "s": [2, 4]}
    source = graph(f"{cut('a, b')} {first} {second}", "y z", **weights)
    assert ("hoist" in optimized(source, (2, 6), atol=1e-6)[1].fired) == hoists


def test_an_activation_of_several_nodes_is_hoisted():
    gelu = "d# = Div(p#, k) e# = Erf(d#) f# = Add(e#, k) m# = Mul(p#, f#) y# = Mul(m#, k) "
    body = cut("p0, p1") + gelu.replace("#", "0") + gelu.replace("#", "1")
    weights = {"s": [2, 4], "k": np.float32(1.5)}
    assert ops(optimized(graph(body, "y0 y1", **weights), (2, 6), atol=1e-6)[0])["Erf"] == 1
    assert ops(optimized(graph(body, "y0 y1 e1", **weights), (2, 6), atol=1e-6)[0])["Erf"] == 2
