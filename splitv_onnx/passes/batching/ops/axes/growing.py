"""Ops that make a lane's value larger: by padding it, repeating it, or filling it with a number."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.arguments import nodes_behind
from splitv_onnx.passes.batching.lanes.layout import (
    Pack,
)
from splitv_onnx.passes.batching.lanes.own_axes import (
    as_pack,
    inserted,
    position_for,
    with_lane_axis,
)
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Own, Style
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
from splitv_onnx.passes.batching.program.terms import Term
from splitv_onnx.passes.patterns.weights import Array, identity_of

_PADS_AS_INPUT = 11


@entry("Pad")
@dataclasses.dataclass(frozen=True, eq=False)
class Pad(LaneOp):
    before: tuple[int, ...]
    after: tuple[int, ...]
    filling: Hashable
    settings: Settings

    oldest_opset = _PADS_AS_INPUT
    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        data, pads, filling, axes = (*node.inputs, None, None)[:4]
        rank = len(view.dims[node.outputs[0]])
        amounts = constant_integers(pads)
        padded = constant_integers(axes) if axes else np.arange(rank)
        if amounts is None or padded is None or (filling and facts.constant_of(filling) is None):
            raise Stop("whose amounts or filling are computed")
        sides = np.zeros((2, rank), np.int64)
        sides[:, padded.astype(np.int64)] = amounts.reshape(2, -1)
        if not data or any(
            sides[:, a].any() and not isinstance(facts.dim_of(data, a), int) for a in range(rank)
        ):
            raise Stop("which pads a dynamic axis")
        before, after = map(tuple, sides.tolist())
        return cls(*parts_of(node, 1), before, after, identity_of(filling), settings(node))

    def write(self, p: Packer, group: Group) -> Pack:
        position = position_for(p, group.operand(0))
        data = with_lane_axis(p, group.operand(0), position)
        pads = [*inserted(self.before, position, 0), *inserted(self.after, position, 0)]
        inputs = [data, p.program.constant(np.array(pads, np.int64))]
        inputs += map(p.given, filter(None, self.nodes[0].inputs[2:3]))
        shape = inserted(p.dims[self.value], position, data.shape[position])
        return as_pack(p, p.program.op("Pad", inputs, shape, **dict(self.settings)), position)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        return _repeating(load)


@entry("Tile")
@dataclasses.dataclass(frozen=True, eq=False)
class Tile(LaneOp):
    repeats: tuple[int, ...]

    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        if (repeats := constant_integers(node.inputs[-1])) is None:
            raise Stop("whose repeats are computed")
        return cls(*parts_of(node, 1), tuple(repeats.ravel().tolist()))

    def write(self, p: Packer, group: Group) -> Pack:
        position = position_for(p, group.operand(0))
        data = with_lane_axis(p, group.operand(0), position)
        repeats = p.program.constant(np.array(inserted(self.repeats, position, 1), np.int64))
        shape = inserted(p.dims[self.value], position, data.shape[position])
        return as_pack(p, p.program.op("Tile", [data, repeats], shape), position)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        return _repeating(load)


Measure = tuple[ir.Value, int]
"""An axis of one of the graph's inputs."""


@entry("Expand", "ConstantOfShape")
@dataclasses.dataclass(frozen=True, eq=False)
class Expand(LaneOp):
    """A fill is a number that is expanded."""

    target: tuple[int | Measure, ...]
    dtype: ir.DataType | None
    filling: Own[Array | None]

    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        if view.may_refuse(node):
            raise Stop("which checks a dynamic length")
        *data, argument = operands_of(node)
        result = facts.shape_of(node.outputs[0]) or ()
        own = (1,) * len(result) + ((data and facts.shape_of(data[0])) or ())
        target: list[int | Measure] = []
        for dim, had in zip(result, own[len(own) - len(result) :], strict=True):
            length = 1 if symbols.same(dim, had) else dim if isinstance(dim, int) else None
            if (found := length or view.input_axes.get(symbols.identity(dim))) is None:
                raise Stop("whose shape is not that of an input")
            target.append(found)
        number = node.attributes.get_tensor("value", ir.tensor(np.zeros(1, np.float32)))
        parts = (node.outputs[0],), (node, *nodes_behind([argument], view)), tuple(data)
        dtype = facts.dtype_of(node.outputs[0])
        return cls(*parts, tuple(target), dtype, None if data else number.numpy())

    def named_nodes(self) -> Sequence[ir.Node]:
        return self.nodes[:1]

    def write(self, p: Packer, group: Group) -> Pack:
        result = p.dims[self.value]
        if self.operands:
            position = position_for(p, group.operand(0))
            data = with_lane_axis(p, group.operand(0), position)
            position += len(result) + 1 - len(data.shape)
            data = p.program.reshape(data, (1,) * (len(result) + 1 - len(data.shape)) + data.shape)
        else:
            position = min(len(result), p.style() is Style.ROWS)
            numbers = np.array([np.asarray(step.filling) for step in self.peers(group)])
            data = p.program.constant(numbers.reshape(inserted([1] * len(result), position, -1)))
        shape = inserted(result, position, data.shape[position])
        target = inserted(self.target, position, 1)
        measured = [p.given(each[0]) for each in target if not isinstance(each, int)]
        term = Term("Expand", (data, *measured), shape, data.dtype, {}, _Expanded(target))
        return as_pack(p, p.program.add(term), position)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        return _repeating(load)


@dataclasses.dataclass(frozen=True)
class _Expanded:
    target: tuple[int | Measure, ...]

    def __call__(self, b: Builder, data: ir.Value, *measured: ir.Value) -> ir.Value:
        numbers = [each for each in self.target if isinstance(each, int)]
        if not measured:
            return b.op("Expand", data, b.integers(numbers))
        lengths = [
            b.integers([each])
            if isinstance(each, int)
            else b.op("Gather", b.op("Shape", each[0]), b.integers([each[1]]))
            for each in self.target
        ]
        return b.op("Expand", data, b.op("Concat", *lengths, axis=0))


def _repeating(load: Load) -> Work:
    """Each copies runs as long as the last axes that it leaves alone, or as the very last one."""
    same = 1
    for old, new in zip(load.inputs[0][::-1], load.output[::-1], strict=False):
        same *= old
        if old != new:
            break
    return {"slice node": 2, "moved run": load.size / max(same, 1), **load.written()}
