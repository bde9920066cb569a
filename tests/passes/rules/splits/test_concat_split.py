from graphs import assert_equivalent, noise, ops
from rewrites import CAT, assert_fires, cut, graph, optimized

import splitv_onnx as sv


def test_it_fires():
    source = graph(f"n = Neg(x) c = {CAT} (n, x, x) " + cut("y, z", data="c"), "y z", s=[6, 12])
    assert_fires("concat-split", source, {"Neg": 1, "Concat": 1}, [])


def test_a_split_by_the_lengths_of_what_was_joined():
    source = graph(
        f"""p = Neg(x) q = Neg(o) c = {CAT} (p, q) n = Shape <start = 1> (x) m = Shape <start = 1> (o)
        s = Concat <axis = 0> (n, m) """
        + cut("y, z", data="c"),
        "y z",
        "float[2, n] x, float[2, m] o",
    )
    assert ops(optimized(source, (2, 6))[0]) == {"Neg": 2}


def test_dimensions_of_one_name_are_not_taken_for_equal():
    source = graph(
        f"""c = {CAT} (x, o) n = Shape <start = 1> (x) m = Shape <start = 1> (o)
        s = Concat <axis = 0> (m, n) """
        + cut("y, z", data="c"),
        "y z",
        "float[2, dynamic] x, float[2, dynamic] o",
    )
    assert_equivalent(source, sv.optimize(source), {"x": noise(2, 3), "o": noise(2, 5)})


def test_a_detector_head():
    source = graph(
        f"""a = Neg(x) b = Relu(x) c = {CAT} (a, b) d = {CAT} (b, a) e = Reshape(c, flat)
        f = Reshape(d, flat) h = Concat <axis = 2> (e, f) """
        + cut("y, z", data="h"),
        "y z",
        "float[n, 2, 3, 3] x",
        rank=3,
        flat=[0, 4, -1],
        s=[2, 2],
    )
    model, report = optimized(source, (2, 2, 3, 3))
    assert (ops(model)["Split"], ops(model)["Concat"]) == (0, 2)
    assert report.after.bytes_copied < report.before.bytes_copied
