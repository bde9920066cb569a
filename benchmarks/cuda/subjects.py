"""Whole models, and their fronts alone, in the nodes that PyTorch's exporter writes.

They are made here, from text, since a machine with a card may have neither PyTorch nor a network.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx

import splitv_onnx as sv
from models import fields
from models.fields import DENSE, SMALL, Feeds

WIDTH = 16
COUNT = len(SMALL)
DEPTHS = (1, 2, 4, 8) * 15


@dataclass(frozen=True)
class Part:
    """Nodes as text, their inputs and their weights' shapes. They give `front`, of this width."""

    inputs: str
    nodes: str
    weights: Mapping[str, tuple[int, ...]]
    width: int
    feeds: Callable[[int], Feeds]


def _each(text: str, count: int = COUNT, between: str = " ") -> str:
    return between.join(text.replace("#", str(k)) for k in range(count))


def _list(text: str, count: int = COUNT) -> str:
    return _each(text, count, ", ")


def _tables(name: str, width: int) -> dict[str, tuple[int, ...]]:
    return {f"{name}{k}": (rows, width) for k, rows in enumerate(SMALL)}


_COLUMNS = " ".join(f"column{k} = Slice(x, v{k}, v{k + 1}, v1)" for k in range(COUNT + DENSE))
_EMBEDDINGS = f"""{_each("e# = Gather(table#, id#)")}
    stack = Concat <axis = 1> ({_list("e#")}) front = Flatten(stack)"""

LOOKUPS = Part(
    f"float[batch, {COUNT + DENSE}] x",
    f"{_COLUMNS} {_each('id# = Cast <to = 7> (column#)')} {_EMBEDDINGS}",
    _tables("table", WIDTH),
    COUNT * WIDTH,
    partial(fields.packed, SMALL),
)
_SEPARATE_LOOKUPS = Part(
    f"{_list('int64[batch] C#')}, {_list('float[batch] I#', DENSE)}",
    " ".join(f"column{COUNT + k} = Unsqueeze(I{k}, v1)" for k in range(DENSE))
    + f" {_each('id# = Unsqueeze(C#, v1)')} {_EMBEDDINGS}",
    _tables("table", WIDTH),
    COUNT * WIDTH,
    partial(fields.separate, SMALL),
)
LAYERS = Part(
    f"float[batch, {sum(DEPTHS)}] x",
    f"""{_list("piece#", len(DEPTHS))} = Split <axis = 1> (x, depths)
    {_each("h# = Gemm <transB = 1> (piece#, matrix#, bias#) r# = Relu(h#)", len(DEPTHS))}
    front = Concat <axis = 1> ({_list("r#", len(DEPTHS))})""",
    {f"matrix{k}": (8, depth) for k, depth in enumerate(DEPTHS)}
    | {f"bias{k}": (8,) for k in range(len(DEPTHS))},
    8 * len(DEPTHS),
    lambda batch: {"x": np.random.default_rng(0).random((batch, sum(DEPTHS)), np.float32)},
)
_BAG = """ids# = Gather(ids, s#) offsets# = Gather(offsets, s#) count# = Shape(ids#)
    bounds# = Concat <axis = 0> (offsets#, count#) ends# = Slice(bounds#, v1, far, v0)
    size# = Shape(ends#) turns# = Gather(size#, s0)
    bag# = Loop(turns#, yes) <body = turn# (int64 i#, bool c#) => (bool on#, float[?] sum#) {
      start# = Gather(bounds#, i#) first# = Unsqueeze(start#, v0)
      end# = Gather(ends#, i#) last# = Unsqueeze(end#, v0)
      some# = Slice(ids#, first#, last#, v0) rows# = Gather(table#, some#)
      sum# = ReduceSum <keepdims = 0> (rows#, v0) on# = Cast <to = 9> (yes) }>"""
_FIXED_BAG = """ids# = Gather(ids, s#) rows# = Gather(table#, ids#)
    bag# = ReduceSum <keepdims = 0> (rows#, v1)"""


def _bags(inputs: str, bag: str, feeds: Callable[[Any, int], Feeds]) -> Part:
    return Part(
        inputs,
        f"{_each(bag)} front = Concat <axis = 1> ({_list('bag#')})",
        _tables("table", WIDTH),
        COUNT * WIDTH,
        lambda batch: {name: a for name, a in feeds(SMALL, batch).items() if name != "dense"},
    )


def _filled_bags(vocabularies: Any, batch: int) -> Feeds:
    """On CUDA, the source's ReduceSum refuses an empty bag."""
    feeds = fields.ragged_bags(vocabularies, batch)
    feeds["offsets"] = feeds["offsets"] * (fields.BAG_LENGTH - 1) // fields.BAG_LENGTH
    feeds["offsets"] += np.arange(batch)
    return feeds


_BAGS = _bags(f"int64[{COUNT}, count] ids, int64[{COUNT}, batch] offsets", _BAG, _filled_bags)
FIXED_BAGS = _bags(f"int64[{COUNT}, batch, {fields.BAG_LENGTH}] ids", _FIXED_BAG, fields.fixed_bags)


@dataclass(frozen=True)
class Subject:
    model: onnx.ModelProto
    feeds: Callable[[int], Feeds]

    def optimized(self, target: str, batch: int) -> onnx.ModelProto:
        shapes = {name: array.shape for name, array in self.feeds(batch).items()}
        return sv.optimize(self.model, target, shapes=shapes, provider="cuda")


def _subject(part: Part, nodes: str, weights: Mapping[str, tuple[int, ...]], width: int) -> Subject:
    graph = f"g ({part.inputs}) => (float[batch, {width}] y) {{ {part.nodes} {nodes} }}"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    random = np.random.default_rng(0)
    arrays: dict[str, Any] = {"depths": DEPTHS, "far": [2**63 - 1], "yes": True}
    arrays |= {"half": np.float32(0.5)} | {f"s{k}": k for k in range(COUNT)}
    arrays |= {f"v{k}": [k] for k in range(COUNT + DENSE + 1)}
    for name, shape in {**part.weights, **weights}.items():
        arrays[name] = random.standard_normal(shape, np.float32) / 8
    words = set(graph.translate(str.maketrans("(),", "   ")).split())
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name)
        for name, array in arrays.items()
        if name in words
    )
    return Subject(model, part.feeds)


def front(part: Part) -> Subject:
    return _subject(part, "y = Identity(front)", {}, part.width)


def _network(source: str, width: int, result: str) -> tuple[str, dict[str, tuple[int, ...]]]:
    nodes = f"""g1 = Gemm <transB = 1> ({source}, w1, b1) a1 = Relu(g1)
        g2 = Gemm <transB = 1> (a1, w2, b2) a2 = Relu(g2) {result} = MatMul(a2, w3)"""
    return nodes, {"w1": (256, width), "b1": (256,), "w2": (128, 256), "b2": (128,), "w3": (128, 1)}


def _scored(part: Part) -> Subject:
    return _subject(part, *_network("front", part.width, "y"), 1)


def _deepfm(part: Part) -> Subject:
    """It gives logits, since a Sigmoid could hide a wrong one."""
    deep, weights = _network("all", part.width + DENSE, "deep")
    dense = ", ".join(f"column{COUNT + k}" for k in range(DENSE))
    nodes = f"""{_each("l# = Gather(linear#, id#)")} terms = Concat <axis = 2> ({_list("l#")})
        first = ReduceSum <keepdims = 0> (terms, v2)
        sum = ReduceSum(stack, v1) square = Mul(sum, sum)
        squares = Mul(stack, stack) summed = ReduceSum(squares, v1) cross = Sub(square, summed)
        pairs = ReduceSum <keepdims = 0> (cross, v2) second = Mul(pairs, half)
        dense = Concat <axis = 1> ({dense}) all = Concat <axis = 1> (front, dense) {deep}
        shallow = Add(first, second) y = Add(shallow, deep)"""
    return _subject(part, nodes, weights | _tables("linear", 1), 1)


MODELS: Mapping[str, Callable[[], Subject]] = {
    "deepfm": partial(_deepfm, LOOKUPS),
    "deepfm-inputs": partial(_deepfm, _SEPARATE_LOOKUPS),
    "layers": partial(_scored, LAYERS),
    "fixed-bags": partial(_scored, FIXED_BAGS),
    "bags": partial(_scored, _BAGS),
}
