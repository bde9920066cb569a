"""A Concat, which a stack is too, as the end of lanes."""

import dataclasses
import itertools
from collections.abc import Container, Hashable
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.internals import use_count
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.batching.cost.model import Lean
from splitv_onnx.passes.batching.lanes.layout import Stretch, in_order, merged
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Sink, Written
from splitv_onnx.passes.batching.lanes.stretches import stretches
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program.shapes import (
    Dim,
    Shape,
    core,
    product,
    static_size,
    with_length,
)
from splitv_onnx.passes.batching.program.terms import Term
from splitv_onnx.passes.patterns.cutting import concat_axis

_CLEAR_GAIN = 0.9
_LARGEST_REORDERED_WEIGHTS = 2**27


@dataclasses.dataclass(frozen=True, eq=False)
class ConcatSink(Sink):
    """It takes in the Concats that only feed it."""

    axis: int
    lengths: tuple[Dim, ...]
    """How much of the axis each input fills."""

    @classmethod
    def may_end_at(cls, node: ir.Node) -> bool:
        return is_op(node, "Concat") and len(node.inputs) > 1

    @classmethod
    def read(cls, node: ir.Node, view: View) -> Self | None:
        axis, result = (
            concat_axis(node) if view.is_readable(node, "Concat") else None,
            node.outputs[0],
        )
        if axis is None or not view.agree_beside(node, axis):
            return None
        # onnxruntime fuses a Concat with the quantization around it.
        if any(n.op_type == "QuantizeLinear" for n in result.consumers()):
            return None
        nodes, inputs, lengths = [node], list[ir.Value](), list[Dim]()
        waiting = [(value, view.dims[value][axis]) for value in filter(None, reversed(node.inputs))]
        while waiting:
            value, length = waiting.pop()
            inner = view.private_source(value)
            if inner and (parts := _parts_in(inner, view.dims[result], axis, view)):
                nodes.append(inner)
                waiting += reversed(parts)
            else:
                inputs.append(value)
                lengths.append(length)
        return cls(tuple(nodes), tuple(inputs), axis, tuple(lengths))

    def write(self, p: Packer, rewritten: Container[ir.Node]) -> Written:
        (result,), axis = self.results, self.axis
        shape, lengths = p.dims[result], [each for each in self.lengths if isinstance(each, int)]
        if len(lengths) < len(self.lengths):
            return Written({result: _along_dynamic_axis(p, self, shape, axis)})
        parts = stretches(p, self.inputs, lengths, shape, axis)
        # A form for few rows goes into an If, whose readers must serve the other form too.
        layers = [] if p.view.lean is Lean.FEW_ROWS else _dense_readers(result, axis, p.view)
        if not layers or any(layer in rewritten for layer in layers):
            return Written({result: p.assembled(parts, axis)})
        ranks = {term: rank for rank, term in enumerate(dict.fromkeys(part.term for part in parts))}
        order = sorted(range(len(parts)), key=lambda i: (ranks[parts[i].term], parts[i].start))
        grouped = [parts[index] for index in order]
        if len(merged(grouped)) + 1 >= len(merged(parts)):
            term = _for_layers(p, self, parts, layers)
            return Written({result: term}, is_exact="is_absorbed" not in term.attributes)
        edges = np.cumsum([0, *lengths]) * (static_size(shape[axis + 1 :]) or 1)
        columns = np.concatenate([np.arange(edges[i], edges[i + 1]) for i in order])
        return Written({result: _for_layers(p, self, grouped, layers)}, False, layers, columns)


def _parts_in(inner: ir.Node, shape: Shape, axis: int, view: View) -> list[tuple[ir.Value, Dim]]:
    """Give an inner Concat's inputs with their lengths in the outer one, if they lie there whole."""
    own_axis = concat_axis(inner) if view.is_readable(inner, "Concat") else None
    if own_axis is None or not view.agree_beside(inner, own_axis):
        return []
    if core(view.dims[inner.outputs[0]][:own_axis]) != core(shape[:axis]):
        return []
    parts: list[tuple[ir.Value, Dim]] = []
    unit = static_size(shape[axis + 1 :])
    for value in filter(None, inner.inputs):
        size = static_size(view.dims[value][own_axis:])
        if size is None or unit is None or size % unit:
            return []
        parts.append((value, size // unit))
    return parts


def _for_layers(p: Packer, sink: ConcatSink, parts: list[Stretch], layers: list[ir.Node]) -> Term:
    """Leave lanes with their rows last, if the one layer after them can read them so."""
    plain = p.assembled(parts, sink.axis)
    if (len(plain.shape), sink.axis, plain.dtype) != (2, 1, ir.DataType.FLOAT):
        return plain
    if [sole_reader(sink.results[0])] != layers:
        return plain
    flipped = {part.term: _flipped(p, part.term) for part in parts}
    term = p.assembled([part._replace(term=flipped[part.term]) for part in parts], 0)
    absorbed = p.program.add(
        Term("Transpose", (term,), plain.shape, term.dtype, {"is_absorbed": True}, _transpose)
    )
    ratios = p.view.costs.of_program([absorbed]) / (p.view.costs.of_program([plain]) + 1)
    return absorbed if ratios.prod() < 1 and ratios[-1] < _CLEAR_GAIN else plain


def _flipped(p: Packer, matrix: Term) -> Term:
    moved = matrix.inputs[0] if matrix.op == "Reshape" else matrix
    last = len(moved.shape) - 1
    is_undone = moved.op == "Transpose" and moved.attributes["perm"] == (last, *range(last))
    if is_undone and moved.shape[0] == matrix.shape[0]:
        return p.program.reshape(moved.inputs[0], matrix.shape[::-1])
    return p.program.transpose(matrix, (1, 0))


def _transpose(b: Builder, matrix: ir.Value) -> ir.Value:
    return b.op("Transpose", matrix, perm=[1, 0])


def _along_dynamic_axis(p: Packer, sink: ConcatSink, shape: Shape, axis: int) -> Term:
    places = p.places(list(map(p.view.source, sink.inputs)))

    def origin(pair: tuple[ir.Value, Dim]) -> Hashable:
        place = places.get(p.view.source(pair[0]))
        return (place.origin, p.dims[pair[0]]) if place else object()

    parts = []
    for _, pairs in itertools.groupby(zip(sink.inputs, sink.lengths, strict=True), origin):
        values, lengths = zip(*pairs, strict=True)
        term = p.given(values[0])
        if len(values) > 1:
            order = in_order(len(core(term.shape)), len(core(shape[:axis])))
            term = p.pack(values, order, may_share=False).term
        length = product([len(values), lengths[0]])
        parts.append(p.program.reshape(term, with_length(shape, axis, length)))
    return p.program.concat(parts, axis, shape[axis])


def _dense_readers(value: ir.Value, axis: int, view: View) -> list[ir.Node]:
    """Give the readers, if each multiplies all from this axis on by weights of its own."""
    width = static_size(view.dims[value][axis:])
    while (
        (node := sole_reader(value)) and has_trait(node, Trait.RESHAPES) and node.inputs[0] is value
    ):
        value = node.outputs[0]
    shape = view.dims.shape(value)
    if not shape or shape[-1] != width or value.is_graph_output():
        return []
    for node, position in value.uses():
        weights = node.inputs[1] if is_op(node, "Gemm", "MatMul") and position == 0 else None
        stored = weights and view.is_plain(weights) and facts.stored_tensor(weights)
        if not weights or not stored or len(stored.shape) != 2 or node not in view.nodes:
            return []
        if use_count(weights) + weights.is_graph_output() > 1:
            return []
        if stored.nbytes > _LARGEST_REORDERED_WEIGHTS:
            return []
        if any(a.is_ref() or (a.name == "transA" and a.value) for a in node.attributes.values()):
            return []
    return list(value.consumers())
