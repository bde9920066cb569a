"""Spelling a program's Transposes as those that onnxruntime is quick at.

It has a tight loop for one axis that moves inwards. The same move, seen as another axis that moves
outwards, is three times slower for short runs, and any other order is copied element by element.

    [n, 12, 8] -> [12, n, 8]   =>   [n, 12, 1, 8] -> [12, 1, n, 8]
"""

import functools
import itertools
from collections.abc import Iterator
from typing import TypeVar

import onnx_ir as ir

from splitv_onnx.passes.batching.cost.model import Costs
from splitv_onnx.passes.batching.program.respelling import Results, has_one_dynamic_axis, respelt
from splitv_onnx.passes.batching.program.shapes import Shape, blocks_of, product
from splitv_onnx.passes.batching.program.terms import Program, Term

Swap = tuple[int, int, int]
"""The axes from the first to the second change places with those from there to the third."""

_Item = TypeVar("_Item")
_MOST_BLOCKS = 5


def quickest(program: Program, costs: Costs, results: Results) -> dict[ir.Value, Term]:
    def change(old: Term, new: Term) -> Term:
        is_free = "perm" in old.attributes and has_one_dynamic_axis(old)
        return _cheapest(program, costs, new) if is_free else new

    return respelt(program, results, change)


def _cheapest(program: Program, costs: Costs, plain: Term) -> Term:
    (data,) = plain.inputs
    lengths, order = blocks_of(data.shape, plain.attributes["perm"])
    if plain.is_constant or len(order) > _MOST_BLOCKS:
        return plain
    forms = (_swapped(program, data, lengths, swaps) for swaps in _ways_to(order))
    ways = [plain, *(program.reshape(form, plain.shape) for form in forms)]
    return costs.cheapest(ways, {data, *data.inputs})


@functools.cache
def _ways_to(order: tuple[int, ...]) -> list[tuple[Swap, ...]]:
    """Give the one swap that makes this order, or else the pairs of swaps that do."""
    start = tuple(range(len(order)))

    def ways(count: int) -> Iterator[tuple[Swap, ...]]:
        single = [(a, b, c) for a, b, c in itertools.combinations(range(len(order) + 1), 3)]
        for swaps in itertools.product(single, repeat=count):
            if functools.reduce(_after, swaps, start) == order:
                yield swaps

    return list(ways(1)) or list(ways(2))


def _after(items: tuple[_Item, ...], swap: Swap) -> tuple[_Item, ...]:
    first, middle, end = swap
    return (*items[:first], *items[middle:end], *items[first:middle], *items[end:])


def _swapped(program: Program, term: Term, lengths: Shape, swaps: tuple[Swap, ...]) -> Term:
    for swap in swaps:
        parts = (lengths[start:end] for start, end in itertools.pairwise((0, *swap, len(lengths))))
        before, moving, passed, run = ([product(part)] if part else [] for part in parts)
        passed += [1] * len(run)
        shape, at = (*before, *moving, *passed, *run), len(before)
        perm = _after(tuple(range(len(shape))), (at, at + 1, at + 1 + len(passed)))
        moved = tuple(shape[axis] for axis in perm)
        term = program.op("Transpose", [program.reshape(term, shape)], moved, perm=perm)
        lengths = _after(lengths, swap)
    return term
