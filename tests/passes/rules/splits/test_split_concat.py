from graphs import sizes_in
from rewrites import CAT, assert_fires, cut, graph, optimized


def test_it_fires():
    source = graph(cut("a, b, z") + f"y = {CAT} (a, b)", "y z", s=[1, 2, 3])
    assert_fires("split-concat", source, {"Split": 1}, [(3, 3)])


def test_a_forwarded_value_is_not_hidden_by_a_body_input_of_its_name():
    source = graph(
        cut("a, b")
        + f"""j = {CAT} (a, b) n = Neg(x)
        y = Loop (trips, "", n) <body = step (int64 k, bool go, float[2, 6] x) => (bool on, float[2, 6] sum) {{
          on = Identity(go) sum = Add(x, j) }}>""",
        s=[2, 4],
        trips=3,
    )
    assert sizes_in(optimized(source, (2, 6))[0]) == []
