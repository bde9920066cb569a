"""Bags with offsets in standard ops: pad the bags to one length, and reduce.

Padding all to the longest would let one long bag cost time and memory in every other, so that is
done only where it comes to little. Otherwise the bags are sorted by length, and pooled in *slabs*,
one after another, each padded to its own longest.

ScatterND could add the rows in fewer steps, but on onnxruntime's threads its additions race.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.passes.rules.bags.fetching import Fetcher
from splitv_onnx.passes.rules.bags.record import Bag, Offsets
from splitv_onnx.passes.rules.bags.writing import (
    cast,
    choose,
    concat,
    cut,
    greatest,
    indices,
    least,
    reshape,
)

_MOST_PADDED_ROWS = 2**13
"""Up to here, padding alike is faster than the nodes of the slabs."""
_SLABS, _USUAL_SLABS = 10, 3
_SHARE, _LEAST_ROOM = 4, 2**12
"""A slab takes as many bags as fit in this part of all the rows, or in this many rows."""
_GROWTH = 4
"""Slabs also end no earlier than ranks that grow by this factor up to the last bag. So whatever
the lengths, no slab of a million bags is padded to more than this many times all the rows."""


def write(b: Builder, bags: Sequence[Bag], joins_tables: bool) -> ir.Value:
    """Give [bags, tables * width]. The tables are alike in all but their rows, ids and offsets."""
    fetcher = Fetcher(b, bags, joins_tables)
    lengths = fetcher.per_bag["length"]
    listed = reshape(b, lengths, -1)
    # At least one step, since older onnxruntimes cannot reduce nothing.
    longest = b.op("ReduceMax", concat(b, listed, b.integers([1])), keepdims=0)

    def alike(b: Builder) -> list[ir.Value]:
        steps = indices(b, longest)
        rows = fetcher.rows(b, fetcher.per_bag, reshape(b, steps, -1, 1, 1))
        pooled = _reduced(b, fetcher, rows, b.op("Shape", steps))
        return [reshape(b, pooled, -1, len(bags), bags[0].width)]

    if _most_padded_rows(bags) <= _MOST_PADDED_ROWS:
        (pooled,) = alike(b)
    else:
        padded = b.op("Mul", b.op("Size", listed), longest)
        is_much = b.op("Greater", padded, b.integers(_MOST_PADDED_ROWS))
        (pooled,) = choose(
            b, is_much, lambda b: [_in_slabs(b, fetcher, listed, longest, len(bags))], alike
        )
    return reshape(b, _finished(b, fetcher, pooled), -1, len(bags) * bags[0].width)


def _most_padded_rows(bags: Sequence[Bag]) -> float:
    """Give what static shapes allow."""
    lists = [each for bag in bags for each in (bag.rows.listed, bag.rows.weights) if each]
    starts = [bag.bounds.starts for bag in bags if isinstance(bag.bounds, Offsets)]
    most = 1.0
    for values in (lists, starts):
        dims = [facts.dim_of(value, 0) for value in values]
        most *= max(dim + 1 if isinstance(dim, int) else np.inf for dim in dims)
    return most * len(bags)


def _in_slabs(
    b: Builder, fetcher: Fetcher, lengths: ir.Value, longest: ir.Value, tables: int
) -> ir.Value:
    """Give [bags, tables, width]. There is at least one bag."""
    count, shape = b.op("Shape", lengths), b.op("Shape", fetcher.per_bag["length"])
    descending, order = b.node("TopK", [lengths, count], 2).outputs
    per_bag = {
        name: b.op("Gather", reshape(b, b.op("Expand", value, shape), -1), order)
        for name, value in fetcher.per_bag.items()
        if name != "length"
    } | {"length": descending}
    one = b.integers([1])
    # The last element answers for a slab that starts past the last bag.
    depths = concat(b, greatest(b, descending, one), one)
    room = b.op("Div", b.op("ReduceSum", depths), b.integers([_SHARE]))
    room = greatest(b, room, b.integers([_LEAST_ROOM]))
    all_steps, width = reshape(b, indices(b, longest), -1, 1), fetcher.bag.width

    def slabs(b: Builder, start: ir.Value, number: int) -> list[ir.Value]:
        """Pool this slab and those after it."""
        depth, end, later = b.op("Gather", depths, start), count, _SLABS - number
        if later:
            fitting = b.op("Add", b.op("Add", start, one), b.op("Div", room, depth))
            earliest = b.op("Div", count, b.integers([_GROWTH**later]))
            end = least(b, greatest(b, fitting, earliest), count)
        own = {name: b.op("Slice", value, start, end) for name, value in per_bag.items()}
        rows = fetcher.rows(b, own, b.op("Slice", all_steps, b.integers([0]), depth))
        pooled = reshape(b, _reduced(b, fetcher, rows, depth), -1, width)
        if number != _USUAL_SLABS:
            return [pooled, *(slabs(b, end, number + 1) if later else ())]
        rest = choose(
            b,
            b.op("Less", end, count),
            lambda b: [concat(b, *slabs(b, end, number + 1))],
            lambda b: [cut(b, pooled, 0, 0)],
        )
        return [pooled, *rest]

    in_order = concat(b, *slabs(b, b.integers([0]), 1))
    ranks = b.op("ScatterElements", order, order, indices(b, b.op("Size", order)))
    return b.op("Gather", in_order, reshape(b, ranks, -1, tables))


def _reduced(b: Builder, fetcher: Fetcher, rows: ir.Value, depth: ir.Value) -> ir.Value:
    """Reduce the first axis, and give the others in any shape."""
    if fetcher.bag.pooling is Kind.MAX:
        return b.reduce("ReduceMax", rows, [0])
    # ReduceSum takes four times as long as this product.
    ones = b.op("Expand", b.constant(np.ones((), fetcher.dtype.numpy())), depth)
    return b.op("MatMul", ones, b.op("Flatten", rows))


def _finished(b: Builder, fetcher: Fetcher, pooled: ir.Value) -> ir.Value:
    """Make means of the sums, and give an empty bag the maximum that the source gives it."""
    bag, windows = fetcher.bag, fetcher.windows
    pooled = windows.without_spares(b, pooled)

    def for_each_row(matrix: ir.Value) -> ir.Value:
        return b.with_axes("Unsqueeze", matrix, [2])

    if bag.pooling is not Kind.SUM:
        lengths = windows.without_spares(b, fetcher.per_bag["length"])
    if bag.pooling is Kind.MEAN:
        divisors = cast(b, windows.divisors(b, lengths, bag.overruns), fetcher.dtype)
        pooled = b.op("Div", pooled, for_each_row(divisors))
    if bag.pooling is Kind.MAX:
        nothing = windows.maxima_of_nothing(b, lengths, bag.clears_empty)
        pooled = b.op("Add", pooled, for_each_row(cast(b, nothing, fetcher.dtype)))
        if bag.clears_empty and bag.overruns and windows.has_end:
            zero = b.constant(np.zeros((), fetcher.dtype.numpy()))
            pooled = b.op("Where", for_each_row(windows.are_alike(b)), zero, pooled)
    return pooled if fetcher.dtype == bag.dtype else cast(b, pooled, bag.dtype)
