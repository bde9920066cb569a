"""Ops that scale the elements along some axes of a lane by what those hold together."""

import dataclasses
import math
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.layout import Pack
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.elementwise import broadcast
from splitv_onnx.passes.batching.ops.registry import (
    FLOATS,
    LaneOp,
    Settings,
    Stop,
    entry,
    operands_of,
    parts_of,
    settings,
)
from splitv_onnx.passes.batching.program.shapes import static_size

_SOFTMAX_ON_ONE_AXIS = 13


def _rows_of(kind: str, load: Load) -> Work:
    rows = math.prod(load.output[:-1])
    return {"node": 2, f"{kind} row": rows, f"{kind} element": load.size, **load.written()}


@entry("Softmax", "LogSoftmax")
@dataclasses.dataclass(frozen=True, eq=False)
class Softmax(LaneOp):
    op_type: str
    labels: tuple[int, ...]

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        is_one_axis, rank = view.opset >= _SOFTMAX_ON_ONE_AXIS, len(view.dims[node.outputs[0]])
        axis = node.attributes.get_int("axis", -1 if is_one_axis else 1) % max(rank, 1)
        if not (
            labels := view.labels(node.inputs[0], [axis] if is_one_axis else range(axis, rank))
        ):
            raise Stop
        return cls(*parts_of(node), node.op_type, labels)

    def write(self, p: Packer, group: Group) -> Pack:
        term, order = p.with_last(group.operand(0), self.labels)
        axis = len(order) - len(self.labels)
        return Pack(p.program.op(self.op_type, [term], term.shape, axis=axis), order)

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        return _rows_of("softmax", load)


@entry("LayerNormalization")
@dataclasses.dataclass(frozen=True, eq=False)
class LayerNormalization(LaneOp):
    """It normalizes from an axis on, and then scales, and perhaps shifts."""

    labels: tuple[int, ...]
    settings: Settings

    types = FLOATS

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        shape = view.dims[node.outputs[0]]
        axis = node.attributes.get_int("axis", -1) % max(len(shape), 1)
        labels = view.labels(node.inputs[0], range(axis, len(shape)))
        weights = (view.dims[value] for value in operands_of(node)[1:])
        if not labels or None in map(static_size, (shape[axis:], *weights)):
            raise Stop
        return cls(*parts_of(node), labels, settings(node, but="axis"))

    def write(self, p: Packer, group: Group) -> Pack:
        term, order = p.with_last(group.operand(0), self.labels)
        axis, result = len(order) - len(self.labels), p.dims[self.value]
        normalized = tuple(dim for dim in term.shape[axis:] if isinstance(dim, int))
        others = [
            p.aligned(group.operand(at), result, order) for at in range(1, len(self.operands))
        ]
        # Only some runtimes broadcast the scale and the bias, so each lane's own follow as ops.
        is_shared = all(other.shape == (1,) * axis + normalized for other in others)
        ones = p.program.constant(np.ones(normalized, term.dtype.numpy()))
        inputs = [p.program.reshape(other, normalized) for other in others] if is_shared else [ones]
        op = group.node.op_type
        term = p.program.op(op, [term, *inputs], term.shape, axis=axis, **dict(self.settings))
        for op, other in zip(("Mul", "Add"), [] if is_shared else others, strict=False):
            term = broadcast(p, op, [term, other], term.shape, order)
        return Pack(term, order)

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        return _rows_of("normalized", load)
