"""Gathers from tables of their own are one Gather from the tables joined.

An id is moved to its table's start. A negative one first wraps within its own table, and one
outside it goes past the end of the joined table, so that it is still Gather's error.

Tables of unlike magnitudes are stored times powers of two, which a Div takes out of the rows.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, guards, joined
from splitv_onnx.passes.batching.cost.work import Load, Work, rereads
from splitv_onnx.passes.batching.lanes.layout import LANE, Pack, arranged
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Own, Step, Style
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.indexing.picks import ConstantPicks
from splitv_onnx.passes.batching.ops.registry import LaneOp, Stop, entry, operands_of
from splitv_onnx.passes.batching.program.shapes import Shape, core, static_size, with_length
from splitv_onnx.passes.batching.program.terms import TABLE, Program, Term
from splitv_onnx.passes.patterns import ranges

_MOST_LISTED_ROWS = 2**11
_MOD_OPSET = 10


@entry("Gather")
@dataclasses.dataclass(frozen=True, eq=False)
class Gather(LaneOp):
    weights: Own[ir.Value]
    dtype: ir.DataType | None
    row: Shape

    is_heavy = True

    @property
    def table(self) -> ir.Value:
        return self.weights

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Step:
        is_lookup = facts.stored_tensor(operands_of(node)[0]) is not None
        return cls.read(node, view) if is_lookup else ConstantPicks.match(node, view)

    @classmethod
    def read(cls, node: ir.Node, view: View) -> Self:
        table, ids = operands_of(node)
        if not joined.can_join(facts.stored_tensor(table)) or facts.stored_tensor(ids) is not None:
            raise Stop
        if facts.front_axis(table, node.attributes.get_int("axis", 0)) != 0:
            raise Stop
        row = view.dims[table][1:]
        return cls((node.outputs[0],), (node,), (ids,), table, facts.dtype_of(table), row)

    def write(self, p: Packer, group: Group) -> Pack:
        first, rows = self.table, _row_counts(group)
        lifts = lifts_in(group, p.view)
        if len(rows) == 1:
            table, ids = p.given(first), p.pack(group.operand(0))
        else:
            shape = (sum(rows.values()), *(core(p.dims[first][1:]) or _column(p)))
            parts = [joined.scaled(stored_table(each), lift) for each, lift in lifts.items()]
            table = joined_table(p.program, parts, shape)
            ids = _positions_among_kin(p, group)
        # Ids are cheaper to move than the rows that they stand for.
        if ids.axis == 0 and len(ids.order) > 1 and ids.count > 1 and p.style() is Style.ROWS:
            ids = arranged(p.program, ids, p.styled_order(len(ids.order) - 1))
        term = p.program.op(
            "Gather", [table, ids.term], (*ids.term.shape, *table.shape[1:]), axis=0
        )
        rank, row = len(ids.order) - 1, core(table.shape[1:])
        order = (*ids.order, *range(rank, rank + len(row)))
        pack = Pack(p.program.reshape(term, (*ids.term.shape, *row)), order)
        if max(lifts.values()) == 1:
            return pack
        return _lowered(p.program, pack, [lifts[step.table] for step in self.peers(group)], row)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        rows = math.prod(load.inputs[0][: load.attributes["axis"]]) * math.prod(load.inputs[1])
        work = {"node": 1, "gathered row": rows, **load.written()}
        if load.are_constant[0]:
            work |= rereads(
                rows - load.inputs[0][0], math.prod(load.inputs[0]) * load.dtype.itemsize
            )
        return work

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        operands = operands_of(node)
        axis = facts.front_axis(operands[0], node.attributes.get_int("axis", 0))
        return cls.term_of(node, view, operands, axis=axis)


def stored_table(value: ir.Value | None) -> ir.TensorProtocol:
    stored = facts.stored_tensor(value) if value else None
    assert stored is not None
    return stored


def joined_table(program: Program, tables: Sequence[ir.TensorProtocol], shape: Shape) -> Term:
    numbers = [dim for dim in shape if isinstance(dim, int)]
    return program.op(TABLE, (), shape, tables[0].dtype, make=lambda: joined.join(tables, numbers))


def _row_counts(group: Group) -> dict[ir.Value | None, int]:
    return {step.table: stored_table(step.table).shape.numpy()[0] for step in group.steps}


def lifts_in(group: Group, view: View) -> dict[ir.Value, int]:
    """Give each table the power of two that lets it share a quantizer's scale with the others."""
    tables = list({step.table: None for step in group.steps if step.table})
    are_joined = len(tables) > 1 and facts.dtype_of(tables[0]) == ir.DataType.FLOAT
    peaks = [
        view.context.peak_of(table) if are_joined and view.may_be_quantized else 0.0
        for table in tables
    ]
    return dict(zip(tables, ranges.lifts(peaks), strict=True))


def _lowered(program: Program, rows: Pack, lifts: Sequence[int], row: Shape) -> Pack:
    divisors, order = np.array(lifts, np.float32), [LANE]
    if rows.axis == len(rows.order) - len(row) - 1:  # A whole row each makes for one long loop.
        order += rows.order[rows.axis + 1 :]
        divisors = np.multiply.outer(
            divisors, np.ones([static_size([dim]) or 1 for dim in row], np.float32)
        )
    each = arranged(program, Pack(program.constant(divisors), tuple(order)), rows.order)
    shape = with_length(rows.term.shape, rows.axis, len(lifts))
    return Pack(program.elementwise("Div", [rows.term, each.term], None, shape), rows.order)


def _column(p: Packer) -> tuple[int, ...]:
    """OpenCV 4 takes a vector for a column, and so adds an axis to what is gathered from it."""
    return (1,) if p.is_portable else ()


def _positions_among_kin(p: Packer, group: Group) -> Pack:
    """Check the ids of all widths of table at once. Each group gets the same term, and its share."""
    values, lanes, longest, first = list[ir.Value](), list[tuple[int, int]](), 0, 0
    for each in group.kin or [group]:
        rows = _row_counts(each)
        if each in p.styles and isinstance(each.first, Gather) and len(rows) > 1:
            starts = dict(zip(rows, itertools.accumulate(rows.values(), initial=0), strict=False))
            first = len(lanes) if each is group else first
            lanes += [(starts[step.table], rows[step.table]) for step in each.steps]
            values += each.operand(0)
            longest = max(longest, sum(rows.values()))
    pack = positions(p, p.pack(values), lanes, longest)
    return Pack(p.program.slice(pack.term, pack.axis, first, first + len(group.steps)), pack.order)


def positions(p: Packer, ids: Pack, lanes: Sequence[tuple[int, int]], total: int) -> Pack:
    """Move each lane's ids to its own stretch, given as a start and a length, of the whole."""
    program, term, order = p.program, ids.term, ids.order
    if term.dtype != ir.DataType.INT64 and total >= 2**30:
        term = program.elementwise("Cast", [term], ir.DataType.INT64, to=int(ir.DataType.INT64))
    dtype, shape = term.dtype, with_length(term.shape, ids.axis, len(lanes))
    starts, rows = np.array(lanes, dtype.numpy()).T

    def each(numbers: np.ndarray) -> Term:
        numbers = numbers[:1] if (numbers == numbers[0]).all() else numbers
        return arranged(program, Pack(program.constant(numbers), (LANE,)), order).term

    def apply(op: str, *operands: Term) -> Term:
        to = ir.DataType.BOOL if op in ("Less", "Xor") else dtype
        is_shared = all(operand.shape[ids.axis] == 1 for operand in operands)
        return program.elementwise(op, operands, to, term.shape if is_shared else shape)

    def is_below(bounds: np.ndarray) -> Term:
        return apply("Less", term, each(bounds))

    def checked(wrapped: Term) -> Term:
        moved = apply("Add", wrapped, each(starts))
        past_the_end = each(np.full(1, total, dtype.numpy()))
        if p.is_portable:  # OpenCV 4 has no Xor.
            return guards.require_ids(apply, moved, past_the_end, is_below(rows), is_below(-rows))
        is_sound = apply("Xor", is_below(rows), is_below(-rows))
        return guards.require_ids(apply, moved, past_the_end, is_sound)

    is_negative = program.elementwise("Cast", [is_below(rows * 0)], dtype, to=int(dtype))
    ways = [checked(apply("Add", term, apply("Mul", is_negative, each(rows))))]
    if program.opset >= _MOD_OPSET and not p.is_portable:
        ways.append(checked(apply("Mod", term, each(rows))))
    if (rows == rows[0]).all() and rows[0] <= _MOST_LISTED_ROWS and total < 2**29:
        # Gather itself wraps and checks, on a list of the row numbers. On a card it gives 0 in
        # place of an error, so the list starts far up, and a 0 still ends outside the table.
        listed = np.arange(rows[0], dtype=dtype.numpy()) + 2 * total
        numbers = program.constant(listed.reshape(-1, *_column(p)))
        wrapped = program.op("Gather", [numbers, term], (*term.shape, *_column(p)), axis=0)
        ways.append(apply("Add", program.reshape(wrapped, term.shape), each(starts - 2 * total)))
    return Pack(p.view.costs.cheapest(ways, [term]), order)
