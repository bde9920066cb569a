"""Writing a sink from packs."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Container, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.internals import use_count
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.batching.lanes.layout import LANE, Stretch, in_order, merged, shape_in
from splitv_onnx.passes.batching.lanes.packer import Packer, laid
from splitv_onnx.passes.batching.lanes.steps import Sink
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program.shapes import (
    Dim,
    Shape,
    core,
    product,
    static_size,
    with_length,
)
from splitv_onnx.passes.batching.program.terms import ABSORBED, Term, Unwritable
from splitv_onnx.passes.patterns.weights import Array

FEWEST_STACKED = 6
_CLEAR_GAIN = 0.9
_LARGEST_REORDERED_WEIGHTS = 2**27


class Joined(NamedTuple):
    term: Term
    layers: Sequence[ir.Node] = ()
    """The sink's readers, if its columns are now in another order, which their weights must take."""
    columns: Array | None = None


def join(p: Packer, sink: Sink, rewritten: Container[ir.Node]) -> Joined:
    shape, axis = p.dims[sink.value], sink.axis
    if axis is None:
        return Joined(_sum(p, sink.inputs, shape))
    lengths = [length for length in sink.lengths if isinstance(length, int)]
    if len(lengths) < len(sink.lengths):
        return Joined(_along_dynamic_axis(p, sink, shape, axis))
    parts = stretches(p, sink.inputs, lengths, shape, axis)
    ranks = {term: rank for rank, term in enumerate(dict.fromkeys(part.term for part in parts))}
    order = sorted(range(len(parts)), key=lambda i: (ranks[parts[i].term], parts[i].start))
    grouped = [parts[index] for index in order]
    layers = _dense_readers(sink.value, axis, p.view)
    if not layers or any(layer in rewritten for layer in layers):
        return Joined(p.assembled(parts, axis))
    if len(merged(grouped)) + 1 >= len(merged(parts)):
        return Joined(_for_layers(p, sink, parts, layers))
    edges = np.cumsum([0, *lengths]) * (static_size(shape[axis + 1 :]) or 1)
    columns = np.concatenate([np.arange(edges[i], edges[i + 1]) for i in order])
    return Joined(_for_layers(p, sink, grouped, layers), layers, columns)


def _for_layers(p: Packer, sink: Sink, parts: list[Stretch], layers: list[ir.Node]) -> Term:
    """Leave lanes with their rows last, if the one layer after them can read them so."""
    assert sink.axis is not None
    plain = p.assembled(parts, sink.axis)
    if (len(plain.shape), sink.axis, plain.dtype) != (2, 1, ir.DataType.FLOAT):
        return plain
    if [sole_reader(sink.value)] != layers:
        return plain
    flipped = {part.term: _flipped(p, part.term) for part in parts}
    term = p.assembled([part._replace(term=flipped[part.term]) for part in parts], 0)
    absorbed = p.program.op(ABSORBED, [term], plain.shape, write=_transpose)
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


def stretches(
    p: Packer, values: Sequence[ir.Value], lengths: Sequence[int], shape: Shape, axis: int
) -> list[Stretch]:
    """Find each value in a tensor that has this shape but for the axis, along which they lie."""
    sources = list(map(p.view.source, values))
    places = p.places(sources)
    loose = [(v, s) for v, s in zip(values, sources, strict=True) if s not in places]
    stacked = _better_stacked(p, loose, len(core(shape[:axis])))
    found: dict[ir.Value, Stretch] = {}
    astray: defaultdict[Hashable, dict[ir.Value, int]] = defaultdict(dict)
    for value, source, length in zip(values, sources, lengths, strict=True):
        own, place = with_length(shape, axis, length), places.get(source)
        if place is None and source in stacked:
            astray[None, core(p.dims[source])][source] = length
        elif place is None:
            found[source] = Stretch(p.program.reshape(p.given(value), own), 0, length)
        elif stretch := laid(p.program, place, own, axis):
            found[source] = stretch
        else:
            astray[place.origin, core(p.dims[source])][source] = length
    for alike in astray.values():
        first, length = next(iter(alike.items()))
        order = in_order(len(core(p.dims[first])), len(core(shape[:axis])))
        pack = p.pack(list(alike), order, may_share=False)
        term = p.program.reshape(pack.term, with_length(shape, axis, len(alike) * length))
        found |= {v: Stretch(term, i * length, (i + 1) * length) for i, v in enumerate(alike)}
    return [found[source] for source in sources]


def _better_stacked(
    p: Packer, loose: Sequence[tuple[ir.Value, ir.Value]], position: int
) -> set[ir.Value]:
    """Choose the sources that are cheaper joined as they are than with an Unsqueeze each."""
    alike: defaultdict[Shape, dict[ir.Value, None]] = defaultdict(dict)
    for value, source in loose:
        if value is not source and sole_reader(value) and facts.stored_tensor(source) is None:
            alike[p.dims[source]][source] = None
    chosen: set[ir.Value] = set()
    for shape, sources in alike.items():
        if len(sources) < FEWEST_STACKED:
            continue
        order, cost = in_order(len(core(shape)), position), p.view.costs.of_program
        one = shape_in(order, core(shape), 1)
        with contextlib.suppress(Unwritable):
            apart = p.program.concat(
                [p.program.reshape(p.given(s), one) for s in sources], position
            )
            if (cost([p.pack(list(sources), order).term]) / cost([apart])).prod() < 1:
                chosen.update(sources)
    return chosen


def _along_dynamic_axis(p: Packer, sink: Sink, shape: Shape, axis: int) -> Term:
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


def _sum(p: Packer, values: Sequence[ir.Value], shape: Shape) -> Term:
    places = p.places([p.view.source(value) for value in values])
    together: defaultdict[Hashable, list[ir.Value]] = defaultdict(list)
    for value in values:
        place = places.get(p.view.source(value))
        together[(place.origin, p.dims[value]) if place else object()].append(value)
    addends = []
    for alike in together.values():
        term = p.given(alike[0])
        if len(alike) > 1:
            pack, own = p.pack(alike, may_share=False), term.shape
            rest = [axis for axis in pack.order if axis != LANE]
            summed = tuple(core(own)[axis] for axis in rest)
            term = p.program.op("ReduceSum", [pack.term], summed, axes=(pack.axis,))
            term = p.program.reshape(p.program.transpose(term, np.argsort(rest).tolist()), own)
        addends.append(term)
    return addends[0] if len(addends) == 1 else p.program.op("Sum", addends, shape)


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
