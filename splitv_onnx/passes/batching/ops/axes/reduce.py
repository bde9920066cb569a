"""Reductions and global pools, over axes within a lane."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.layout import Pack, shape_in, without
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.registry import LaneOp, Stop, entry, parts_of
from splitv_onnx.passes.batching.program.shapes import core, core_axes
from splitv_onnx.passes.batching.program.terms import Term

_FEWEST_LEADING_ROWS = 16
"""Up to so many, onnxruntime reduces a first axis element by element."""
_QUICK_ON_ANY_AXIS = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")
_GLOBAL_POOLS = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}


@entry(*ops_with(Trait.REDUCES), *_GLOBAL_POOLS)
@dataclasses.dataclass(frozen=True, eq=False)
class Reduce(LaneOp):
    op_type: str
    labels: tuple[int, ...]

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        if not (labels := reduced_labels(node, view)):
            raise Stop
        return cls(*parts_of(node, 1), _GLOBAL_POOLS.get(node.op_type, node.op_type), labels)

    def write(self, p: Packer, group: Group) -> Pack:
        pack = p.pack(group.operand(0))
        order, axes = without(pack, self.labels), tuple(sorted(map(pack.order.index, self.labels)))
        shape = shape_in(order, core(p.dims[self.value]), pack.count)
        return Pack(p.program.op(self.op_type, [pack.term], shape, axes=axes), order)

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        shape, last = load.inputs[0], max(load.attributes["axes"])
        size, inner = math.prod(shape), math.prod(shape[last + 1 :])
        if load.op == "ReduceLogSumExp":  # It takes each power alone.
            return {"reducing node": 1, "slow element": 2 * size}
        loops = size / (inner if inner > 1 else shape[last])
        is_short_first = size == inner * shape[last] and shape[last] <= _FEWEST_LEADING_ROWS
        if inner > 1 and (is_short_first or load.op not in _QUICK_ON_ANY_AXIS):
            return {"reducing node": 1, "lone element": size}
        return {"reducing node": 1, "reduced row": loops, "reduced element": size}

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        data = node.inputs[0]
        if data is None or not view.is_plain(data) or not view.dims[data]:
            return None
        axes = tuple(core_axes(view.dims[data])[label] for label in reduced_labels(node, view))
        return cls.term_of(node, view, [data], axes=axes or (0,))


def reduced_labels(node: ir.Node, view: View) -> tuple[int, ...]:
    data = node.inputs[0]
    rank = (data and facts.rank_of(data)) or 0
    axes: Sequence[int] | None = node.attributes.get_ints("axes")
    if node.op_type in _GLOBAL_POOLS:
        return view.labels(data, range(2, rank))
    if node.inputs[1:] and node.inputs[1] is not None:
        if (listed := constant_integers(node.inputs[1])) is None:
            return ()
        axes = listed.ravel().tolist()
    if not axes and not node.attributes.get_int("noop_with_empty_axes", 0):
        axes = range(rank)
    return view.labels(data, axes or ())
