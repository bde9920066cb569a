"""For each rule that removes nodes, a request that only those nodes refused."""

import numpy as np
import pytest
from graphs import TARGETS, noise, ops, parse
from promise import assert_keeps_promise

import splitv_onnx as sv

WEIGHTS = {
    **{"zero": [0], "one": [1], "four": [4], "halves": [2, 2], "narrow": [3, 1]},
    **{"W": noise(4, 2), "B": noise(2), "L": noise(2), "R": noise(2, seed=1)},
}
ROWS_OF_Z = "h = Shape(z) r = Gather(h, zero) "
CASES = {
    "gemms": ("n, 3, m", "p = MatMul(x, W) y = Add(p, B)", (4, 3, 4), (4, 3, 5)),
    "single-piece": ("n, m", "a = Split <axis = 1> (x, four) y = Neg(a)", (3, 4), (3, 5)),
    "unused-pieces": ("n, m", "a, y = Split <axis = 1> (x, narrow)", (3, 4), (3, 5)),
    "split-concat": (
        "n, m",
        "a, b = Split <axis = 1> (x, halves) y = Concat <axis = 1> (a, b)",
        (3, 4),
        (3, 5),
    ),
    "concat-split": (
        "n, 2",
        "c = Concat <axis = 1> (x, z) a, b = Split <axis = 1> (c, halves) y = Mul(a, b)",
        (3, 2),
        (1, 2),
    ),
    "hoist": (
        "n, m",
        "a, b = Split <axis = 1> (x, halves) c = Mul(a, L) d = Mul(b, R) y = Sub(c, d)",
        (3, 4),
        (3, 1),
    ),
    "reshapes": (
        "n, 4",
        ROWS_OF_Z + "s = Concat <axis = 0> (r, four) a = Reshape(x, s) y = Neg(a)",
        (3, 4),
        (2, 4),
    ),
    "idle": (
        "n, 2",
        "h = Shape(z) a = Expand(x, h) s = Shape(a) e = ConstantOfShape(s) y = Add(e, z)",
        (3, 2),
        (2, 2),
    ),
    "fold": (
        "n, 4",
        "a = Add(x, z) h = Shape(a) w = Gather(h, one) f = Cast <to = 1> (w) y = Mul(x, f)",
        (3, 4),
        (2, 4),
    ),
    "rest": (
        "n, m",
        "h = Shape(z) w = Gather(h, one) r = Sub(w, one) s = Concat <axis = 0> (one, r)"
        " a, y = Split <axis = 1> (x, s)",
        (3, 4),
        (3, 5),
    ),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("rows", [None, 10**5], ids=["small", "worth a guard"])
@pytest.mark.parametrize("rule", CASES)
def test_a_check_outlives_its_node(rule, rows, target):
    dims, body, good, bad = CASES[rule]
    used = {name: array for name, array in WEIGHTS.items() if name in body}
    rank = ", ".join("?" * len(good))
    source = parse(
        f"g (float[{dims}] x, float[{dims}] z) => (float[{rank}] y) {{ {body} }}", **used
    )
    model = sv.optimize(source, target, shapes=rows and {"x": (rows, *good[1:])})
    requests = [{"x": noise(*shape), "z": noise(*good, seed=1)} for shape in (good, bad)]
    assert assert_keeps_promise(source, model, requests) == 1
    if rows and rule in ("split-concat", "concat-split"):
        assert not ops(model)["Split"] + ops(model)["SplitV"] + ops(model)["Concat"]


def test_static_dimensions_need_no_guard():
    body = CASES["concat-split"][1]
    source = parse(
        f"g (float[3, 2] x, float[3, 2] z) => (float[3, 2] y) {{ {body} }}", halves=[2, 2]
    )
    assert ops(sv.optimize(source)) == {"Mul": 1}


def test_a_lookup_whose_rows_nothing_reads_still_checks_its_ids():
    source = parse(
        """g (float[3, 2] x, int64[3] ids) => (float[3, 2] y) {
          r = Gather(W, ids) c = Concat <axis = 1> (x, r) a, b = Split <axis = 1> (c, halves) y = Neg(a) }""",
        W=noise(4, 2),
        halves=[2, 2],
    )
    requests = [{"x": noise(3, 2), "ids": np.array([0, 1, last])} for last in (3, 4)]
    assert assert_keeps_promise(source, sv.optimize(source), requests) == 1


@pytest.mark.parametrize("target", TARGETS)
def test_sizes_that_a_request_gives_still_take_no_rest(target):
    text = "g (float[4] x, int64[2] s) => (float[?] a, float[?] b) { a, b = Split(x, s) }"
    requests = [{"x": noise(4), "s": np.array([1, last])} for last in (3, -1)]
    assert assert_keeps_promise(parse(text), sv.optimize(parse(text), target), requests) == 1
