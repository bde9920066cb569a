"""SplitGather in standard ops.

The table is seen as *lines*, of the most elements that divide every width and start, so that one
Gather copies whole rows where widths are equal. Looked-up values are [batch, bag, lines, elements].
"""

import enum
import math

import onnx_ir as ir

from splitv_onnx.domain.bodies import Body, Expr
from splitv_onnx.graph import guards

_FLOAT, _INT64 = ir.DataType.FLOAT, ir.DataType.INT64
_INT, _INTS, _FLOATS = ir.AttributeType.INT, ir.AttributeType.INTS, ir.AttributeType.FLOATS
_END = 2**62
_ELEMENTS_A_TURN = 2**20
"""Bags are padded to the longest, so they are pooled in turns of bounded size."""
_SHARE = 4
"""A turn over a large batch takes this part of its rows. Each turn copies the whole result."""
_TURNS_AT_ONCE = 4
"""A Loop over fixed bags cannot skip the steps that a layout does not need, so it starts late."""


class Kind(enum.IntEnum):
    DENSE = 0
    SUM = 1
    MEAN = 2
    MAX = 3


class Bags(enum.IntEnum):
    FIXED = 0
    OFFSETS = 1
    OFFSETS_AND_END = 2


def meaning(f: Body, ids: ir.Value, table: ir.Value, offsets: ir.Value) -> Expr:
    lookups = _Lookups(f, table, ids)
    matrix = _in_columns(f, ids)
    has_offsets = f.differs(f.attribute("bags", _INT), Bags.FIXED)
    if f.is_sure(f.Not(has_offsets)):
        pooled = _fixed_bags(f, lookups, matrix, ids)
    else:
        lists, given = f.cast(matrix, _INT64, ids), f.cast(_in_columns(f, offsets), _INT64, offsets)
        if f.is_sure(has_offsets):
            pooled = _bags_with_offsets(f, lookups, lists, given)
        else:
            # Fixed bags need Ifs of their own, so they stand outside this one, perhaps on no rows.
            rows = f.choose(has_offsets, lambda f: f.Slice(matrix, [0], [0]), matrix)
            fixed = _fixed_bags(f, lookups, rows, ids)
            pooled = f.choose(
                has_offsets, lambda f: _bags_with_offsets(f, lookups, lists, given), fixed
            )
    return _with_dense(f, f.Reshape(pooled, f.Concat([-1], lookups.width, axis=0)), matrix, ids)


def _in_columns(f: Body, matrix: Expr) -> Expr:
    is_along_rows = f.Equal(f.attribute("axis", _INT), 0)
    return f.choose(is_along_rows, lambda f: f.Transpose(matrix), matrix)


class _Lookups:
    """The layout of the fields that are not dense."""

    def __init__(self, f: Body, table: ir.Value, ids: ir.Value) -> None:
        self._table = table
        self._chosen = f.differs(f.attribute("kinds", _INTS), Kind.DENSE)
        starts, widths = self.attribute(f, "starts"), self.attribute(f, "widths")
        size = f.shape(table)
        line = _common_divisor(f, f.Concat(starts, widths, size, axis=0), f.Slice(widths, [0], [1]))
        self._lines = f.in_lines(table, line, ids)
        self._past_the_end = f.Div(size, line)
        self._firsts, self._spans = f.Div(starts, line), f.Div(widths, line)
        self._fields, self._places = f.spread(self._spans)
        self._has_spans = f.any(f.Greater(self._spans, 1))
        self._rows = self.attribute(f, "rows")
        self._scales = self.per_line(f, self.attribute(f, "scales", _FLOATS))
        self._zeros = self.per_line(f, f.cast(self.attribute(f, "zero_points"), _FLOAT))
        kinds = self.per_line(f, self.attribute(f, "kinds"))
        self._is_max, self._is_mean = f.Equal(kinds, Kind.MAX), f.Equal(kinds, Kind.MEAN)
        self.width = f.ReduceSum(widths)
        self.neutral = f.Where(self._is_max, -math.inf, 0.0)
        self.line_shape = f.Concat(f.Shape(self._fields), line, axis=0)

    def attribute(self, f: Body, name: str, kind: ir.AttributeType = _INTS) -> Expr:
        return f.Compress(f.attribute(name, kind), self._chosen, axis=0)

    def per_line(self, f: Body, per_field: Expr) -> Expr:
        """Turn [..., fields] into [..., lines, 1]."""
        return f.Gather(per_field, f.Unsqueeze(self._fields, [1]), axis=-1)

    def fetch(self, f: Body, ids: Expr) -> Expr:
        """Look up int64 ids of [batch, bag, fields]. One outside its own table fails the Gather."""
        rows, spans = self._rows, self._spans
        origins = f.Where(f.Less(ids, 0), f.Add(self._firsts, f.Mul(rows, spans)), self._firsts)
        steps = f.if_needed(self._has_spans, lambda f: f.Mul(ids, spans), ids)
        is_sound = f.And(f.Less(ids, rows), f.Greater(ids, f.Sub(-1, rows)))
        firsts = guards.require_ids(f.op, f.Add(origins, steps), self._past_the_end, is_sound)
        lines = f.if_needed(
            self._has_spans,
            lambda f: f.Add(f.Gather(firsts, self._fields, axis=2), self._places),
            firsts,
        )
        stored = f.cast(f.Gather(self._lines, lines), _FLOAT, self._table)
        zeros, scales = self._zeros, self._scales
        centred = f.if_needed(f.any(f.differs(zeros, 0.0)), lambda f: f.Sub(stored, zeros), stored)
        return f.if_needed(f.any(f.differs(scales, 1.0)), lambda f: f.Mul(centred, scales), centred)

    def mask(self, f: Body, values: Expr, is_live: Expr) -> Expr:
        return f.Where(self.per_line(f, is_live), values, self.neutral)

    def pool(self, f: Body, values: Expr) -> Expr:
        def with_maxima(f: Body) -> Expr:
            maxima = f.reduce("ReduceMax", values, 1)
            return f.if_needed(
                f.any(f.Not(self._is_max)),
                lambda f: f.Where(self._is_max, maxima, f.reduce("ReduceSum", values, 1)),
                maxima,
            )

        return f.if_needed(
            f.any(self._is_max), with_maxima, lambda f: f.reduce("ReduceSum", values, 1)
        )

    def average(self, f: Body, pooled: Expr, counts: Expr) -> Expr:
        def divided(f: Body) -> Expr:
            divisors = f.Max(f.cast(self.per_line(f, counts), _FLOAT), 1.0)
            return f.Div(pooled, f.Where(self._is_mean, divisors, 1.0))

        return f.if_needed(f.any(self._is_mean), divided, pooled)

    def clear_empty(self, f: Body, pooled: Expr, counts: Expr) -> Expr:
        return f.if_needed(
            f.any(self._is_max),
            lambda f: f.Where(self.per_line(f, f.Greater(counts, 0)), pooled, 0.0),
            pooled,
        )


def _common_divisor(f: Body, numbers: Expr, one_of_them: Expr) -> Expr:
    candidates = f.Add(f.indices(one_of_them), 1)
    remainders = f.ReduceSum(f.Mod(f.Unsqueeze(numbers, [1]), candidates), [0], keepdims=0)
    return f.largest(f.Where(f.Equal(remainders, 0), candidates, 1))


def _fixed_bags(f: Body, lookups: _Lookups, matrix: Expr, ids: ir.Value) -> Expr:
    lengths = lookups.attribute(f, "lengths")
    places = f.Unsqueeze(f.indices(f.largest(lengths)), [1])
    is_live = f.Less(places, lengths)
    columns = f.Add(lookups.attribute(f, "columns"), f.Where(is_live, places, 0))
    pools = f.any(f.Greater(lengths, 1))

    def of_rows(f: Body, rows: Expr) -> Expr:
        values = lookups.fetch(f, f.cast(f.Gather(rows, columns, axis=1), _INT64, ids))
        live = f.if_needed(
            f.any(f.Not(is_live)), lambda f: lookups.mask(f, values, is_live), values
        )
        return f.if_needed(
            pools, lambda f: lookups.average(f, lookups.pool(f, live), lengths), live
        )

    if not f.is_function:  # The runtimes that need it inlined may have no Loop.
        return of_rows(f, matrix)
    step = f.Add(f.Div(_ELEMENTS_A_TURN, f.Mul(f.largest(lengths), lookups.width)), 1)
    at_once = f.Mul(step, _TURNS_AT_ONCE)
    first = of_rows(f, f.choose(pools, lambda f: f.Slice(matrix, [0], at_once), matrix))

    def add_rows(f: Body, start: Expr, pooled: Expr) -> tuple[Expr, Expr]:
        end = f.Add(start, step)
        return end, f.Concat(pooled, of_rows(f, f.Slice(matrix, start, end)), axis=0)

    def with_the_rest(f: Body) -> Expr:
        batch = f.late(f.Slice(f.Shape(matrix), [0], [1]), ids)
        return f.repeat(at_once, batch, first, add_rows)

    return f.choose(pools, with_the_rest, first)


def _bags_with_offsets(f: Body, lookups: _Lookups, ids: Expr, offsets: Expr) -> Expr:
    shape, offsets = f.late(f.Shape(ids), ids), f.late(offsets, ids)
    count, stride = (f.Slice(shape, [axis], [axis + 1]) for axis in (0, 1))
    firsts, counts = _read_offsets(f, lookups, offsets, count)
    batch = f.late(f.Slice(f.Shape(counts), [0], [1]), ids)
    longest = f.Reshape(f.reduce("ReduceMax", counts, 2), [-1])
    most_rows = f.Add(f.Max(f.Div(batch, _SHARE), f.Div(_ELEMENTS_A_TURN, lookups.width)), 1)
    # A place past the end of its bag reads the id 0 that is appended here.
    listed = f.Concat(f.Reshape(ids, [-1]), [0], axis=0)
    # This Gather refuses a column that the ids lack, which would be read from the next row.
    columns = f.Gather(f.indices(stride), lookups.attribute(f, "columns"))

    def add_places(f: Body, done: Expr, pooled: Expr) -> tuple[Expr, Expr]:
        """Only the rows with ids left take part, or a long bag would cost time in all."""
        left = f.Sub(longest, done)
        rows = f.Slice(f.Reshape(f.NonZero(f.Greater(left, 0)), [-1]), [0], most_rows)
        affordable = f.Add(f.Div(_ELEMENTS_A_TURN, f.Mul(f.Shape(rows), lookups.width)), 1)
        step, first = f.Min(affordable, f.largest(f.Gather(left, rows))), f.Gather(done, rows)
        places = f.Add(f.Unsqueeze(f.indices(step), [1]), f.Unsqueeze(first, [1, 2]))
        is_live = f.Less(places, f.Gather(counts, rows))
        in_column = f.Add(f.Gather(firsts, rows), places)
        positions = f.Where(is_live, f.Add(f.Mul(in_column, stride), columns), -1)
        values = lookups.mask(f, lookups.fetch(f, f.Gather(listed, positions)), is_live)
        so_far = lookups.pool(f, f.Concat(f.Gather(pooled, rows), values, axis=1))
        done = f.ScatterElements(done, rows, f.Add(first, step))
        return done, f.ScatterND(pooled, f.Unsqueeze(rows, [1]), so_far)

    nothing = f.Expand(lookups.neutral, f.Concat(batch, [1], lookups.line_shape, axis=0))
    pooled = f.repeat(f.Expand(0, batch), longest, nothing, add_places)
    return lookups.clear_empty(f, lookups.average(f, pooled, counts), counts)


def _read_offsets(f: Body, lookups: _Lookups, offsets: Expr, count: Expr) -> tuple[Expr, Expr]:
    """Give each bag's start and length, as [batch, 1, fields]."""
    columns = lookups.attribute(f, "offset_columns")
    given = f.Gather(offsets, columns, axis=1)
    lacks_end = f.differs(f.attribute("bags", _INT), Bags.OFFSETS_AND_END)

    def with_end(f: Body) -> Expr:
        shape = f.Concat(f.Where(lacks_end, [1], [0]), f.Shape(columns), axis=0)
        return f.Concat(given, f.Expand(f.Squeeze(count), shape), axis=0)

    bounds = f.if_needed(lacks_end, with_end, given)
    firsts = f.Slice(bounds, [0], [-1], [0])
    counts = f.Sub(f.Slice(bounds, [1], [_END], [0]), firsts)
    outside = f.Or(f.Less(bounds, 0), f.Greater(bounds, count))
    zero_if_sound = guards.zero_or_failure(
        f.op, f.Add(f.count(outside), f.count(f.Less(counts, 0)))
    )
    return f.Unsqueeze(firsts, [1]), f.Unsqueeze(f.Add(counts, zero_if_sound), [1])


def _with_dense(f: Body, looked_up: Expr, matrix: Expr, ids: ir.Value) -> Expr:
    fields, places = f.spread(f.attribute("widths", _INTS))
    is_dense = f.Equal(f.Gather(f.attribute("kinds", _INTS), fields), Kind.DENSE)

    def joined(f: Body) -> Expr:
        columns = f.Add(f.Gather(f.attribute("columns", _INTS), fields), places)
        chosen = f.Or(is_dense, f.Not(f.any(is_dense)))  # Nothing is empty, even where not taken.
        dense = f.cast(f.take(matrix, f.Compress(columns, chosen, axis=0), 1), _FLOAT, ids)
        return f.Concat(looked_up, dense, axis=1)

    unordered = f.choose(f.any(is_dense), joined, looked_up)
    in_order = f.indices(f.Shape(fields))
    so_far = f.CumSum(f.cast(is_dense, _INT64), 0)
    among_dense = f.Add(f.count(f.Not(is_dense)), f.Sub(so_far, 1))
    order = f.Where(is_dense, among_dense, f.Sub(in_order, so_far))
    is_shuffled = f.any(f.differs(order, in_order))
    return f.if_needed(is_shuffled, lambda f: f.Gather(unordered, order, axis=1), unordered)
