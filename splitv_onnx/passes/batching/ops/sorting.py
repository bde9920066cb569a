"""Ops that pick the largest or the smallest elements along an axis of a lane."""

import dataclasses
import math
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.layout import Pack, without
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Packed
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.registry import (
    LaneOp,
    Settings,
    Stop,
    entry,
    operands_of,
    settings,
)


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
