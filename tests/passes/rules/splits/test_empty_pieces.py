from rewrites import CAT, assert_fires, cut, graph


def test_it_fires():
    source = graph(cut("y, e, z") + f"n = Neg(x) w = {CAT} (e, n, x)", "y z w", s=[2, 0, 4])
    assert_fires("empty-pieces", source, None, [(2, 4)])
