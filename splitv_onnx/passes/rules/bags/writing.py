"""The nodes that every loop-free form of a bag shares."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import facts, integers
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.rules.bags import sums
from splitv_onnx.passes.rules.bags.record import Bag, Fixed, Rows

END = 2**63 - 1
REDUCTIONS = {Kind.SUM: "ReduceSum", Kind.MEAN: "ReduceMean", Kind.MAX: "ReduceMax"}


def reshape(b: Builder, data: ir.Value, *shape: int) -> ir.Value:
    return b.op("Reshape", data, b.integers(shape))


def cut(b: Builder, data: ir.Value, start: int, end: int, axis: int = 0) -> ir.Value:
    b.slice(data, axis, start, end, part := b.value("part"))
    return part


def as_int64(b: Builder, value: ir.Value) -> ir.Value:
    is_already = facts.dtype_of(value) == ir.DataType.INT64
    return value if is_already else b.op("Cast", value, to=ir.DataType.INT64)


def looked_up(b: Builder, rows: Rows, matrix: ir.Value | None = None) -> ir.Value:
    """Give [ids, width], or with the ids as a matrix, [bags, length, width]."""
    if rows.ids is None:
        return rows.table
    inner = facts.stored_tensor(rows.table) if rows.is_inside else None
    table = rows.table if inner is None else b.stored(inner, "table")
    result = b.op("Gather", table, matrix or rows.ids)
    if rows.weights is not None:
        result = b.op("Mul", result, _weights(b, rows.weights, matrix))
    return b.op("Cast", result, to=rows.cast) if rows.cast else result


def _weights(b: Builder, weights: ir.Value, matrix: ir.Value | None) -> ir.Value:
    if matrix is None:
        return reshape(b, weights, -1, 1)
    facts.undeclare_doubtful([matrix])
    return b.with_axes("Unsqueeze", b.op("Reshape", weights, b.op("Shape", matrix)), [2])


def fixed(b: Builder, bag: Bag, bounds: Fixed) -> ir.Value:
    """Give a plain Gather and reduction."""
    rows = looked_up(b, bag.rows, bounds.matrix)
    if bounds.matrix is None:
        assert bounds.length is not None
        rows = reshape(b, rows, -1, bounds.length, bag.width)
    return b.reduce(REDUCTIONS[bag.pooling], rows, [1])


def as_columns(b: Builder, vectors: Sequence[ir.Value]) -> tuple[ir.Value, int, list[int]]:
    """Give a matrix, the axis that numbers its columns, and the column that holds each vector."""
    places = [_place(sums.unwrapped(vector)) for vector in vectors]
    found = [place for place in places if place]
    if len(found) == len(places) and len({place[:2] for place in found}) == 1:
        return *found[0][:2], [column for _, _, column in found]
    columns = [b.with_axes("Unsqueeze", as_int64(b, vector), [0]) for vector in vectors]
    return b.op("Concat", *columns, axis=0), 0, list(range(len(vectors)))


def _place(vector: ir.Value) -> tuple[ir.Value, int, int] | None:
    node = vector.producer()
    if node is None or not is_op(node, "Gather") or (matrix := node.inputs[0]) is None:
        return None
    index = integers.constant_integers(node.inputs[1])
    axis = facts.front_axis(matrix, node.attributes.get_int("axis", 0) or 0)
    count = facts.dim_of(matrix, axis)
    if index is None or index.ndim or facts.rank_of(matrix) != 2 or not isinstance(count, int):
        return None
    return (matrix, axis, index.item() % count) if -count <= index.item() < count else None


def offsets_by_table(b: Builder, starts: Sequence[ir.Value]) -> ir.Value:
    """Give int64 [offsets, tables]."""
    matrix, axis, columns = as_columns(b, starts)
    if columns != list(range(len(columns))) or facts.dim_of(matrix, axis) not in (
        None,
        len(columns),
    ):
        matrix = b.op("Gather", matrix, b.integers(columns), axis=axis)
    matrix = as_int64(b, matrix)
    return matrix if axis else b.op("Transpose", matrix, perm=[1, 0])


class Joined:
    """The offsets of several tables, as places in one list of all their ids."""

    def __init__(self, b: Builder, bags: Sequence[Bag], starts: Sequence[ir.Value], first: int):
        listed = [bag.rows.listed for bag in bags]
        self.given = offsets_by_table(b, starts)
        if len(set(map(sums.length, listed))) == 1:
            self.counts = _count(b, listed[0])
            before = b.op(
                "Mul", self.counts, b.constant(np.arange(len(bags), dtype=np.int64)[None])
            )
        else:
            counts = b.op("Concat", *(_count(b, each) for each in listed), axis=0)
            self.counts = reshape(b, counts, 1, -1)
            before = b.op("CumSum", self.counts, b.integers(1), exclusive=1)
        self.firsts = b.op("Add", before, b.integers(first)) if first else before
        self.places = b.op("Add", _as_slice_reads(b, self.given, self.counts), self.firsts)

    def with_end(self, b: Builder, places: ir.Value) -> ir.Value:
        return b.op("Concat", places, b.op("Add", self.firsts, self.counts), axis=0)


def _count(b: Builder, listed: ir.Value) -> ir.Value:
    """Give the first dimension as a vector, from the source if that spares taking a column."""
    place = _place(sums.unwrapped(listed))
    source, axis = (place[0], 1 - place[1]) if place else (listed, 0)
    facts.undeclare_doubtful([source])
    if b.opset >= 15:
        return b.op("Shape", source, start=axis, end=axis + 1)
    return cut(b, b.op("Shape", source), axis, axis + 1)


def _as_slice_reads(b: Builder, offsets: ir.Value, counts: ir.Value) -> ir.Value:
    zero = b.integers(0)
    from_the_end = greatest(b, b.op("Add", offsets, counts), zero)
    return b.op("Where", b.op("Less", offsets, zero), from_the_end, least(b, offsets, counts))


def least(b: Builder, one: ir.Value, other: ir.Value) -> ir.Value:
    if b.opset >= 12:  # Before, Min and Max take no integers.
        return b.op("Min", one, other)
    return b.op("Where", b.op("Less", one, other), one, other)


def greatest(b: Builder, one: ir.Value, other: ir.Value) -> ir.Value:
    if b.opset >= 12:
        return b.op("Max", one, other)
    return b.op("Where", b.op("Less", one, other), other, one)
