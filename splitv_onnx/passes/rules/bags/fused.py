"""Bags with offsets as one SplitGather.

The op takes only offsets that ascend within the ids, while the source's Slices take any. For other
offsets an If lists the ids of each bag anew.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain import split_gather
from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import joined
from splitv_onnx.graph.builder import Builder
from splitv_onnx.passes.rules.bags import lists, tables
from splitv_onnx.passes.rules.bags.record import Bag, Offsets
from splitv_onnx.passes.rules.bags.windows import Windows
from splitv_onnx.passes.rules.bags.writing import (
    END,
    FLOAT,
    INT64,
    cast,
    choose,
    concat,
    cut,
    indices,
    least,
    reshape,
    transposed,
)


def suits(bag: Bag, opset: int) -> bool:
    """Tell whether the op gives what the Loop does, on all offsets that it accepts."""
    return (
        opset >= split_gather.OP.oldest_opset
        and isinstance(bag.bounds, Offsets)
        and not (bag.overruns and bag.bounds.has_end)
        and (bag.clears_empty or bag.pooling is not Kind.MAX)
        and bag.rows.weights is None
        and bag.dtype == FLOAT
        and tables.stored(bag.rows.table).dtype in split_gather.TABLE_TYPES
    )


def write(b: Builder, bags: Sequence[Bag], is_on_card: bool) -> ir.Value:
    """Give [bags, sum of widths]. Until then, the first axis of a matrix numbers the tables."""
    listed = [bag.rows.listed for bag in bags]
    stacked = lists.as_columns(listed)
    if stacked and (stacked.axis or not stacked.are_distinct()):
        stacked = None
    if stacked:
        windows, columns = (
            Windows(b, bags, lists.counts(b, listed, 0), 0, is_on_card),
            stacked.numbers,
        )
        ids, offsets = _from_a_row_each(b, is_odd := _is_odd(b, windows), windows, listed, stacked)
    else:
        whole = lists.join(b, listed, INT64, 0)
        windows, columns = Windows(b, bags, whole.counts, 0, is_on_card), [0] * len(bags)
        ids, offsets = _from_one_row(b, is_odd := _is_odd(b, windows), windows, whole)
    tensors, starts = tables.in_a_row(bags)
    table = b.stored(joined.join(tensors, [sum(tensor.size for tensor in tensors)]), "table")
    fields = [
        split_gather.Lookup(
            column=columns[index],
            start=start,
            rows=tables.stored(bag.rows.table).size // bag.width,
            width=bag.width,
            pooling=bag.pooling,
            offset_column=index,
        )
        for index, (bag, start) in enumerate(zip(bags, starts, strict=True))
    ]
    pooled = split_gather.write(b, ids, table, fields, offsets=offsets, axis=0, has_end=True)
    if not any(bag.overruns or bag.pooling is Kind.MAX for bag in bags):
        return windows.without_spares(b, pooled)
    owners = b.integers([index for index, bag in enumerate(bags) for _ in range(bag.width)])
    return choose(
        b,
        is_odd,
        lambda b: [_corrected(b, bags, windows, owners, windows.without_spares(b, pooled))],
        lambda b: [windows.without_spares(b, pooled)],
    )[0]


def _is_odd(b: Builder, windows: Windows) -> ir.Value:
    """Tell whether any offset falls or lies outside its ids, or the end is missing."""
    given = windows.given
    later, earlier = (
        concat(b, given, windows.counts, axis=1),
        concat(b, windows.zeros, given, axis=1),
    )
    falls = cast(b, b.op("Less", later, earlier), FLOAT)
    is_odd = cast(b, b.op("ReduceMax", falls, keepdims=0), ir.DataType.BOOL)
    if windows.has_end and not windows.has_spares:
        is_odd = b.op("Or", is_odd, b.op("Equal", b.op("Size", given), b.integers(0)))
    return is_odd


def _from_one_row(
    b: Builder, is_odd: ir.Value, windows: Windows, ids: lists.Joined
) -> Sequence[ir.Value]:
    """Give all the tables' ids as one row, and offsets into it."""

    def anew(b: Builder) -> list[ir.Value]:
        listed, offsets = _listed_anew(b, ids, windows)
        return [reshape(b, listed.whole, 1, -1), b.op("Add", offsets, listed.firsts)]

    as_given = [reshape(b, ids.whole, 1, -1), b.op("Add", windows.bounds(b), ids.firsts)]
    return choose(b, is_odd, anew, lambda _: as_given)


def _from_a_row_each(
    b: Builder, is_odd: ir.Value, windows: Windows, ids: list[ir.Value], stacked: lists.Columns
) -> Sequence[ir.Value]:
    """Give a matrix with each table's ids in the row that has them now, and offsets into those."""
    owners = b.integers(stacked.owners())

    def anew(b: Builder) -> list[ir.Value]:
        listed, offsets = _listed_anew(b, lists.join(b, ids, INT64, 0), windows)
        steps = indices(b, b.op("ReduceMax", listed.counts, keepdims=0))
        places = b.op("Add", b.op("Gather", listed.firsts, owners), steps)
        last = b.op("Sub", b.op("Size", listed.whole), b.integers(1))
        return [b.op("Gather", listed.whole, least(b, places, last)), offsets]

    as_given = [cast(b, stacked.matrix, INT64), windows.bounds(b)]
    return choose(b, is_odd, anew, lambda _: as_given)


def _listed_anew(b: Builder, ids: lists.Joined, windows: Windows) -> tuple[lists.Joined, ir.Value]:
    """Give the ids of one bag after another, and offsets that ascend from each table's first."""
    starts, lengths = windows.slices(b, ids.counts)
    zero, one = b.integers(0), b.integers(1)
    offsets = b.op("CumSum", concat(b, windows.zeros, lengths, axis=1), one)
    counts = cut(b, offsets, -1, END, axis=1)
    firsts = b.op("CumSum", counts, zero, exclusive=1)
    new = reshape(b, b.op("Add", cut(b, offsets, 0, -1, axis=1), firsts), -1)
    # Mark where each bag that is not empty starts. The marks so far tell a place's bag.
    filled = reshape(b, b.op("NonZero", b.op("Greater", reshape(b, lengths, -1), zero)), -1)
    places = indices(b, b.op("ReduceSum", counts, keepdims=0))
    ones = b.op("Expand", one, b.op("Shape", filled))
    marks = b.op("ScatterElements", b.op("Mul", places, zero), b.op("Gather", new, filled), ones)
    owners = b.op("Gather", filled, b.op("Sub", b.op("CumSum", marks, zero), one))

    def for_each_place(matrix: ir.Value) -> ir.Value:
        return b.op(
            "Gather", reshape(b, b.op("Expand", matrix, b.op("Shape", lengths)), -1), owners
        )

    sources = b.op("Add", b.op("Sub", places, b.op("Gather", new, owners)), for_each_place(starts))
    if windows.wraps:
        sources = b.op("Mod", sources, for_each_place(ids.counts))
    sources = b.op("Add", sources, for_each_place(ids.firsts))
    return lists.Joined(b.op("Gather", ids.whole, sources), counts, firsts), offsets


def _corrected(
    b: Builder, bags: Sequence[Bag], windows: Windows, owners: ir.Value, pooled: ir.Value
) -> ir.Value:
    """Follow the source in the divisor of its last mean, and in a maximum of no rows."""
    lengths = windows.without_spares(b, windows.slices(b, windows.counts)[1], axis=1)

    def spread(matrix: ir.Value, chosen: list[bool], neutral: float) -> ir.Value:
        others = b.constant(np.array(neutral, np.float32))
        per_table = b.op("Where", b.constant(np.array(chosen)), transposed(b, matrix), others)
        return b.op("Gather", per_table, owners, axis=1)

    if any(means := [bag.overruns and bag.pooling is Kind.MEAN for bag in bags]):
        used, meant = (cast(b, windows.divisors(b, lengths, each), FLOAT) for each in (False, True))
        pooled = b.op("Mul", pooled, spread(b.op("Div", used, meant), means, 1))
    if any(maxima := [bag.pooling is Kind.MAX for bag in bags]):
        nothing = windows.maxima_of_nothing(b, lengths, clears_empty=True)
        pooled = b.op("Add", pooled, spread(nothing, maxima, 0))
    return pooled
