"""Ops that pick from a value of the lane itself, and not from a table."""

import dataclasses
import math
from collections.abc import Hashable
from typing import Self

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.layout import (
    Pack,
)
from splitv_onnx.passes.batching.lanes.own_axes import (
    as_pack,
    position_for,
    with_lane_axis,
)
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Step
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.registry import (
    LaneOp,
    Stop,
    entry,
    operands_of,
    parts_of,
)
from splitv_onnx.passes.patterns.weights import sharing_of
from splitv_onnx.targets.emitting import Target

_BATCH_DIMS_OPSET = 12


@dataclasses.dataclass(frozen=True, eq=False)
class ConstantPicks(Step):
    """A Gather of the same places in each lane."""

    axis: int
    places: Hashable

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        data, ids = operands_of(node)
        places, axis = (
            facts.constant_of(ids),
            facts.front_axis(data, node.attributes.get_int("axis", 0)),
        )
        if places is None or view.may_refuse(node) or view.context.target is Target.PORTABLE:
            raise Stop("whose table is not a constant")
        return cls(*parts_of(node, 1), axis, (places.shape, *places.ravel().tolist()))

    def write(self, p: Packer, group: Group) -> Pack:
        position, ids = position_for(p, group.operand(0)), operands_of(self.nodes[0])[1]
        data = with_lane_axis(p, group.operand(0), position)
        axis = self.axis + (position <= self.axis)
        shape = (*data.shape[:axis], *p.dims[ids], *data.shape[axis + 1 :])
        term = p.program.op("Gather", [data, p.given(ids)], shape, axis=axis)
        return as_pack(p, term, position + (len(p.dims[ids]) - 1) * (position > axis))

    def is_exact(self) -> bool:
        return True


@entry("GatherElements")
@dataclasses.dataclass(frozen=True, eq=False)
class GatherElements(LaneOp):
    axis: int

    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        _refuse_shared(node)
        axis = facts.front_axis(node.outputs[0], node.attributes.get_int("axis", 0))
        return cls(*parts_of(node), axis)

    def write(self, p: Packer, group: Group) -> Pack:
        position = position_for(p, group.operand(0))
        data, ids = (
            with_lane_axis(p, group.operand(at), position, may_share=False) for at in (0, 1)
        )
        axis = self.axis + (position <= self.axis)
        return as_pack(
            p, p.program.op("GatherElements", [data, ids], ids.shape, axis=axis), position
        )

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        rows = math.prod(load.output[:-1])
        return {"slice node": 2, "moved run": rows, "lone element": load.size, **load.written()}


@entry("GatherND")
@dataclasses.dataclass(frozen=True, eq=False)
class GatherND(LaneOp):
    """The lanes are one more of its batch axes."""

    batch_dims: int

    oldest_opset = _BATCH_DIMS_OPSET
    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        _refuse_shared(node)
        return cls(*parts_of(node), node.attributes.get_int("batch_dims", 0))

    def write(self, p: Packer, group: Group) -> Pack:
        inputs = [with_lane_axis(p, group.operand(at), 0, may_share=False) for at in (0, 1)]
        shape = (len(group.steps), *p.dims[self.value])
        return as_pack(
            p, p.program.op("GatherND", inputs, shape, batch_dims=self.batch_dims + 1), 0
        )

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        rows = math.prod(load.inputs[1][:-1])
        return {"slice node": 2, "gathered row": 2 * rows, **load.written()}


def _refuse_shared(node: ir.Node) -> None:
    if any(map(sharing_of, operands_of(node))):
        raise Stop("whose constant is shared, and would be stored again for each branch")
