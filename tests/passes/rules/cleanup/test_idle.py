import numpy as np
import pytest
from graphs import noise, ops
from rewrites import graph, optimized

DYNAMIC = "float[n, 6] x"


@pytest.mark.parametrize(
    "step",
    [
        "Identity(x)",
        "Cast <to = 1> (x)",
        "CastLike(x, x)",
        "Reshape(x, same)",
        "Expand(x, ones)",
        "Flatten(x)",
        "Transpose <perm = [0, 1]> (x)",
    ],
)
def test_a_step_that_changes_nothing_goes(step):
    source = graph(f"t = {step} y = Neg(t)", inputs=DYNAMIC, same=[0, 6], ones=[1, 1])
    assert ops(optimized(source, (2, 6), (1, 6))[0]) == {"Neg": 1}
    assert "idle" not in optimized(source, (2, 6), skip="idle")[1].fired


@pytest.mark.parametrize("step", ["Transpose(x)", "Reshape(x, six)", "Expand(x, six)"])
def test_a_step_that_may_change_the_shape_stays(step):
    source = graph(f"t = {step} y = Neg(t)", inputs=DYNAMIC, six=[6, 6])
    assert sum(ops(optimized(source, (6, 6))[0]).values()) == 2


def test_an_identity_that_names_an_output_stays():
    source = graph("y = Identity(x) t = Neg(x) z = Identity(t) w = Identity(t)", "y z w")
    assert ops(optimized(source, (2, 6))[0]) == {"Identity": 2, "Neg": 1}


@pytest.mark.parametrize("wide", ["ConstantOfShape <value = float[1] {2}> (s)", "Expand(row, s)"])
@pytest.mark.parametrize(("other", "nodes"), [("x", 1), ("row", 3)])
def test_a_broadcast_goes_only_where_the_other_operand_has_the_shape(wide, other, nodes):
    source = graph(f"s = Shape(x) t = {wide} y = Mul(t, {other})", inputs=DYNAMIC, row=noise(6))
    assert sum(ops(optimized(source, (2, 6))[0]).values()) == nodes


@pytest.mark.parametrize("node", ["Add(zeros, t)", "Sub(t, zeros)", "Mul(ones, t)", "Div(t, ones)"])
def test_a_neutral_operand_goes(node):
    numbers = {"zeros": np.zeros(6, np.float32), "ones": np.ones((1, 6), np.float32)}
    model, report = optimized(graph(f"t = Tanh(x) u = {node} y = Exp(u)", **numbers), (2, 6))
    assert (ops(model), report.is_exact) == ({"Tanh": 1, "Exp": 1}, "ones" in node)


@pytest.mark.parametrize(
    "body",
    [
        "u = Sub(zeros, x) y = Exp(u)",
        "u = Add(x, wide) y = Exp(u)",
        "u = Add(x, zeros) n = Neg(u) y = Reciprocal(n)",
    ],
)
def test_zeros_that_negate_or_broadcast_or_drop_a_sign_that_shows_stay(body):
    numbers = {"zeros": np.zeros(6, np.float32), "wide": np.zeros((2, 6), np.float32)}
    assert not optimized(graph(body, inputs="float[1, 6] x", **numbers), (1, 6))[1].fired


def test_a_slice_that_undoes_an_expand_goes():
    body = "e = Expand(x, s) c = Slice(e, zero, one, one) y = Exp(c)"
    source = graph(body, inputs="float[n, 1] x", s=[1, 5], zero=[0], one=[1])
    assert ops(optimized(source, (3, 1))[0]) == {"Exp": 1}
