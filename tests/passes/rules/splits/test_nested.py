from graphs import sizes_in
from rewrites import assert_fires, cut, graph, optimized, reasons


def test_it_fires():
    source = graph(cut("y, t") + cut("z, w", "u", "t", -1), "y z w", s=[2, 4], u=[1, 3])
    assert_fires("nested", source, {"Split": 1}, [(2, 1, 3)])


def test_a_value_read_by_a_subgraph_is_kept():
    source = graph(
        cut("a, t")
        + cut("y, z", "u", "t")
        + """w = If (go) <then_branch = p () => (float[?, ?] r) { r = Relu(t) },
                          else_branch = q () => (float[?, ?] r) { r = Relu(a) }>""",
        "y z w",
        s=[2, 4],
        u=[1, 3],
        go=True,
    )
    model, report = optimized(source, (2, 6), skip="fold")
    assert sizes_in(model) == [(2, 4), (1, 3)]
    assert "other readers" in reasons(report, "nested")
