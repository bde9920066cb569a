"""What inference calls proven holds in onnxruntime, over seeded sweeps of ops and attributes."""

import random

import numpy as np
import onnx_ir as ir
import pytest
from graphs import OPSETS, parse
from random_ops import SWEEPS, draw, i64, one_node, ran

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.folding import Folder
from splitv_onnx.shapes.inference import infer

TRIES = 60


def inferred(model):
    loaded = ir.from_proto(model)
    infer(loaded)
    return loaded.graph


def assert_true_of(graph, arrays, note):
    """Check each proven length, and give how many of the outputs' were."""
    lengths, proven = {}, 0
    for value, array in zip((*graph.inputs, *graph.outputs), arrays, strict=True):
        shape = facts.shape_of(value)
        assert shape is None or len(shape) == array.ndim, note
        for dim, length in zip(shape or (), array.shape, strict=False):
            if isinstance(dim, int):
                assert dim == length, note
            elif value.is_graph_input():
                lengths[dim.product.unknowns[0]] = length
            elif lengths.keys() >= set(dim.product.unknowns):
                assert length == dim.product.factor * np.prod(
                    [lengths[u] for u in dim.product.unknowns]
                ), note
        if value.is_graph_output() and shape is not None:
            proven += all(isinstance(dim, int) for dim in shape)
    return proven


@pytest.mark.parametrize("name", SWEEPS)
def test_proven_lengths_are_the_runtimes(name):
    r, proven = random.Random(name), 0
    for _ in range(TRIES):
        case, shape = draw(name, r)
        x = np.ones(shape, np.float32)
        # With no static length, the runtime's own inference cannot get in the way.
        outputs = ran(one_node(*case, "abc"), {"x": x})
        if outputs is not None:
            for declared in (shape, [r.choice([length, "n"]) for length in shape]):
                graph = inferred(one_node(*case, declared))
                proven += assert_true_of(graph, [x, *outputs], (case, shape, declared))
    assert proven >= TRIES // 5


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_the_length_of_a_range(dtype):
    r, proven = random.Random(0), 0
    for _ in range(TRIES):
        unit = r.choice([1, 0.1, 0.3]) if np.dtype(dtype).kind == "f" else 1
        numbers = (r.randint(-9, 9), r.randint(-30, 30), r.choice([1, 2, 3, 7, -1, -3]))
        stored = {name: dtype(n * unit) for name, n in zip("abc", numbers, strict=True)}
        model = parse("g () => () { y = Range(a, b, c) }", **stored)
        model.graph.output.add(name="y")
        proven += assert_true_of(inferred(model), ran(model, {}), stored)
    assert proven >= TRIES // 5


@pytest.mark.skipif(23 not in OPSETS, reason="Attention is newer than this onnxruntime")
def test_attention_on_dynamic_lengths():
    model = parse(
        """g (float[b, n, w] x) => (float[?, ?, ?] y) {
          y = Attention <q_num_heads = 2, kv_num_heads = 2> (x, x, x) }""",
        23,
    )
    x = np.ones((2, 3, 8), np.float32)
    assert_true_of(inferred(model), [x, *ran(model, {"x": x})], "")


EDGES = [0, 1, -1, 2, 3, -7, 200, 2**15, 2**24 + 1, 2**31 - 1, -(2**31), 2**32 + 5, 2**63 - 1]
STEPS = [
    *(f"{op}(@, k)" for op in ("Add", "Sub", "Mul", "Div", "Mod", "Max", "Min")),
    "Mod <fmod = 1> (@, k)",
    "Neg(@)",
    "Abs(@)",
]


def test_folded_integers_follow_the_runtimes_arithmetic():
    r, folded, steps = random.Random(0), 0, STEPS
    probe = parse("g (int64[4] x) => (int64[4] y) { y = Min(x, k) }", k=i64(1))
    if ran(probe, {"x": np.full(4, 2**31)})[0].max() != 1:  # As in onnxruntime-gpu 1.32.
        steps = [step for step in STEPS if not step.startswith(("Max", "Min"))]
    for _ in range(5 * TRIES):
        narrow = r.choice([1, 2, 3, 5, 6, 6, 7, 7, 9, 10, 11, 12])
        first, k = (
            i64(*r.choices(EDGES, k=2)),
            i64(r.choice([n for n in EDGES if n not in (0, -1)])),
        )
        model = parse(
            f"""g (float[n, 5] x) => (int64[4] y) {{
              s = Shape(x) a = Concat <axis = 0> (s, first) b = {r.choice(steps).replace("@", "a")}
              c = Cast <to = {narrow}> (b) d = Cast <to = 7> (c) y = {r.choice(steps).replace("@", "d")} }}""",
            first=first,
            k=k,
        )
        (actual,) = ran(model, {"x": np.ones((3, 5), np.float32)})
        claimed = Folder().fold(inferred(model).outputs[0]).elements
        for element, number in zip(claimed, actual.tolist(), strict=True):
            folded += isinstance(element, int)
            if isinstance(element, symbols.Symbol):
                element = element.product.factor * 3
            elif not isinstance(element, int | None):
                element = 3 + element.offset
            assert element in (None, number), (model, claimed)
    assert folded > 5 * TRIES
