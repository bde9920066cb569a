"""What each row of the deploying page's table stands for: models, their inputs, and numpy's answers."""

import dataclasses
import functools
import itertools

import numpy as np
import onnx
from graphs import noise, parse
from rewrites import STYLES, batched
from runtimes import recommenders

import splitv_onnx as sv

OPSETS = (11, 13, 18)
DYNAMIC = [([1, "n", 4, 4], 1), (["batch", "n"], 1), ([2, 3, "n"], -1), (["n", 3], 0)]
STATIC = [([1, 10, 4, 4], 1), (["batch", 10], -1)]


@dataclasses.dataclass
class Trial:
    model: onnx.ModelProto
    feeds: list
    expected: list
    atol: float = 0


def _made(layouts, all_sizes, target="portable", opsets=OPSETS):
    for (shape, axis), sizes, opset in itertools.product(layouts, all_sizes, opsets):
        op = sv.SplitV(sizes, axis, len(sizes))
        xs = [noise(*({"n": n, "batch": n - 9}.get(d, d) for d in shape)) for n in (10, 13)]
        model = op.to_model(shape, target=target, opset=opset)
        yield Trial(model, [{"x": x} for x in xs], list(map(op, xs)))


def _converted(width, body, edges_by_width, after="", opset=18, **weights):
    """Convert a graph that cuts `x` into three, as `np.split` does at the given edges."""
    text = f"g (float[2, {width}] x) => (float[2, ?] a, float[2, ?] b, float[2, ?] c) {{ {body} }}"
    source = parse(f"{text} {after}", opset, imports=', "local" : 1' * bool(after), **weights)
    feeds = [{"x": noise(2, n)} for n in edges_by_width]
    expected = [np.split(noise(2, n), edges, 1)[:3] for n, edges in edges_by_width.items()]
    for step in (sv.convert, sv.optimize):
        yield Trial(step(source, "portable"), feeds, expected)


def _sequence(width, sizes, edges_by_width):
    reads = "a = SequenceAt(q, zero) b = SequenceAt(q, one) c = SequenceAt(q, two)"
    body = f"{sizes} q = SplitToSequence <axis = 1> (x, s) {reads}"
    return _converted(width, body, edges_by_width, zero=0, one=1, two=2, three=3, unit=[1])


def _given_sizes():
    text = "g (float[2, 6] x, int64[2] s) => (float[2, ?] a, float[2, ?] b) { a, b = Split <axis = 1> (x, s) }"
    feeds = [{"x": noise(2, 6), "s": np.array([k, 6 - k])} for k in (2, 5)]
    expected = [np.split(each["x"], each["s"][:1], 1) for each in feeds]
    yield Trial(sv.convert(parse(text, 13), "portable"), feeds, expected)


def _recommender(build, batch, is_fused=False):
    """Run it as it is and optimized, or with fused nodes written in and taken out again."""
    source, meaning = build(batch)
    feeds = [recommenders.inputs(n) for n in ((1, 5) if batch == "batch" else (batch,))]
    expected = [[y.astype(np.float32) for y in meaning(**given)] for given in feeds]
    models = [] if is_fused else [source, sv.optimize(source, "portable")]
    # Each style of batching runs, whichever the costs would choose.
    for style in STYLES[:1] if is_fused else STYLES:
        model, report = batched(source, style, "custom" if is_fused else "portable")
        assert (report.fired["batch"] > 0, bool(model.functions)) == (True, is_fused)
        models.append(sv.convert(model, "portable"))
        if build is recommenders.towers and not is_fused:
            model, report = batched(source, style, "portable", "group-matmuls")
            assert "group-matmuls" in report.fired
            models.append(model)
    for model in models:
        yield Trial(model, feeds, expected, atol=1e-4)


def _deepfms(batch):
    for has_equal_tables in (False, True):  # Their ids are checked in different ways.
        build = functools.partial(recommenders.deepfm, has_equal_tables=has_equal_tables)
        yield from _recommender(build, batch)


def _unfused():
    for build in (recommenders.deepfm, recommenders.towers):
        yield from _recommender(build, "batch", is_fused=True)


_PARTS = "a, b, c = Split <axis = 1, num_outputs = 3> (x)"
_FUNCTION = f'<domain: "local", opset_import: ["" : 18]> F (x) => (a, b, c) {{ {_PARTS} }}'
_LENGTH = "h = Shape(x) n = Gather(h, one)"
_TENSOR_SPLIT = f"""{_LENGTH}
  v = Reshape(n, unit) small = Div(v, three) large = Add(small, one) r = Mod(v, three)
  k = Sub(three, r) first = Tile(large, r) last = Tile(small, k) s = Concat <axis = 0> (first, last)"""

ROWS = {
    "Sizes on a static axis": lambda: _made(STATIC, [[2, -1, 3], [4, 6]], opsets=(9, *OPSETS)),
    "Uneven `num_outputs` on a static axis": lambda: _converted(7, _PARTS, {7: [3, 6]}),
    "The same inside a function": lambda: _converted(
        7, "a, b, c = local.F(x)", {7: [3, 6]}, _FUNCTION
    ),
    "`tensor_split` on a static axis": lambda: _sequence(7, _TENSOR_SPLIT, {7: [3, 5]}),
    "A -1 on a dynamic axis": lambda: _made(DYNAMIC, [[2, -1, 3], [-1, 1], [1, 2, -1]]),
    "The same at opset 9": lambda: _made(DYNAMIC, [[2, -1, 3]], opsets=[9]),
    "The same as `standard`, opset 13": lambda: _made(DYNAMIC, [[2, -1, 3]], "standard", [13]),
    "The same as `standard`, opset 11": lambda: _made(DYNAMIC, [[2, -1, 3]], "standard", [11]),
    "The same as `auto`": lambda: _made(DYNAMIC, [[2, -1, 3]], "auto", [13]),
    "A piece of size 0": lambda: _made([*STATIC, *DYNAMIC], [[2, 0, -1]], opsets=[13]),
    "Sizes given at run time": _given_sizes,
    "`num_outputs` on a dynamic axis": lambda: _converted("n", _PARTS, {7: [3, 6], 12: [4, 8]}),
    "`x.split(3)` on a dynamic axis, whole pieces": lambda: _sequence(
        "n", "s = Identity(three)", {9: [3, 6], 11: [3, 6, 9]}
    ),
    "The same with a short last piece": lambda: _sequence("n", "s = Identity(three)", {7: [3, 6]}),
    "`x.chunk(3)` on a dynamic axis": lambda: _sequence(
        "n", f"{_LENGTH} m = Add(n, two) s = Div(m, three)", {7: [3, 6], 12: [4, 8]}
    ),
    "DeepFM with float ids, static batch": lambda: _deepfms(4),
    "DeepFM with float ids, dynamic batch": lambda: _deepfms("batch"),
    "A Dense layer for each field, static batch": lambda: _recommender(recommenders.towers, 4),
    "A Dense layer for each field, dynamic batch": lambda: _recommender(
        recommenders.towers, "batch"
    ),
    "The two as `custom`, converted to `portable`": _unfused,
}
