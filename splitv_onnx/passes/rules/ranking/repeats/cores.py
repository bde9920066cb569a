"""Writing the nodes that make the cores of values, and those that repeat a core again."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, guards
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import inherit
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.symbols import Product
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.ranking.repeats import copies
from splitv_onnx.passes.rules.ranking.repeats.axes import RECURRENT
from splitv_onnx.passes.rules.ranking.repeats.copies import Count, Move, Repeats
from splitv_onnx.passes.rules.ranking.repeats.tracking import SEEDS, Tracker
from splitv_onnx.spec import Shape


class Cores:
    """Writes each core once, when it is first asked for."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._places = {node: place for place, node in enumerate(tracker.moves)}
        self._cores: dict[ir.Value, ir.Value] = {}
        self._constants: dict[object, ir.Value] = {}
        self._signs: dict[tuple[Product, ir.DataType | None], ir.Value] = {}

    def operand(self, b: Builder, value: ir.Value, kept: Repeats) -> ir.Value:
        """Give the value with only those of its repeats written out that are not kept."""
        if not kept:
            return value
        others = {axis: each for axis, each in self._tracker.of(value).items() if axis not in kept}
        return self.repeat(b, self.core(b, value), others, copies.core_shape(value, kept))

    def core(self, b: Builder, value: ir.Value) -> ir.Value:
        missing, waiting = dict[ir.Node, Move](), [value]
        while waiting:
            if (each := waiting.pop()) not in self._cores:
                node = each.producer()
                assert node is not None
                if node not in missing:
                    move = missing[node] = self._tracker.moves[node]
                    pairs = zip(node.inputs, move.kept, strict=True)
                    waiting += [source for source, kept in pairs if source and kept]
        for node in sorted(missing, key=self._places.__getitem__):
            self.write(b, missing[node])
        return self._cores[value]

    def constant(self, b: Builder, vector: Array) -> ir.Value:
        """Give equal vectors one value, so that what several layers do with them is done once."""
        if (key := (vector.dtype, vector.tobytes())) not in self._constants:
            self._constants[key] = b.constant(vector)
        return self._constants[key]

    def length(self, count: Count) -> Length | int:
        return count if isinstance(count, int) else self._tracker.lengths[count]

    def repeat(self, b: Builder, core: ir.Value, repeats: Repeats, shape: Shape) -> ir.Value:
        """Write the repeats out, to give this shape."""
        whole = {axis: each.times for axis, each in repeats.items() if not each.block}
        if whole:
            core = b.op("Expand", core, self._vector(b, whole, len(shape)))
        sizes = [dim if isinstance(dim, int) else -1 for dim in shape]
        blocks = [(axis, each) for axis, each in repeats.items() if each.block]
        for index, (axis, each) in enumerate(blocks):
            around = list(sizes)
            for later, other in blocks[index + 1 :]:
                assert isinstance(other.times, int)
                around[later] //= other.times
            apart = [*around[:axis], -1, 1, each.block or 1, *around[axis + 1 :]]
            core = b.op("Reshape", core, b.integers(apart))
            core = b.op("Expand", core, self._vector(b, {axis + 1: each.times}, len(apart)))
            core = b.op("Reshape", core, b.integers(around))
        return core

    def _vector(self, b: Builder, counts: dict[int, Count], rank: int) -> ir.Value:
        lengths = [self.length(counts.get(axis, 1)) for axis in range(rank)]
        if len(numbers := [each for each in lengths if isinstance(each, int)]) == rank:
            return b.integers(numbers)
        parts = [guards.measured(b, length) for length in lengths]
        return b.op("Concat", *parts, axis=0) if parts[1:] else parts[0]

    def write(self, b: Builder, move: Move) -> None:
        """Write the node on cores. It takes over those of its outputs that do not repeat."""
        node = move.node
        if is_op(node, "Concat") and not move.results[0]:
            return self._join_runs(b, move)
        pairs = zip(node.inputs, move.kept, strict=True)
        inputs = [value and self.operand(b, value, kept) for value, kept in pairs]
        made: Sequence[ir.Value]
        if is_op(node, *SEEDS):
            made = [_start(b, node, inputs[0])]
        elif is_op(node, "Shape"):
            counts = {axis: each.times for axis, each in move.kept[0].items()}
            return self._shape(b, node, inputs[0], counts)
        elif is_op(node, "Flatten", "Reshape") and not guards.is_guard(node):
            made = [b.op("Reshape", inputs[0], b.integers(copies.reshape_target(move) or []))]
        else:
            made = self._copy(b, move, inputs)
        for value, core in zip(node.outputs, made, strict=True):
            self._cores[value] = self._without_bad_ids(b, value, core)
        return None

    def _copy(self, b: Builder, move: Move, inputs: list[ir.Value | None]) -> Sequence[ir.Value]:
        node = move.node
        if is_op(node, "MatMul") and inputs[1] and copies.is_one_matrix(node, move.kept[1]):
            rank = facts.rank_of(node.inputs[1] or inputs[1]) or 0
            inputs[1] = b.with_axes("Squeeze", inputs[1], range(rank - 2))
        if is_op(node, *RECURRENT) and inputs[0]:
            # onnxruntime fails on these with no rows.
            lengths = (self.length(each.times) for each in move.kept[0].values())
            some = [guards.AtLeast(length, 1) for length in lengths if isinstance(length, Length)]
            inputs[0] = guards.require(b, inputs[0], some, rank=3)
        outputs = [
            ir.Value(name="") if not v.name else b.value("once") if self._tracker.of(v) else v
            for v in node.outputs
        ]
        copy = b.node(node.op_type, inputs, outputs, domain=node.domain)
        copy.attributes.update(node.attributes)
        copy.overload = node.overload
        if not any(move.results):
            inherit(copy, node)
        elif node.name:
            copy.name = b.name(node.name)
        return outputs

    def _join_runs(self, b: Builder, move: Move) -> None:
        node, parts = move.node, []
        for run in copies.runs_in(node, move.kept):
            values, kept = [v for at in run if (v := node.inputs[at])], move.kept[run[0]]
            if kept:
                joined = b.op(
                    "Concat", *(self.operand(b, v, kept) for v in values), **node.attributes
                )
                values = [self.repeat(b, joined, kept, facts.shape_of(values[0]) or ())]
            parts += values
        inherit(b.node("Concat", parts, node.outputs, axis=node.attributes["axis"]), node)

    def _shape(
        self, b: Builder, node: ir.Node, core: ir.Value | None, counts: dict[int, Count]
    ) -> None:
        axes = range(facts.rank_of(node.inputs[0] or ir.Value()) or 0)
        axes = axes[node.attributes.get_int("start") : node.attributes.get_int("end")]
        factors = self._vector(b, {i: counts.get(a, 1) for i, a in enumerate(axes)}, len(axes))
        b.node("Mul", [b.op("Shape", core, **node.attributes), factors], node.outputs)

    def _without_bad_ids(self, b: Builder, value: ir.Value, core: ir.Value) -> ir.Value:
        dtype = facts.dtype_of(value)
        for count in sorted(self._tracker.zeroed.get(value, ())):
            if (count, dtype) not in self._signs:
                sign = b.op("Sign", guards.measured(b, self.length(count)))
                is_wide = dtype == ir.DataType.INT64
                self._signs[count, dtype] = sign if is_wide else b.op("Cast", sign, to=dtype)
            core = b.op("Mul", core, self._signs[count, dtype])
        return core


def _start(b: Builder, seed: ir.Node, source: ir.Value | None) -> ir.Value:
    rank = facts.rank_of(seed.outputs[0]) or 0
    if is_op(seed, "ConstantOfShape"):
        return b.constant(fill_of(seed).reshape([1] * rank))
    assert source is not None and seed.inputs[0] is not None
    added = rank - (facts.rank_of(seed.inputs[0]) or 0)
    return b.with_axes("Unsqueeze", source, range(added)) if added else source


def fill_of(node: ir.Node) -> Array:
    """Give the one element that a ConstantOfShape repeats."""
    given = node.attributes.get_tensor("value")
    return np.zeros((), np.float32) if given is None else given.numpy().reshape(())
