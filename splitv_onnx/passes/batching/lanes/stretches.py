"""Values as stretches of one axis of a few tensors, as a Concat and the fused ops want them."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import sole_reader
from splitv_onnx.passes.batching.lanes.layout import Stretch, in_order, shape_in
from splitv_onnx.passes.batching.lanes.packer import Packer, laid
from splitv_onnx.passes.batching.lanes.steps import Place
from splitv_onnx.passes.batching.program.shapes import (
    Shape,
    core,
    static_size,
    with_length,
)
from splitv_onnx.passes.batching.program.terms import Term, Unwritable

FEWEST_STACKED = 6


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


def side_by_side(p: Packer, values: Sequence[ir.Value], rows: Shape) -> tuple[Term, list[int]]:
    """Give a tensor whose last axis holds all the values, and where each starts."""
    sources = list(map(p.view.source, values))
    distinct = list(dict.fromkeys(sources))
    widths = [static_size(core(p.dims[value])[len(rows) :]) or 1 for value in distinct]
    leading = rows or (1,)
    parts = stretches(p, distinct, widths, (*leading, sum(widths)), len(leading))
    term, starts = parts[0].term, [part.start for part in parts]
    if any(part.term is not term for part in parts):
        starts = list(itertools.accumulate(widths, initial=0))
        if len(lanes := {core(p.dims[value]) for value in distinct}) == 1:
            term = p.pack(distinct, in_order(len(lanes.pop()), len(rows))).term
        else:
            term = p.assembled(parts, len(leading))
        term = p.program.reshape(term, (*leading, sum(widths)))
    start_of = dict(zip(distinct, starts, strict=False))
    return term, [start_of[source] for source in sources]


def along_last_axis(term: Term, widths: Mapping[ir.Value, int]) -> dict[ir.Value, Place]:
    edges = itertools.pairwise(itertools.accumulate(widths.values(), initial=0))
    axis = len(term.shape) - 1
    return {v: Place(term, axis, None, *pair) for v, pair in zip(widths, edges, strict=True)}
