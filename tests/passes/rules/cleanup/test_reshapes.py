import pytest
from graphs import ops
from rewrites import graph, optimized


def test_a_computed_shape_becomes_a_constant():
    body = "n = Shape <end = 2> (x) s = Concat <axis = 0> (n, tail) y = Reshape(x, s)"
    source = graph(body, inputs="float[n, m, 6] x", rank=4, tail=[2, 3])
    assert ops(optimized(source, (2, 5, 6), (0, 5, 6), (2, 0, 6))[0]) == {"Reshape": 1}
    assert "Shape" in ops(optimized(source, (2, 5, 6), skip="reshapes")[0])


def test_two_dynamic_lengths_that_move_keep_their_arithmetic():
    body = "n = Shape <end = 2> (x) s = Concat <axis = 0> (one, n, six) y = Reshape(x, s)"
    source = graph(body, inputs="float[n, m, 6] x", rank=4, one=[1], six=[6])
    assert "Shape" in ops(optimized(source, (2, 5, 6))[0])


@pytest.mark.parametrize(
    ("last", "rank", "nodes"), [("Flatten(b)", 2, 2), ("Reshape(b, back)", 3, 1)]
)
def test_changes_of_shape_in_a_row_are_one_or_none(last, rank, nodes):
    body = f"a = Unsqueeze(x, one) b = Reshape(a, s) c = {last} y = Neg(c)"
    weights = {"one": [1], "s": [0, 4, 3], "back": [-1, 2, 6]}
    source = graph(body, inputs="float[n, 2, 6] x", rank=rank, **weights)
    assert sum(ops(optimized(source, (3, 2, 6), (1, 2, 6))[0]).values()) == nodes
