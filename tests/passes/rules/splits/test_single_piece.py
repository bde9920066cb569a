from rewrites import assert_fires, cut, graph


def test_it_fires():
    source = graph(cut("a") + "y = Neg(a)", s=[6])
    assert_fires("single-piece", source, {"Neg": 1}, [])
