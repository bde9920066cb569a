"""Packs, and moving their lanes about."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from splitv_onnx.passes.batching.cost.model import Costs
from splitv_onnx.passes.batching.program.shapes import Dim, Shape, static_size, with_length
from splitv_onnx.passes.batching.program.terms import Program, Term, Unwritable

LANE = -1
Order = tuple[int, ...]
"""LANE and the numbers of a lane's axes, not counting those of length 1, as they lie in memory."""


class Pack(NamedTuple):
    """Many lanes in one tensor. With a lane axis of length 1, it is a value that they share."""

    term: Term
    order: Order

    @property
    def axis(self) -> int:
        return self.order.index(LANE)

    @property
    def count(self) -> int:  # type: ignore[override]
        count = self.term.shape[self.axis]
        assert isinstance(count, int)
        return count

    def relabelled(self, axes: Sequence[int]) -> "Pack":
        """Give each axis of a lane a new number. No element moves."""
        return Pack(self.term, tuple(LANE if axis == LANE else axes[axis] for axis in self.order))


class Stretch(NamedTuple):
    term: Term
    start: int
    end: int


def in_order(rank: int, position: int) -> Order:
    """Keep a lane's axes in order, with the lane axis after so many of them."""
    return (*range(position), LANE, *range(position, rank))


def shape_in(order: Order, lane: Shape, count: Dim) -> Shape:
    return tuple(count if axis == LANE else lane[axis] for axis in order)


def arranged(program: Program, pack: Pack, order: Order) -> Pack:
    """Bring the axes into an order. One that the pack lacks gets the length 1."""
    present = [axis for axis in order if axis in pack.order]
    term = program.transpose(pack.term, [pack.order.index(axis) for axis in present])
    lengths = dict(zip(present, term.shape, strict=True))
    return Pack(program.reshape(term, [lengths.get(axis, 1) for axis in order]), order)


def merged(stretches: Sequence[Stretch]) -> list[Stretch]:
    runs: list[Stretch] = []
    for stretch in stretches:
        if runs and runs[-1].term is stretch.term and runs[-1].end == stretch.start:
            runs[-1] = runs[-1]._replace(end=stretch.end)
        else:
            runs.append(stretch)
    return runs


def assembled(program: Program, costs: Costs, stretches: Sequence[Stretch], axis: int) -> Term:
    """Put stretches of some tensors end to end, by a Concat or a Gather, whichever is cheaper."""
    runs = merged(stretches)
    by_concat = program.concat([program.slice(run.term, axis, *run[1:]) for run in runs], axis)
    sources = dict.fromkeys(run.term for run in runs)
    if len(runs) == len(sources):
        return by_concat
    by_gather = _gathered(program, costs, runs, list(sources), axis)
    if len(sources) == 1 and runs[0].term.is_raw:
        return by_gather
    try:
        ratios = costs.of_program([by_gather], sources) / costs.of_program([by_concat], sources)
    except Unwritable:
        return by_concat
    return by_gather if ratios.prod() < 1 else by_concat


def _gathered(
    program: Program, costs: Costs, runs: list[Stretch], sources: list[Term], axis: int
) -> Term:
    whole, offsets, total = program.concat(sources, axis), {}, 0
    for source in sources:
        offsets[source] = total
        total += static_size([source.shape[axis]]) or 0
    edges = [(offsets[run.term] + run.start, offsets[run.term] + run.end) for run in runs]
    block = math.gcd(total, *(edge for pair in edges for edge in pair))
    picks = np.concatenate([np.arange(start // block, end // block) for start, end in edges])
    shape = whole.shape
    blocks = (*shape[:axis], total // block, *[block] * (block > 1), *shape[axis + 1 :])
    operands = [program.reshape(whole, blocks), program.constant(picks.astype(np.int64))]
    picked = program.op("Gather", operands, with_length(blocks, axis, len(picks)), axis=axis)
    if (len(blocks), axis) == (2, 1):  # Gather copies single numbers slowly, and rows quickly.
        rows = [program.transpose(operands[0], (1, 0)), operands[1]]
        turned = program.transpose(program.op("Gather", rows, picked.shape[::-1], axis=0), (1, 0))
        picked = costs.cheapest([picked, turned], operands)
    return program.reshape(picked, with_length(shape, axis, len(picks) * block))


def without(pack: Pack, labels: Sequence[int]) -> Order:
    """Give the order that is left when some axes of the lanes go."""
    kept = [axis for axis in pack.order if axis not in labels]
    return tuple(axis - sum(label < axis for label in labels) for axis in kept)
