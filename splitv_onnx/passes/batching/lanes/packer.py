"""Giving any list of values as one tensor, from wherever they already lie."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.passes.batching.lanes.layout import (
    LANE,
    Order,
    Pack,
    Stretch,
    arranged,
    assembled,
    in_order,
    shape_in,
)
from splitv_onnx.passes.batching.lanes.steps import Group, Place, Style
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program.shapes import Shape, core, core_axes, product, with_length
from splitv_onnx.passes.batching.program.terms import Program, Term, Unwritable
from splitv_onnx.passes.patterns.weights import is_too_large_to_copy
from splitv_onnx.targets.emitting import Target

_ALLOWZERO_OPSET = 14


class Packer:
    def __init__(self, view: View, styles: Mapping[Group, Style]) -> None:
        self.styles = styles
        """A group that is absent stays as it is."""
        self.view, self.dims, self.program = view, view.dims, Program(view.opset)
        self.is_portable = view.context.target is Target.PORTABLE
        self.can_copy_lengths = view.opset >= _ALLOWZERO_OPSET and not self.is_portable
        """Whether a Reshape may take another tensor's lengths at run time, zeros included."""
        self.placed: dict[ir.Value, Place] = {}
        self.styled: set[Group] = set()
        """The groups for which the style made a difference."""
        self._current: Group | None = None

    def add(self, group: Group) -> None:
        self._current, group = group, self._as_placed(group)
        made = group.first.write(self, group)
        self._current = None
        for index, packed in enumerate(made if isinstance(made, list) else [made]):
            values = [step.results[index] for step in group.steps]
            self.placed.update(_places_in(packed, values) if isinstance(packed, Pack) else packed)

    def _as_placed(self, group: Group) -> Group:
        """Order the lanes as their one variable operand lies, so that it need not be shuffled."""
        variable = [
            position
            for position, value in enumerate(group.first.operands)
            if facts.stored_tensor(value) is None
        ]
        if len(variable) != 1 or group.first.table is not None:
            return group
        places = {
            s: self.placed.get(self.view.source(s.operands[variable[0]])) for s in group.steps
        }
        starts = {step: place.start for step, place in places.items() if place}
        if len({place and place.origin for place in places.values()}) > 1 or not starts:
            return group
        return dataclasses.replace(group, steps=sorted(starts, key=starts.__getitem__))

    def style(self) -> Style:
        if self._current is None:
            return Style.ROWS
        self.styled.add(self._current)
        return self.styles[self._current]

    def styled_order(self, rank: int) -> Order:
        style = self.style()
        if style is Style.COLUMNS and rank > 1:
            return (LANE, rank - 1, *range(rank - 1))
        return in_order(rank, min(rank, 1) if style is Style.ROWS else 0)

    def given(self, value: ir.Value) -> Term:
        if (node := value.producer()) and not self.view.context.is_live(node):
            raise Unwritable  # It went with another region, since this one was found.
        return self.program.given(value, self.dims[value], self.view.is_raw(value))

    def assembled(self, stretches: Sequence[Stretch], axis: int) -> Term:
        return assembled(self.program, self.view.costs, stretches, axis)

    def places(self, sources: Sequence[ir.Value]) -> dict[ir.Value, Place]:
        """Find those of the values that lie in a pack, or side by side in a tensor."""
        places = {value: self.placed[value] for value in sources if value in self.placed}
        pieces = {v: piece for v in sources if v not in places and (piece := self.view.piece(v))}
        counts = Counter(piece[:2] for piece in pieces.values())
        for value, (whole, axis, start, end) in pieces.items():
            if counts[whole, axis] > 1:
                places[value] = Place(self.given(whole), axis, None, start, end)
        return places

    def pack(
        self, values: Sequence[ir.Value], order: Order | None = None, *, may_share: bool = True
    ) -> Pack:
        """Pack values of one shape. Without an order, they stay as near as can be to where they are."""
        sources = list(map(self.view.source, values))
        lane, distinct = core(self.dims[sources[0]]), list(dict.fromkeys(sources))
        if all(facts.stored_tensor(value) is not None for value in distinct):
            pack = self._constants(sources, lane, may_share)
        elif may_share and len(distinct) == 1:
            pack = self._shared(distinct[0], lane)
        else:
            places = self.places(distinct)
            places |= self._stack([value for value in distinct if value not in places])
            pack = self._collect([places[value] for value in sources], lane, order)
        return pack if order is None else arranged(self.program, pack, order)

    def aligned(
        self, values: Sequence[ir.Value], result: Shape, order: Order, *, may_share: bool = True
    ) -> Term:
        """Pack operands so that they broadcast against results of that shape, packed in that order."""
        shape, axes = self.dims[values[0]], core_axes(result)
        labels = [axes.index(axis + len(result) - len(shape)) for axis in core_axes(shape)]
        own = tuple(LANE if a == LANE else labels.index(a) for a in order if a in (LANE, *labels))
        pack = self.pack(values, own, may_share=may_share)
        return arranged(self.program, pack.relabelled(labels), order).term

    def with_last(self, values: Sequence[ir.Value], labels: Sequence[int]) -> Pack:
        """Pack values so that these axes of theirs come last."""
        pack = self.pack(values)
        return arranged(self.program, pack, (*(a for a in pack.order if a not in labels), *labels))

    def _shared(self, value: ir.Value, lane: Shape) -> Pack:
        return Pack(self.program.reshape(self.given(value), (1, *lane)), in_order(len(lane), 0))

    def _constants(self, values: list[ir.Value], lane: Shape, may_share: bool) -> Pack:
        if may_share and len(set(map(self.view.identity_of, values))) == 1:
            if is_too_large_to_copy(values[0]):
                return self._shared(values[0], lane)
            values = values[:1]
        dtype, count = facts.dtype_of(values[0]), len(values)
        assert dtype is not None

        def stacked() -> np.ndarray:
            arrays = [np.ravel(np.asarray(facts.constant_of(value))) for value in values]
            return np.stack(arrays).reshape(count, *(dim for dim in lane if isinstance(dim, int)))

        term = self.program.later(tuple(values), (count, *lane), dtype, stacked)
        return Pack(term, in_order(len(lane), 0))

    def _stack(self, values: list[ir.Value]) -> dict[ir.Value, Place]:
        """Join values along an axis that they have, since an Unsqueeze for each would undo the gain."""
        by_shape: defaultdict[Shape, list[ir.Value]] = defaultdict(list)
        for value in values:
            by_shape[self.dims[value] or (1,)].append(value)
        places: dict[ir.Value, Place] = {}
        for shape, alike in by_shape.items():
            axis = max([1, *(a + 1 for a, dim in enumerate(shape) if not isinstance(dim, int))])
            if axis >= len(shape) or self.style() is not Style.ROWS:
                axis = 0
            if self._may_differ(alike, axis):
                static = [at for at, dim in enumerate(shape) if isinstance(dim, int)]
                axis = static[0] if static else int(self.style() is Style.ROWS)
                shape = shape if static else (*shape[:axis], 1, *shape[axis:])
            parts = [self.program.reshape(self.given(value), shape) for value in alike]
            joined = self.program.concat(parts, axis, product([len(parts), shape[axis]]))
            order = in_order(len(core(shape)), len(core(shape[:axis])))
            term = self.program.reshape(joined, shape_in(order, core(shape), len(parts)))
            places |= _places_in(Pack(term, order), alike)
        return places

    def _may_differ(self, values: list[ir.Value], axis: int) -> bool:
        """Tell whether only the sink held these lengths equal. A Concat on another axis still does."""
        return len({symbols.identity(facts.dim_of(value, axis)) for value in values}) > 1

    def _collect(self, places: list[Place], lane: Shape, order: Order | None) -> Pack:
        by_origin: defaultdict[Hashable, dict[Place, None]] = defaultdict(dict)
        for place in places:
            by_origin[place.origin][place] = None
        repeats = len(places) > sum(map(len, by_origin.values()))
        if len(by_origin) == 1 and not repeats:
            return self._from_one_origin(places, lane)
        # Each origin is arranged while it is small, and then its lanes are picked.
        packs, positions = {}, dict[Place, int]()
        for origin, own in by_origin.items():
            wanted = sorted(own, key=lambda place: place.start)
            first = wanted[0]
            if first.order and 2 * len(wanted) >= Pack(first.term, first.order).count:
                packs[origin] = Pack(first.term, first.order)
                positions |= {place: place.start for place in wanted}
            else:
                packs[origin] = self._from_one_origin(wanted, lane)
                positions |= {place: index for index, place in enumerate(wanted)}
        if order is None and repeats and self.style() is not Style.ROWS:
            order = self.styled_order(len(lane))
        order = order or max(packs.values(), key=lambda pack: pack.count).order
        terms = {origin: arranged(self.program, pack, order).term for origin, pack in packs.items()}
        picks = [Stretch(terms[p.origin], positions[p], positions[p] + 1) for p in places]
        return Pack(self.assembled(picks, order.index(LANE)), order)

    def _from_one_origin(self, places: list[Place], lane: Shape) -> Pack:
        whole, axis, order, _, _ = places[0]
        term = self.assembled([Stretch(whole, place.start, place.end) for place in places], axis)
        order = order or in_order(len(lane), len(core(whole.shape[:axis])))
        return Pack(self.program.reshape(term, shape_in(order, lane, len(places))), order)

    def taken_out(self, value: ir.Value) -> Term:
        """Give a packed lane on its own, for readers that stay as they are."""
        place, shape = self.placed[value], self.dims[value]
        if place.order is not None:
            order = in_order(len(place.order) - 1, place.axis)
            term = arranged(self.program, Pack(place.term, place.order), order).term
            place = place._replace(term=term, order=order)
        # With the lanes along an axis of their own shape, a split gives them with no Reshape each.
        for axis, length in enumerate(shape):
            if isinstance(length, int) and (stretch := laid(self.program, place, shape, axis)):
                return self.program.slice(stretch.term, axis, stretch.start, stretch.end)
        lane = self.program.slice(place.term, place.axis, place.start, place.end)
        return self.program.reshape(lane, shape)


def laid(program: Program, place: Place, shape: Shape, axis: int) -> Stretch | None:
    """See a place's tensor as lanes of this shape along that axis, if no element need move."""
    whole, length, width = place.term, shape[axis], place.end - place.start
    total = whole.shape[place.axis]
    assert isinstance(length, int) and isinstance(total, int)
    is_in_order = place.order in (None, in_order(len(whole.shape) - 1, place.axis))
    if not is_in_order or product(whole.shape[: place.axis]) != product(shape[:axis]):
        return None
    if total * length % width or place.start * length % width:
        return None
    start = place.start * length // width
    term = program.reshape(whole, with_length(shape, axis, total * length // width))
    return Stretch(term, start, start + length)


def _places_in(pack: Pack, values: Sequence[ir.Value]) -> Mapping[ir.Value, Place]:
    axis, stride = pack.axis, int(pack.count > 1)
    return {
        value: Place(pack.term, axis, pack.order, index * stride, index * stride + 1)
        for index, value in enumerate(values)
    }
