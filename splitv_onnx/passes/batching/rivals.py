"""Layers that `group-matmuls` would speed up more than batching them can."""

import onnx_ir as ir

from splitv_onnx.passes.batching.choosing import Chooser, Rival
from splitv_onnx.passes.batching.costs import Cost
from splitv_onnx.passes.batching.scheduling import Cut
from splitv_onnx.passes.batching.terms import CONSTANT, GIVEN, Term
from splitv_onnx.passes.batching.viewing import View
from splitv_onnx.passes.rules import group_matmuls

_HANDICAP = 1.15
"""Blocks spread a NaN, which lanes do not, so they must be clearly faster."""


def rivals_of(chooser: Chooser, view: View) -> list[Rival]:
    rivals = []
    may_group = group_matmuls.RULE.name in view.context.rule_names
    for node in chooser.nodes if may_group else ():
        plan = group_matmuls.RULE.match(node, view.context) if view.context.split(node) else None
        if isinstance(plan, group_matmuls.Grouping) and view.piece(node.outputs[0]):
            rivals.append(_rival(plan, chooser, view))
    return rivals


def _rival(plan: group_matmuls.Grouping, chooser: Chooser, view: View) -> Rival:
    fields = [field for group in plan.groups for field in group]
    nodes = [node for field in fields for node in field.nodes]
    rows, dtype = view.dims[plan.split.data][:-1], ir.DataType.FLOAT

    def tensor(width: int, op: str = GIVEN) -> Term:
        return Term(op, (), (*rows, width), dtype, {"value": plan.split.data})

    def cutting(sizes: list[int]) -> Cost:
        return view.costs.of(Cut(tensor(sum(sizes)), len(rows), sizes, []))

    layers = [field.linear.matrix.shape for field in fields]
    blocks = [group_matmuls.extent_of(group) for group in plan.groups]
    old, new = chooser.cost_of(nodes), view.costs.of_schedule(())
    for side in (0, 1):
        old = old + cutting([sizes[side] for sizes in layers])
        new = new + cutting([sizes[side] for sizes in blocks])
    for group, (depth, width) in zip(plan.groups, blocks, strict=True):
        weights, result = Term(CONSTANT, (), (depth, width), dtype, {}), tensor(width)
        after = [Term("epilogue", (result,), result.shape, dtype, {})] * len(group[0].nodes)
        product = Term("MatMul", (tensor(depth), weights), result.shape, dtype, {})
        new = new + view.costs.of_schedule([product, *after])
    return Rival(frozenset(nodes), (old - new * _HANDICAP).clip(0))
