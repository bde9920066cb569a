from graphs import ops
from rewrites import assert_fires, cut, graph, optimized, reasons


def test_it_fires():
    source = graph(
        "n = Shape <start = 1> (x) r = Sub(n, two) s = Concat <axis = 0> (two, r) " + cut("y, z"),
        "y z",
        "float[2, n] x",
        two=[2],
    )
    assert_fires("rest", source, None, [(2, -1)])
    assert ops(optimized(source, (2, 6), target="custom")[0]) == {"SplitV": 1}


def test_sizes_computed_from_another_tensor_are_not_the_rest():
    source = graph(
        "n = Shape <start = 1> (o) r = Sub(n, two) s = Concat <axis = 0> (two, r) " + cut("y, z"),
        "y z",
        "float[2, n] x, float[2, m] o",
        two=[2],
    )
    assert "not simply" in reasons(optimized(source, (2, 6))[1], "rest")
