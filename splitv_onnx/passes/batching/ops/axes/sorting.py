"""Ops that go along one axis of a lane in order: for its extremes, or for a running sum."""

import dataclasses
import math
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.passes.batching.cost.work import VECTOR, Load, Work
from splitv_onnx.passes.batching.lanes.layout import Pack, shape_in, without
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Packed
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.registry import (
    LaneOp,
    Settings,
    Stop,
    entry,
    operands_of,
    parts_of,
    settings,
)
from splitv_onnx.passes.batching.program.shapes import core

_STRIDED = 1.5
"""How much longer an ArgMax takes where each element lies in another cache line."""


@entry("TopK")
@dataclasses.dataclass(frozen=True, eq=False)
class TopK(LaneOp):
    label: int
    count: int
    settings: Settings

    oldest_opset = 10

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        labels = view.labels(node.inputs[0], [node.attributes.get_int("axis", -1)])
        count = constant_integers(node.inputs[-1])
        if not labels or count is None or not all(map(view.is_plain, node.outputs)):
            raise Stop
        data, others = operands_of(node)[:1], settings(node, but="axis")
        return cls(tuple(node.outputs), (node,), data, labels[0], count.item(), others)

    def write(self, p: Packer, group: Group) -> list[Packed]:
        pack = p.with_last(group.operand(0), [self.label])
        shape = (*pack.term.shape[:-1], self.count)
        inputs = [pack.term, p.program.constant(np.array([self.count], np.int64))]
        types = [(shape, pack.term.dtype), (shape, ir.DataType.INT64)]
        terms = p.program.results("TopK", inputs, types, axis=len(shape) - 1, **dict(self.settings))
        if self.count > 1:
            return [Pack(term, pack.order) for term in terms]
        return [Pack(p.program.reshape(t, shape[:-1]), without(pack, [self.label])) for t in terms]

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        return {"node": 2, "sorted row": load.size, "sorted element": math.prod(load.inputs[0])}


@entry("ArgMax", "ArgMin")
@dataclasses.dataclass(frozen=True, eq=False)
class ArgExtreme(LaneOp):
    op_type: str
    label: int
    takes_last: bool

    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        if not (labels := view.labels(node.inputs[0], [node.attributes.get_int("axis", 0)])):
            raise Stop("on an axis of one element")
        takes_last = bool(node.attributes.get_int("select_last_index", 0))
        return cls(*parts_of(node), node.op_type, labels[0], takes_last)

    def write(self, p: Packer, group: Group) -> Pack:
        pack = p.pack(group.operand(0))
        order, axis = without(pack, [self.label]), pack.order.index(self.label)
        shape = shape_in(order, core(p.dims[self.value]), pack.count)
        own = {"axis": axis, "keepdims": 0} | ({"select_last_index": 1} if self.takes_last else {})
        return Pack(p.program.op(self.op_type, [pack.term], shape, ir.DataType.INT64, **own), order)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        work = _in_turn(load) | {"reduced row": load.size}
        if math.prod(load.inputs[0][load.attributes.get("axis", -1) :][1:]) > VECTOR:
            work["lone element"] *= _STRIDED
        return work


@entry("CumSum")
@dataclasses.dataclass(frozen=True, eq=False)
class CumSum(LaneOp):
    label: int
    settings: Settings

    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        axis = constant_integers(node.inputs[-1])
        if axis is None or not (labels := view.labels(node.inputs[0], [axis.item()])):
            raise Stop("on a computed axis, or one of one element")
        return cls(*parts_of(node, 1), labels[0], settings(node))

    def write(self, p: Packer, group: Group) -> Pack:
        term, order = p.pack(group.operand(0))
        axis = p.program.constant(np.array(order.index(self.label), np.int64))
        return Pack(p.program.op("CumSum", [term, axis], term.shape, **dict(self.settings)), order)

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        return _in_turn(load)


def _in_turn(load: Load) -> Work:
    return {"node": 2, "lone element": math.prod(load.inputs[0]), **load.written()}
