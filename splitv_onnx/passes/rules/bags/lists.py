"""The vectors of several tables as one tensor: ids and weights end to end, offsets side by side.

Whatever has an element for each table is a matrix, whose `axis` numbers the tables.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, integers
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.rules.bags import sums
from splitv_onnx.passes.rules.bags.writing import INT64, cast, concat, measured, reshape, transposed


class Joined(NamedTuple):
    whole: ir.Value
    counts: ir.Value
    """The length of each table's list."""
    firsts: ir.Value
    """Where each starts in the whole."""


class Columns(NamedTuple):
    matrix: ir.Value
    axis: int
    numbers: list[int]

    def are_distinct(self) -> bool:
        return len(set(self.numbers)) == len(self.numbers)

    def owners(self) -> list[int]:
        """Give the table that reads each column of the matrix, or the first for an unread one."""
        count, table_of = (
            facts.dim_of(self.matrix, self.axis),
            {n: k for k, n in enumerate(self.numbers)},
        )
        assert isinstance(count, int)
        return [table_of.get(column, 0) for column in range(count)]


def for_each_table(b: Builder, numbers: Sequence[int], axis: int) -> ir.Value:
    return b.constant(np.expand_dims(np.array(numbers, np.int64), 1 - axis))


Spread = Callable[[Sequence[int]], ir.Value]
"""Takes a number for each table, and gives each element of the lists that of its own."""


def join(
    b: Builder,
    lists: Sequence[ir.Value],
    dtype: ir.DataType,
    axis: int,
    filler: ir.Value | None = None,
    change: Callable[[ir.Value, Spread], ir.Value] | None = None,
) -> Joined:
    """Put the lists end to end, after the one element of `filler` if that is given."""
    lengths = counts(b, lists, axis)
    if (columns := as_columns(lists)) and columns.are_distinct():
        matrix = cast(b, columns.matrix, dtype)
        matrix = transposed(b, matrix) if columns.axis else matrix
        parts = [reshape(b, change(matrix, _by_row(b, columns)) if change else matrix, -1)]
        firsts = b.op("Mul", lengths, for_each_table(b, columns.numbers, axis))
    else:
        parts = [cast(b, each, dtype) for each in lists]
        parts = [change(concat(b, *parts), _by_run(b, lists))] if change else parts
        firsts = b.op("CumSum", lengths, b.integers(axis), exclusive=1)
    if filler is not None:
        parts, firsts = [filler, *parts], b.op("Add", firsts, b.integers(1))
    return Joined(concat(b, *parts), lengths, firsts)


def _by_row(b: Builder, columns: Columns) -> Spread:
    return lambda numbers: for_each_table(b, [numbers[k] for k in columns.owners()], 0)


def _by_run(b: Builder, lists: Sequence[ir.Value]) -> Spread:
    @functools.cache
    def owners() -> ir.Value:
        tables = (b.constant(np.array(k, np.int32)) for k in range(len(lists)))
        lengths = (measured(b, each, 0) for each in lists)
        return concat(b, *(b.op("Expand", *pair) for pair in zip(tables, lengths, strict=True)))

    def spread(numbers: Sequence[int]) -> ir.Value:
        if len(set(numbers)) == 1:
            return b.integers(numbers[0])
        return b.op("Gather", b.integers(numbers), owners())

    return spread


def counts(b: Builder, lists: Sequence[ir.Value], axis: int) -> ir.Value:
    """Give the lists' first dimensions."""
    if columns := as_columns(lists):
        shared = measured(b, columns.matrix, 1 - columns.axis)
        # onnxruntime warns of an Expand whose input and output are both read in a branch.
        return b.op("Add", shared, for_each_table(b, [0] * len(lists), axis))
    lengths = concat(b, *(measured(b, each, 0) for each in lists))
    return b.with_axes("Unsqueeze", lengths, [1 - axis])


def side_by_side(
    b: Builder, vectors: Sequence[ir.Value], axis: int, refuses_empty: bool
) -> ir.Value:
    """Give an int64 matrix, or fail where the lengths differ."""
    if columns := as_columns(vectors):
        matrix, found, numbers = columns
        is_whole = facts.dim_of(matrix, found) == len(numbers)
        matrix = cast(b, matrix, INT64)
        if not is_whole or numbers != list(range(len(numbers))):
            matrix = b.op("Gather", matrix, b.integers(numbers), axis=found)
    else:
        wide, found = [cast(b, vector, INT64) for vector in vectors], 0
        matrix = concat(b, *(b.with_axes("Unsqueeze", vector, [0]) for vector in wide))
        if refuses_empty and len(set(map(sums.length, vectors))) > 1:
            # onnxruntime's Concat lets an empty tensor pass beside any others.
            matrix = b.op("Reshape", concat(b, *wide), b.op("Shape", matrix))
    return matrix if found == axis else transposed(b, matrix)


def as_columns(vectors: Sequence[ir.Value]) -> Columns | None:
    """Find the one matrix from which all the vectors are taken."""
    found = [column for vector in vectors if (column := _as_column(sums.unwrapped(vector)))]
    if len(found) < len(vectors) or len({column[:2] for column in found}) > 1:
        return None
    return found[0]._replace(numbers=[column.numbers[0] for column in found])


def _as_column(vector: ir.Value) -> Columns | None:
    node = vector.producer()
    if node is None or not is_op(node, "Gather") or (matrix := node.inputs[0]) is None:
        return None
    index = integers.constant_integers(node.inputs[1])
    axis = facts.front_axis(matrix, node.attributes.get_int("axis", 0) or 0)
    count = facts.dim_of(matrix, axis)
    if index is None or index.ndim or facts.rank_of(matrix) != 2 or not isinstance(count, int):
        return None
    number = index.item()
    return Columns(matrix, axis, [number % count]) if -count <= number < count else None
