from graphs import assert_equivalent, noise
from rewrites import assert_fires, cut, graph, optimized, reasons


def test_it_fires():
    source = graph(cut("a, z", data="w") + "y = Add(x, a)", "y z", w=noise(2, 8), s=[6, 2])
    assert_fires("constants", source, {"Add": 1, "Identity": 1}, [])


def test_overridable_weights_are_not_folded():
    source = graph(cut("y, z", data="w"), "y z", "float[2, 6] w", w=noise(2, 6), s=[2, 4])
    model, report = optimized(source, ())
    assert "override" in reasons(report, "constants")
    assert_equivalent(source, model, {"w": noise(2, 6, seed=3)})


def test_large_shared_weights_are_not_doubled():
    source = graph(cut("y, z", data="w") + "v = Neg(w)", "y z v", w=noise(200, 200), s=[50, 150])
    assert "stored twice" in reasons(optimized(source, (2, 6))[1], "constants")
