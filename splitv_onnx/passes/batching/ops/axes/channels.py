"""Ops that treat channels apart, or in groups, take the lanes as further channels."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Self

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.passes.batching.cost.work import VECTOR, Load, Work
from splitv_onnx.passes.batching.lanes.layout import Pack
from splitv_onnx.passes.batching.lanes.own_axes import as_pack, with_lane_axis
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group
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
from splitv_onnx.passes.batching.program.shapes import product
from splitv_onnx.passes.batching.program.terms import Term
from splitv_onnx.passes.patterns.weights import sharing_of

_POOLS = ("AveragePool", "LpPool", "MaxPool")
_BLOCK = 8


def in_channels(p: Packer, values: Sequence[ir.Value]) -> Term:
    term = with_lane_axis(p, values, 1, may_share=False)
    batch, count, channels, *rest = term.shape
    return p.program.reshape(term, (batch, product([count, channels]), *rest))


def on_channels(
    p: Packer, group: Group, inputs: Sequence[Term | None], /, **attributes: Hashable
) -> Pack:
    """Apply the group's op to its first operands as channels, and to these further inputs."""
    (batch, channels, *rest), count = p.dims[group.first.value], len(group.steps)
    shape = (batch, product([count, channels]), *rest)
    data, op_type = in_channels(p, group.operand(0)), group.node.op_type
    term = p.program.op(op_type, [data, *filter(None, inputs)], shape, **attributes)
    return as_pack(p, p.program.reshape(term, (batch, count, channels, *rest)), 1)


@entry("InstanceNormalization", "GroupNormalization", *_POOLS)
@dataclasses.dataclass(frozen=True, eq=False)
class Channelwise(LaneOp):
    """The lanes' weights go end to end, and their groups add up."""

    op_type: str
    settings: Settings

    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        data, *weights = operands_of(node)
        if not isinstance((*view.dims[data], None, None)[1], int):
            raise Stop("whose channels are not of a fixed number")
        if any(facts.stored_tensor(value) is None or sharing_of(value) for value in weights):
            raise Stop("whose weights are computed, or shared and large")
        return cls(*parts_of(node), node.op_type, settings(node))

    def write(self, p: Packer, group: Group) -> Pack:
        attributes, count = dict(self.settings), len(group.steps)
        if name := {"Conv": "group", "GroupNormalization": "num_groups"}.get(self.op_type):
            attributes[name] = count * self.nodes[0].attributes.get_int(name, 1)
        weights = []
        for position in range(1, len(self.operands)):
            term = with_lane_axis(p, group.operand(position), 0, may_share=False)
            weights.append(p.program.reshape(term, (product(term.shape[:2]), *term.shape[2:])))
        return on_channels(p, group, weights, **attributes)

    def is_exact(self) -> bool:
        return self.op_type == "MaxPool"

    @classmethod
    def work(cls, load: Load) -> Work:
        planes, size = math.prod(load.output[:2]), math.prod(load.inputs[0])
        return {"node": 2, "normalized row": planes, "normalized element": size, **load.written()}


@entry("Conv")
class Conv(Channelwise):
    is_heavy = True

    @property
    def stacked_weights(self) -> ir.Value:
        return self.operands[1]

    @classmethod
    def work(cls, load: Load) -> Work:
        filters, channels, *window = load.inputs[1]
        depth, groups = channels * math.prod(window), load.inputs[0][1] // channels
        positions, own_filters = load.size // filters, filters // groups
        work = {"product node": 1.0, "weight": filters * depth, **load.written()}
        is_depthwise = channels == own_filters == 1
        if groups == 1 and len(window) == 2:
            filters = -(-filters // _BLOCK) * _BLOCK
        elif not is_depthwise and (len(window) != 2 or channels % _BLOCK or own_filters % _BLOCK):
            # With no kernel for blocks of channels, each window is first copied out.
            work["unfolded element"] = positions * groups * depth * (depth > channels)
        work["multiplication"] = positions * filters * depth
        return work | {"product row": load.size / VECTOR}
