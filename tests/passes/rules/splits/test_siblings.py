from rewrites import assert_fires, cut, graph


def test_it_fires():
    source = graph(cut("a, b") + cut("c, d") + "y = Add(a, d) z = Sub(b, c)", "y z", s=[3, 3])
    assert_fires("siblings", source, {"Split": 1, "Add": 1, "Sub": 1}, [(3, 3)])
