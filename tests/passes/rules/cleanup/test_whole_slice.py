import pytest
from graphs import ops
from rewrites import END, graph, optimized


@pytest.mark.parametrize(
    ("start", "end", "axis", "step", "is_whole"),
    [
        (0, 6, 1, 1, True),
        (-9, 99, -1, 1, True),
        (0, END, 0, 1, True),
        (0, 5, 1, 1, False),
        (0, 6, 1, 2, False),
        (-1, -END, 1, -1, False),
        (0, 99, 0, 1, False),
        (-99, END, 0, 1, False),
    ],
)
def test_only_a_slice_of_everything_goes(start, end, axis, step, is_whole):
    bounds = {"a": [start], "b": [end], "c": [axis], "d": [step]}
    source = graph("t = Slice(x, a, b, c, d) y = Neg(t)", inputs="float[n, 6] x", **bounds)
    model, report = optimized(source, (2, 6), (120, 6))
    assert (ops(model)["Slice"], "whole-slice" in report.fired) == (not is_whole, is_whole)


@pytest.mark.parametrize(("measured", "slices"), [("x", 0), ("other", 1)])
def test_a_slice_up_to_its_own_length_goes(measured, slices):
    body = f"n = Shape <end = 1> ({measured}) t = Slice(x, zero, n, zero) y = Add(t, other)"
    source = graph(body, inputs="float[n, 6] x, float[n, 6] other", zero=[0])
    assert ops(optimized(source, (2, 6))[0])["Slice"] == slices
