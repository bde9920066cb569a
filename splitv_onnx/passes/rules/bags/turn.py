"""Running one turn of a Loop on symbols. Whatever a bag would not compute comes out as None."""

import dataclasses
from collections.abc import Mapping
from typing import TypeAlias

import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import facts
from splitv_onnx.graph.elements import WHOLE
from splitv_onnx.graph.symbols import Sum
from splitv_onnx.passes.rules.bags import sums
from splitv_onnx.passes.rules.bags.record import Rows

TURN = Sum.of("turn")
_LONGEST_CHAIN = 64
"""No bag takes as many nodes in a row. Following a decoder's body would overflow the stack."""
_POOLINGS = {"ReduceSum": Kind.SUM, "ReduceMean": Kind.MEAN, "ReduceMax": Kind.MAX}


@dataclasses.dataclass(frozen=True)
class Element:
    """The unknown `vector[turn + shift]`."""

    vector: ir.Value
    shift: int


@dataclasses.dataclass(frozen=True)
class Positive:
    number: Sum


@dataclasses.dataclass(frozen=True)
class IsZero:
    number: Sum


@dataclasses.dataclass(frozen=True)
class Not:
    question: Positive | IsZero


@dataclasses.dataclass(frozen=True)
class Picked:
    """The places from `start` to `end` whose ids do not name one row of a table of `rows`."""

    start: Sum
    end: Sum
    ids: ir.Value
    row: int
    rows: int


@dataclasses.dataclass(frozen=True)
class Real:
    """An integer, cast to the type of the rows."""

    number: Sum


@dataclasses.dataclass(frozen=True)
class Span:
    """`of[start:end]`."""

    of: ir.Value | Rows
    start: Sum
    end: Sum
    is_column: bool = False
    picked: Picked | None = None


@dataclasses.dataclass(frozen=True)
class Pooled:
    window: Span
    pooling: Kind
    keeps_axis: bool
    divisor: Sum | None = None


@dataclasses.dataclass(frozen=True)
class Appended:
    sequence: ir.Value
    member: "Symbolic"


Symbolic: TypeAlias = (
    tuple[Sum, ...]
    | Positive
    | IsZero
    | Not
    | Picked
    | Real
    | Span
    | Pooled
    | Appended
    | ir.Value
    | None
)
"""A tuple is a small tensor of integers or flags. A value stands for itself."""


class Turn:
    """`given` has the body's inputs, and `answers` decides the conditions of its Ifs."""

    def __init__(
        self,
        body: ir.Graph,
        given: Mapping[ir.Value, Symbolic],
        answers: Mapping[Positive | IsZero, bool] | None = None,
    ) -> None:
        self._inside = {body, *body.subgraphs()}
        self._terms, self._answers = dict(given), answers or {}
        self._depth = 0

    def term(self, value: ir.Value | None) -> Symbolic:
        if value is None or self._depth > _LONGEST_CHAIN:
            return None
        if value not in self._terms:
            self._depth += 1
            self._terms[value] = self._evaluate(value)
            self._depth -= 1
        return self._terms[value]

    def sum(self, value: ir.Value | None) -> Sum | None:
        term = self.term(value)
        return term[0] if isinstance(term, tuple) and len(term) == 1 else None

    def _evaluate(self, value: ir.Value) -> Symbolic:
        node, stored = value.producer(), facts.stored_tensor(value)
        if stored is not None or node is None:
            return (stored is not None and stored.size == 1 and sums.folded(value)) or value
        is_plain = not node.domain and not any(a.is_ref() for a in node.attributes.values())
        if not self._is_fixed(value):
            return self._apply(node, value) if is_plain else None
        # Outside, only the arithmetic of lengths is followed.
        is_short = facts.shape_of(value) in ((), (1,)) or node.op_type == "Shape"
        if is_plain and is_short and facts.dtype_of(value) in (*WHOLE, ir.DataType.BOOL):
            term = None if node.op_type == "If" else self._apply(node, value)
            is_known = isinstance(term, tuple | Positive | IsZero)
            return term if is_known else sums.folded(value) or value
        return value

    def _apply(self, node: ir.Node, result: ir.Value) -> Symbolic:
        if node.op_type in ("Shape", "Size"):
            return self._measure(node)
        first, *others = [*map(self.term, node.inputs)] or [None]
        match node.op_type, first, *others:
            case "Identity", _:
                return first
            case "Not", Positive() | IsZero() as question:
                return Not(question)
            case "Concat", ir.Value() as listed, (Sum(),) as number:
                return Appended(listed, number)
            case "If", _:
                return self._choose(node, result, first)
            case "Reshape" | "Squeeze" | "Unsqueeze", (Sum(),), *_:
                return first
            case "Cast" | "CastLike", (Sum() as number,), *_:
                return _cast(number, facts.dtype_of(result))
            case "Cast" | "CastLike", Positive(), *_:
                return first if facts.dtype_of(result) == ir.DataType.BOOL else None
            case "Gather", _, _ if node.attributes.get_int("axis", 0) == 0:
                return self._gather(node, first, others[0])
            case _, (Sum() as one,), (Sum() as other,):
                return _arithmetic(node.op_type, one, other)
            case "Slice", _, (Sum() as start,), (Sum() as end,), *_ if sums.slices_first_axis(node):
                return self._slice(node, start, end)
            case "SequenceInsert", ir.Value() as sequence, _:
                return Appended(sequence, others[0])
            case "Div", Pooled(pooling=Kind.SUM, divisor=None) as pooled, Real(divisor):
                is_flat = node.inputs[1] and facts.rank_of(node.inputs[1]) in (0, 1)
                return dataclasses.replace(pooled, divisor=divisor) if is_flat else None
        return _on_window(node, first, others) if isinstance(first, Span) else None

    def _measure(self, node: ir.Node) -> Symbolic:
        tensor = node.inputs[0]
        if tensor and isinstance(picked := self._terms.get(tensor), Picked):
            return (Sum.of(picked),) if node.op_type == "Size" else None
        if tensor is None or (rank := facts.rank_of(tensor)) is None or not self._is_fixed(tensor):
            return None
        dims = tuple(sums.length(tensor, axis) for axis in range(rank))
        if node.op_type == "Size":
            return dims if rank == 1 else None
        return dims[node.attributes.get_int("start") : node.attributes.get_int("end")]

    def _is_fixed(self, value: ir.Value) -> bool:
        """Tell whether the value is the same in every turn, since it comes from outside."""
        return value.graph not in self._inside

    def _choose(self, node: ir.Node, result: ir.Value, condition: Symbolic) -> Symbolic:
        if isinstance(condition, Positive | IsZero):
            answer = self._answers.get(condition)
        elif isinstance(condition, Not):
            answer = {True: False, False: True, None: None}[self._answers.get(condition.question)]
        else:
            known = self.sum(node.inputs[0])
            answer = None if known is None or known.terms else bool(known.constant)
        if answer is None:
            return None
        branch = node.attributes["then_branch" if answer else "else_branch"].as_graph()
        return self.term(branch.outputs[result.index() or 0])

    def _gather(self, node: ir.Node, data: Symbolic, index: Symbolic) -> Symbolic:
        source = node.inputs[0]
        match data, index:
            case tuple() as elements, (Sum() as at,) if at.number in range(len(elements)):
                return (elements[at.constant],)
            case _, (Sum() as at,) if source and self._is_fixed(source):
                return _element(source, at)
            case _, Picked(start, end) as picked if source and self._is_fixed(source):
                return Span(source, start, end, picked=picked)
            case _, Span(ir.Value() as ids, start, end, False, None) if facts.rank_of(ids) == 1:
                if source and (self._is_fixed(source) or facts.stored_tensor(source) is not None):
                    return Span(Rows(source, ids, is_inside=not self._is_fixed(source)), start, end)
        return None

    def _slice(self, node: ir.Node, start: Sum, end: Sum) -> Symbolic:
        source = node.inputs[0]
        if source is None or not self._is_fixed(source):
            return None
        return _element(source, start) if end == start + 1 else Span(source, start, end)


def _cast(number: Sum, dtype: ir.DataType | None) -> Symbolic:
    offsets = (unknown.vector for unknown, _ in number.terms if isinstance(unknown, Element))
    if dtype == ir.DataType.INT32 and any(facts.dtype_of(each) != dtype for each in offsets):
        return None  # An offset may be any number, and would wrap.
    if dtype in WHOLE or (dtype == ir.DataType.BOOL and number.number in (0, 1)):
        return (number,)
    return Real(number) if dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE) else None


def _arithmetic(op_type: str, one: Sum, other: Sum) -> Symbolic:
    match op_type:
        case "Add":
            return (one + other,)
        case "Sub":
            return (one - other,)
        case "Mul" if not one.terms or not other.terms:
            return (one.times(other.constant) if one.terms else other.times(one.constant),)
        case "Equal":
            return IsZero(one - other)
        case "Greater":
            return Positive(one - other)
        case "Less":
            return Positive(other - one)
    return None


def _element(vector: ir.Value, at: Sum) -> Symbolic:
    shift = (at - TURN).number
    if shift is None or shift < 0 or facts.rank_of(vector) != 1:
        return None
    whole, skipped = sums.tail_of(vector)
    return (Sum.of(Element(whole, shift + skipped)),) if facts.dtype_of(whole) in WHOLE else None


def _on_window(node: ir.Node, window: Span, others: list[Symbolic]) -> Symbolic:
    is_vector = isinstance(window.of, ir.Value) and facts.rank_of(window.of) == 1
    if node.op_type in _POOLINGS and sums.axes_of(node) == [0] and not is_vector:
        keeps_axis = bool(node.attributes.get_int("keepdims", 1))
        return Pooled(window, _POOLINGS[node.op_type], keeps_axis)
    if node.op_type == "Unsqueeze" and is_vector and not window.is_column:
        is_column = sums.axes_of(node) in ([1], [-1])
        return dataclasses.replace(window, is_column=True) if is_column else None
    if node.op_type == "Mul" and isinstance(other := others[0], Span):
        rows, column = (other, window) if window.is_column else (window, other)
        match rows.of, column:
            case Rows(weights=None) as plain, Span(ir.Value() as weights, start, end, True, None):
                weighted = Span(dataclasses.replace(plain, weights=weights), start, end)
                return weighted if (start, end) == (rows.start, rows.end) else None
    return None
