import numpy as np
import onnx
import pytest
from graphs import noise, ops
from rewrites import graph, optimized

DYNAMIC = "float[n, 6] x"
BRANCHES = """<then_branch = a () => (float[?, ?] r) <float k = {3}> { t = Mul(x, k) r = Neg(t) },
               else_branch = b () => (float[?, ?] r) { r = Identity(x) }>"""


@pytest.mark.parametrize(("axis", "is_folded"), [(1, True), (0, False)])
def test_only_static_lengths_are_folded(axis, is_folded):
    body = "s = Shape(x) n = Gather(s, axis) h = Div(n, two) f = Cast <to = 1> (h) y = Mul(x, f)"
    model, _ = optimized(graph(body, inputs=DYNAMIC, axis=axis, two=-4), (2, 6), (7, 6))
    assert (ops(model) == {"Mul": 1}) == is_folded


def test_weights_are_moved_now():
    body = "t = Transpose(w) u = Concat <axis = 1> (t, t) v = Sqrt(u) y = MatMul(x, v)"
    source = graph(body, w=abs(noise(3, 6)))
    assert ops(optimized(source, (2, 6), atol=1e-6)[0]) == {"MatMul": 1}
    assert ops(optimized(source, (2, 6), atol=1e-6, skip="fold")[0])["Transpose"] == 1


@pytest.mark.parametrize("step", ["Cast <to = 1> (half)", "Expand(row, wide)", "Transpose(given)"])
def test_weights_that_would_grow_or_may_be_overridden_stay(step):
    weights = {"half": noise(6, 200).astype(np.float16), "row": noise(200), "wide": [6, 200]}
    source = graph(f"t = {step} y = MatMul(x, t)", given=noise(200, 6), **weights)
    source.graph.input.append(onnx.helper.make_tensor_value_info("given", 1, [200, 6]))
    assert sum(ops(optimized(source, (2, 6), atol=1e-5)[0]).values()) == 2


@pytest.mark.parametrize(
    ("axis", "length", "nodes"),
    [(1, 6, {"Mul", "Neg", "Abs"}), (1, 5, {"Abs"}), (0, 2, None)],
)
def test_a_proven_condition_leaves_one_branch(axis, length, nodes):
    body = f"s = Shape(x) n = Gather(s, axis) c = Equal(n, length) z = If (c) {BRANCHES} y = Abs(z)"
    model, _ = optimized(graph(body, inputs=DYNAMIC, axis=axis, length=length), (2, 6), (3, 6))
    assert set(ops(model)) == nodes if nodes else "If" in ops(model)
