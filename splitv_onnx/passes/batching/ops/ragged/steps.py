"""The ops that lanes of unequal widths can share: elementwise ones, and those along the last axis."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.traits import Trait, has_trait, ops_with
from splitv_onnx.passes.batching.lanes.layout import (
    Pack,
    in_order,
)
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Own, Packed, Step
from splitv_onnx.passes.batching.lanes.stretches import side_by_side
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.axes.reduce import reduced_labels
from splitv_onnx.passes.batching.ops.elementwise import gives_same_bits
from splitv_onnx.passes.batching.ops.indexing.gather import positions
from splitv_onnx.passes.batching.ops.ragged.columns import Columns
from splitv_onnx.passes.batching.ops.registry import (
    Settings,
    operands_of,
    settings,
)
from splitv_onnx.passes.batching.program.shapes import (
    Shape,
    core,
)
from splitv_onnx.passes.batching.program.terms import Program, Term
from splitv_onnx.targets.emitting import Target

_OLDEST_OPSET = 13
_FLOAT, _INT64, _BOOL = ir.DataType.FLOAT, ir.DataType.INT64, ir.DataType.BOOL
_ELEMENTWISE = ops_with(Trait.UNARY | Trait.BINARY | Trait.LOGICAL) | {"Cast"}


@dataclasses.dataclass(frozen=True, eq=False)
class Ragged(Step):
    op_type: str
    settings: Settings
    rows: Shape
    kinds: tuple[Hashable, ...]
    """For each operand: its type, and whether it is a constant, or else fills the width."""
    width: Own[int]

    is_ragged = True

    @classmethod
    def read(cls, value: ir.Value, view: View) -> Self | None:
        node = value.producer()
        if not node or not view.is_readable(node, *_ELEMENTWISE, *_ALONG, "GatherElements"):
            return None
        if view.opset < _OLDEST_OPSET or view.context.target is Target.PORTABLE:
            return None
        is_elementwise = node.op_type in _ELEMENTWISE
        operands = operands_of(node)[: 1 if node.op_type in _ALONG else None]
        shape = view.dims[value if is_elementwise else operands[0]]
        if not shape or not isinstance(width := shape[-1], int) or width < 2:
            return None
        kinds = tuple(_kind(operand, shape, view) for operand in operands)
        if None in kinds or all(facts.stored_tensor(each) is not None for each in operands):
            return None
        if not is_elementwise and not (
            kinds[0] == (_FLOAT, True) and _is_along_last_axis(node, view)
        ):
            return None
        own = settings(node) if is_elementwise else ()
        return cls((value,), (node,), operands, node.op_type, own, core(shape[:-1]), kinds, width)

    def write(self, p: Packer, group: Group) -> Packed:
        steps = self.peers(group)
        widths, values = [step.width for step in steps], [step.value for step in steps]
        if self.op_type in _ELEMENTWISE:
            c = Columns(p, self.rows, widths, self._wants_columns_in_front(p, group))
            inputs = [c.read(group.operand(at), widths) for at in range(len(self.operands))]
            return c.placed(self._elementwise(p.program, inputs), values, widths)
        c = Columns(p, self.rows, widths, is_in_front=True)
        term = c.read(group.operand(0), widths)
        if self.op_type == "GatherElements":
            ids = Pack(c.read(group.operand(1), c.ones), in_order(len(term.shape) - 1, 0))
            places = positions(p, ids, list(zip(c.starts, widths, strict=False)), c.starts[-1]).term
            term = p.program.op(self.op_type, [term, places], places.shape, axis=0)
        else:
            term = _ALONG[self.op_type](c, term)
        return c.placed(term, values, widths if "Softmax" in self.op_type else c.ones)

    def _wants_columns_in_front(self, p: Packer, group: Group) -> bool:
        for position, value in enumerate(self.operands):
            if facts.stored_tensor(value) is None:
                term = side_by_side(p, group.operand(position), self.rows)[0]
                if term.op == "Transpose" or p.dims[value][-1] == 1:
                    return True
        return False

    def _elementwise(self, program: Program, inputs: list[Term]) -> Term:
        first = inputs[0]
        if self.op_type == first.op == "Cast" and first.inputs[0].dtype == _BOOL:
            inputs = [first.inputs[0]]  # Every type holds a 0 and a 1.
        shape = next(term.shape for term in inputs if not term.is_constant)
        dtype = facts.dtype_of(self.value)
        return program.elementwise(self.op_type, inputs, dtype, shape, **dict(self.settings))

    def is_exact(self) -> bool:
        if self.op_type in _ELEMENTWISE:
            return gives_same_bits(self.nodes[0])
        return self.op_type == "GatherElements"


def _kind(operand: ir.Value, shape: Shape, view: View) -> Hashable:
    """Give None unless it is a constant for each column, or has all the rows."""
    own, dtype = view.dims[operand], facts.dtype_of(operand)
    if facts.stored_tensor(operand) is not None:
        return None if core(own[:-1]) else (dtype, None)
    return (dtype, own[-1] == shape[-1]) if own and own[:-1] == shape[:-1] else None


def _is_along_last_axis(node: ir.Node, view: View) -> bool:
    data, attributes = operands_of(node)[0], node.attributes
    if has_trait(node, Trait.REDUCES):
        return reduced_labels(node, view) == view.labels(data, [-1])
    if node.op_type == "GatherElements":
        ids = operands_of(node)[1]
        if view.dims[ids][-1] != 1 or facts.stored_tensor(ids) is not None:
            return False
    axis = attributes.get_int("axis", -1 if "Softmax" in node.op_type else 0)
    is_last = view.labels(data, [axis]) == view.labels(data, [-1])
    return is_last and not attributes.get_int("select_last_index", 0)


def _place_of(op: str, c: Columns, term: Term) -> Term:
    """A copy of the last column comes after it, and so is never the first extreme."""
    padded = c.padded(term)
    shape = (padded.shape[0], *padded.shape[2:])
    return c.program.op(op, [padded], shape, _INT64, axis=1, keepdims=0)


def _below_peak(c: Columns, term: Term) -> Term:
    return c.apply("Sub", term, c.spread(c.reduced("ReduceMax", term)))


def _softmax(c: Columns, term: Term) -> Term:
    powers = c.apply("Exp", _below_peak(c, term))
    return c.apply("Div", powers, c.spread(c.reduced("ReduceSum", powers)))


def _log_of_sum(c: Columns, exponents: Term) -> Term:
    return c.apply("Log", c.reduced("ReduceSum", c.apply("Exp", exponents)))


def _log_softmax(c: Columns, term: Term) -> Term:
    shifted = _below_peak(c, term)
    return c.apply("Sub", shifted, c.spread(_log_of_sum(c, shifted)))


def _log_sum_exp(c: Columns, term: Term) -> Term:
    """The Clip keeps the shift finite, so that an infinity stays one."""
    peak = c.apply("Clip", c.reduced("ReduceMax", term))
    return c.apply("Add", _log_of_sum(c, c.apply("Sub", term, c.spread(peak))), peak)


def _mean(c: Columns, term: Term) -> Term:
    return c.apply("Div", c.reduced("ReduceSum", term), c.constant(np.array(c.widths, np.float32)))


def _squares(c: Columns, term: Term) -> Term:
    return c.reduced("ReduceSum", c.apply("Mul", term, term))


_ALONG: dict[str, Callable[[Columns, Term], Term]] = {
    "ArgMax": functools.partial(_place_of, "ArgMax"),
    "ArgMin": functools.partial(_place_of, "ArgMin"),
    "LogSoftmax": _log_softmax,
    "ReduceL1": lambda c, term: c.reduced("ReduceSum", c.apply("Abs", term)),
    "ReduceL2": lambda c, term: c.reduced("ReduceL2", term),  # An older Sqrt makes NaN of infinity.
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": lambda c, term: c.reduced("ReduceMax", term),
    "ReduceMean": _mean,
    "ReduceMin": lambda c, term: c.reduced("ReduceMin", term),
    "ReduceSum": lambda c, term: c.reduced("ReduceSum", term),
    "ReduceSumSquare": _squares,
    "Softmax": _softmax,
}
