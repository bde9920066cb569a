"""Bags with offsets in standard ops: pad the bags to one length with a neutral row, and reduce.

Padding all to the longest would let one long bag cost time and memory in every other. So unless
the bags are few, all are padded to the geometric mean of the average and the longest, and only
those that are longer are pooled again in full.

ScatterND could add the rows in fewer steps, but on onnxruntime's threads its additions race.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph.builder import Builder
from splitv_onnx.passes.rules.bags import writing
from splitv_onnx.passes.rules.bags.record import Bag
from splitv_onnx.passes.rules.bags.writing import END, cut, greatest, reshape

_FLOAT, _INT64 = ir.DataType.FLOAT, ir.DataType.INT64


def write(
    b: Builder, bags: Sequence[Bag], starts: Sequence[ir.Value], has_end: bool, are_few: bool
) -> ir.Value:
    """Give [bags, tables * width]. The tables are alike in all but their rows, ids and offsets."""
    bag = bags[0]
    is_max = bag.pooling is Kind.MAX
    neutral = np.full((1, bag.width), -np.inf if is_max else 0, bag.dtype.numpy())
    looked_up = (writing.looked_up(b, each.rows) for each in bags)
    rows = b.op("Concat", b.constant(neutral, "neutral"), *looked_up, axis=0)
    joined = writing.Joined(b, bags, starts, first=1)
    firsts = cut(b, joined.places, 0, -1) if has_end else joined.places
    ends = cut(b, joined.places, 1, -1 if has_end and bag.overruns and is_max else END)
    if not has_end or (bag.overruns and is_max):
        ends = joined.with_end(b, ends)
    lengths = b.op("Sub", ends, firsts)
    pooled = (_pool_few if are_few else _pool_many)(b, bag, rows, firsts, lengths)
    if bag.pooling is Kind.MEAN:
        if bag.overruns and has_end:
            last = b.op("Sub", joined.counts, cut(b, joined.given, -2, -1))
            lengths = b.op("Concat", cut(b, lengths, 0, -1), last, axis=0)
        divisors = b.op("Cast", greatest(b, lengths, b.integers(1)), to=bag.dtype)
        pooled = b.op("Div", pooled, _for_each_bag(b, divisors, are_few))
    if is_max and bag.clears_empty:
        is_empty = _for_each_bag(b, _is_empty(b, joined, has_end), are_few)
        pooled = b.op("Where", is_empty, b.constant(np.zeros((), neutral.dtype)), pooled)
    return reshape(b, pooled, -1, len(bags) * bag.width)


def _for_each_bag(b: Builder, matrix: ir.Value, are_few: bool) -> ir.Value:
    return b.with_axes("Unsqueeze", matrix, [2]) if are_few else reshape(b, matrix, -1, 1)


def _is_empty(b: Builder, joined: writing.Joined, has_end: bool) -> ir.Value:
    given = joined.given
    if not has_end:
        counts = b.op("Expand", joined.counts, b.op("Shape", joined.firsts))
        given = b.op("Concat", given, counts, axis=0)
    return b.op("Equal", cut(b, given, 0, -1), cut(b, given, 1, END))


def _pool_few(
    b: Builder, bag: Bag, rows: ir.Value, firsts: ir.Value, lengths: ir.Value
) -> ir.Value:
    """Give [bags, tables, width], in as few nodes as can be."""
    steps = reshape(b, _steps(b, b.op("ReduceMax", lengths, keepdims=0)), -1, 1, 1)
    places = b.op("Where", b.op("Less", steps, lengths), b.op("Add", firsts, steps), b.integers(0))
    op_type = "ReduceMax" if bag.pooling is Kind.MAX else "ReduceSum"
    return b.reduce(op_type, b.op("Gather", rows, places), [0])


def _pool_many(
    b: Builder, bag: Bag, rows: ir.Value, firsts: ir.Value, lengths: ir.Value
) -> ir.Value:
    """Give [bags * tables, width]."""
    firsts, lengths = reshape(b, firsts, -1), reshape(b, lengths, -1)
    longest = b.op("ReduceMax", lengths, keepdims=0)
    average = b.op("ReduceMean", b.op("Cast", lengths, to=_FLOAT), keepdims=0)
    square = b.op("Abs", b.op("Mul", average, b.op("Cast", longest, to=_FLOAT)))
    usual = b.op("Cast", b.op("Ceil", b.op("Sqrt", square)), to=_INT64)
    long = reshape(b, b.op("NonZero", b.op("Greater", lengths, usual)), -1)
    long_firsts, long_lengths = (b.op("Gather", vector, long) for vector in (firsts, lengths))
    return b.op(
        "ScatterND",
        _pool(b, bag, rows, firsts, lengths, usual),
        reshape(b, long, -1, 1),
        _pool(b, bag, rows, long_firsts, long_lengths, longest),
    )


def _pool(
    b: Builder, bag: Bag, rows: ir.Value, firsts: ir.Value, lengths: ir.Value, most: ir.Value
) -> ir.Value:
    steps = _steps(b, most)
    column = reshape(b, steps, -1, 1)
    # Where takes twice as long as this product, and ReduceSum four times as long as MatMul.
    is_inside = b.op("Cast", b.op("Less", column, lengths), to=_INT64)
    padded = b.op("Gather", rows, b.op("Mul", b.op("Add", firsts, column), is_inside))
    if bag.pooling is Kind.MAX:
        return b.reduce("ReduceMax", padded, [0])
    ones = b.op("Expand", b.constant(np.ones((), bag.dtype.numpy())), b.op("Shape", steps))
    return reshape(b, b.op("MatMul", ones, b.op("Flatten", padded)), -1, bag.width)


def _steps(b: Builder, most: ir.Value) -> ir.Value:
    """Count up to the length, and at least once: older onnxruntimes cannot reduce nothing."""
    one = b.integers(1)
    return b.op("Range", b.integers(0), greatest(b, most, one), one)
