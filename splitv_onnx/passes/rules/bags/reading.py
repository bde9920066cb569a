"""Telling from what a Loop computes whether it pools bags of rows.

One exporter counts the turns and stacks a scan output. The other loops while a counter is small,
appends to a sequence, and has Ifs for an empty bag and for the last one.
"""

import dataclasses
import itertools

import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import facts
from splitv_onnx.graph.symbols import Sum
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, is_unused, sole_reader
from splitv_onnx.passes.rewrite.rule import Decline
from splitv_onnx.passes.rules.bags import operands, picking, sums
from splitv_onnx.passes.rules.bags.record import Bag, Offsets, Rows
from splitv_onnx.passes.rules.bags.turn import (
    TURN,
    Appended,
    IsZero,
    Picked,
    Pooled,
    Positive,
    Span,
    Symbolic,
    Turn,
)

_TRUE = (Sum(1),)
_TYPES = (ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.FLOAT16)


@dataclasses.dataclass(frozen=True)
class _Frame:
    """A Loop that makes one row a turn, and gives the rows as a matrix."""

    loop: ir.Node
    body: ir.Graph
    given: dict[ir.Value, Symbolic]
    turns: Sum
    made: ir.Value
    """The body's output: the row, or the sequence with the row appended."""
    sequence: ir.Value | None
    result: ir.Value
    keeps_axis: bool

    def row(self, answers: dict[Positive | IsZero, bool]) -> Symbolic:
        term = Turn(self.body, self.given, answers).term(self.made)
        if self.sequence is None:
            return term
        return (
            term.member if isinstance(term, Appended) and term.sequence is self.sequence else None
        )


def read(loop: ir.Node) -> Bag | None:
    frame = _frame(loop)
    nodes = list(frame.body.all_nodes()) if frame else []
    if frame is None or not any(has_trait(node, Trait.REDUCES) for node in nodes):
        return None
    # Any window in the body tells which questions its Ifs may ask.
    turn = Turn(frame.body, frame.given)
    inner_loops = [node for node in frame.body if is_op(node, "Loop")]
    for inner in inner_loops:
        frame.given.update(picking.read(inner, turn))
    turn = Turn(frame.body, frame.given)
    taken = (turn.term(node.outputs[0]) for node in nodes if is_op(node, "Slice", "Gather"))
    for window in (term for term in taken if isinstance(term, Span)):
        if bag := _bag(frame, window.start, window.end, window.of, window.picked):
            return bag
    if inner_loops:
        raise Decline("it picks its rows in an inner Loop, and not as for a padding_idx")
    return None


def _frame(loop: ir.Node) -> _Frame | None:
    attribute = loop.attributes.get("body")
    if not is_op(loop, "Loop") or attribute is None or attribute.is_ref():
        return None
    body, (most, go, *firsts) = (
        attribute.as_graph(),
        (*loop.inputs, None)[: max(2, len(loop.inputs))],
    )
    used = [index for index, value in enumerate(loop.outputs) if not is_unused(value)]
    if len(used) != 1 or len(body.inputs) != 2 + len(firsts):
        return None
    outer = Turn(body, {})
    given: dict[ir.Value, Symbolic] = {body.inputs[0]: (TURN,), body.inputs[1]: _TRUE}
    for index, (first, carried) in enumerate(zip(firsts, body.inputs[2:], strict=True)):
        given[carried] = (TURN,) if outer.sum(first) == Sum() and index not in used else None
    turn = Turn(body, given)
    for carried, following in zip(body.inputs[2:], body.outputs[1:], strict=False):
        if given[carried] and turn.sum(following) != TURN + 1:
            return None
    turns = _turns(most, outer.term(go) if go else _TRUE, turn.term(body.outputs[0]), outer)
    (index,), result = used, loop.outputs[used[0]]
    if turns is None or (most is None and go is None):
        return None
    if index >= len(firsts):
        return _Frame(loop, body, given, turns, body.outputs[1 + index], None, result, False)
    first, reader, sequence = firsts[index], sole_reader(result), body.inputs[2 + index]
    if not (first and is_op(first.producer(), "SequenceEmpty")):
        return None
    if not (reader and is_op(reader, "ConcatFromSequence")) or reader.attributes.get_int("axis"):
        return None
    keeps_axis = not reader.attributes.get_int("new_axis")
    given[sequence] = sequence
    made = body.outputs[1 + index]
    return _Frame(loop, body, given, turns, made, sequence, reader.outputs[0], keeps_axis)


def _turns(most: ir.Value | None, starts: Symbolic, goes_on: Symbolic, outer: Turn) -> Sum | None:
    if most is not None:
        return outer.sum(most) if starts == goes_on == _TRUE else None
    if not isinstance(goes_on, Positive):
        return None
    turns = goes_on.number + TURN + 1
    is_started = starts == Positive(turns) or (starts == _TRUE and (turns.number or 0) > 0)
    return turns if is_started else None


def _bag(
    frame: _Frame, start: Sum, end: Sum, sliced: ir.Value | Rows, picked: Picked | None
) -> Bag | None:
    """Run the body for each kind of bag, and see that every kind is pooled alike."""
    count = sums.length(_as_rows(sliced).listed)

    def row(is_empty: bool = False, is_last: bool = False, is_past: bool = False) -> Symbolic:
        answers: dict[Positive | IsZero, bool] = {Positive(count - start): not is_past}
        size = Sum.of(picked) if picked else start - end
        for difference, answer in ((size, is_empty), (frame.turns - 1 - TURN, is_last)):
            answers |= dict.fromkeys((IsZero(difference), IsZero(difference.times(-1))), answer)
        return frame.row(answers)

    usual, last = row(), row(is_last=True)
    if not isinstance(usual, Pooled) or usual.divisor or usual.keeps_axis != frame.keeps_axis:
        return None
    window = usual.window
    rows = _as_rows(window.of)
    shape = facts.shape_of(rows.table) or ()
    if (window.start, window.end, window.picked) != (start, end, picked) or sums.length(
        rows.listed
    ) != count:
        return None
    bounds = operands.bounds(start, end, frame.turns, rows, Turn(frame.body, {}))
    summed = dataclasses.replace(usual, pooling=Kind.SUM)
    overrun = {
        Kind.MEAN: (dataclasses.replace(summed, divisor=count - start), summed),
        Kind.MAX: (dataclasses.replace(usual, window=dataclasses.replace(window, end=count)),) * 2,
    }.get(usual.pooling)
    lasts = (last, row(is_last=True, is_past=True))
    if bounds is None or row(is_past=True) != usual or lasts not in ((usual, usual), overrun):
        return None
    dtype = rows.cast or facts.dtype_of(rows.table)
    if len(shape) != 2 or not isinstance(width := shape[1], int) or not width:
        raise Decline("the rows that it pools have no fixed width")
    if dtype is None or dtype not in _TYPES:
        raise Decline("the rows that it pools are not of float16, float32 or float64")
    kinds = list(itertools.product([True], (False, True), (False, True)))
    zeros = (1, width) if frame.keeps_axis else (width,)
    clears_empty = all(_is_zeros(row(*kind), zeros) for kind in kinds)
    if not clears_empty and any(row(*kind) != row(False, *kind[1:]) for kind in kinds):
        return None
    if picked:
        if not clears_empty or last != usual:
            return None
        if (
            rows.ids is not picked.ids
            or picked.rows != shape[0]
            or picked.row not in range(picked.rows)
        ):
            raise Decline("it has a padding_idx, and its rows are not straight from a table")
        bounds = dataclasses.replace(bounds, wraps=True) if isinstance(bounds, Offsets) else bounds
    return Bag(
        frame.loop,
        frame.result,
        rows,
        rows.listed,
        width,
        dtype,
        usual.pooling,
        bounds,
        clears_empty,
        overruns=last != usual,
        needs_a_bag=frame.sequence is not None,
        padding=picked.row if picked else None,
    )


def _as_rows(sliced: ir.Value | Rows) -> Rows:
    return sliced if isinstance(sliced, Rows) else operands.rows(sliced)


def _is_zeros(term: Symbolic, shape: tuple[int, ...]) -> bool:
    array = facts.constant_of(term) if isinstance(term, ir.Value) else None
    return array is not None and array.shape == shape and not array.any()
