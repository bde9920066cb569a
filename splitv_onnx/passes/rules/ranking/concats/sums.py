"""A sum over fields, of which some repeat, as in a factorization machine.

ReduceSum(Concat(Expand(user), item) ** 2)  =>  ReduceSum(item ** 2) + ReduceSum(user ** 2)
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, guards
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.rewrite.rule import Plan
from splitv_onnx.passes.rules.ranking import costs
from splitv_onnx.passes.rules.ranking.concats import pieces
from splitv_onnx.passes.rules.ranking.concats.groups import Group, equal_rows, grouped
from splitv_onnx.passes.rules.ranking.concats.pieces import Join, Source
from splitv_onnx.passes.rules.ranking.repeats.axes import listed
from splitv_onnx.passes.rules.ranking.repeats.cores import Cores
from splitv_onnx.passes.rules.ranking.repeats.tracking import Tracker

SUMS = ("ReduceL1", "ReduceSum", "ReduceSumSquare")
_LONGEST_CHAIN = 4


def chain_to(node: ir.Node) -> list[ir.Node] | None:
    """Give a Concat on a summed axis, the elementwise nodes after it, and the sum."""
    chain, value = [node], node.inputs[0]
    while value and (step := value.producer()) and len(chain) <= _LONGEST_CHAIN:
        chain.insert(0, step)
        if any(attribute.is_ref() for each in chain for attribute in each.attributes.values()):
            return None
        if is_op(step, "Concat"):
            axes, axis = _axes(node), facts.front_axis(value, step.attributes.get_int("axis", 1))
            return chain if axis in axes and 0 not in axes else None
        varying = {each for each in step.inputs if each and not _is_scalar(each)}
        if not has_trait(step, Trait.ELEMENTWISE) or len(varying) != 1:
            return None
        value = varying.pop()
    return None


def _is_scalar(value: ir.Value) -> bool:
    return facts.stored_tensor(value) is not None and facts.shape_of(value) in ((), (1,))


def _axes(node: ir.Node) -> list[int]:
    axes = listed(node, "axes", 1) or []
    return [facts.front_axis(node.inputs[0] or node.outputs[0], axis) for axis in axes]


def plan(chain: Sequence[ir.Node], tracker: Tracker, cores: Cores) -> "SplitSum | None":
    concat, context = chain[0], tracker.context
    rank = min(_axes(chain[-1]))
    shape = pieces.last_axes(concat.outputs[0], rank) if rank > 0 else None
    if shape is None:
        return None
    join = pieces.read_join(Source(concat, rank, ()), np.arange(np.prod(shape)), tracker, depth=0)
    groups = grouped(join.pieces()) if join else []
    is_plain = not any(each.block for group in groups for each in group.repeats.values())
    if join is None or not groups[1:] or not is_plain or all(group.repeats for group in groups):
        return None
    groups.sort(key=lambda group: (not group.repeats, group.share(tracker)))
    conditions = equal_rows(concat, groups, range(rank), tracker)
    rows = costs.size(concat.outputs[0], context) / join.columns.size
    spared = sum(group.width * (1 - group.share(tracker)) for group in groups)
    # Each further group takes the chain's nodes and an Add, in place of a Concat and an Expand.
    saved = rows * (spared * costs.ELEMENT * len(chain) + costs.SPAN * len(groups[1:]))
    nodes = (len(chain) - 2) * len(groups[1:]) + len(conditions) * costs.NODES_A_CONDITION
    return SplitSum(chain, join, groups, conditions, cores, saved - nodes * costs.node(context))


@dataclasses.dataclass
class SplitSum(Plan):
    chain: Sequence[ir.Node]
    join: Join
    groups: Sequence[Group]
    conditions: Sequence[guards.Condition]
    cores: Cores
    saving: float

    def changes_something(self) -> bool:
        return True

    def apply(self, editor: Editor) -> None:
        last = self.chain[-1]
        b = editor.builder(last)
        first, *others = self.groups
        total = self._sum(b, first, self.conditions)
        for group in others:
            total = b.op("Add", self._sum(b, group, ()), total)
        b.rename_last(last.outputs[0])
        inherit(b.nodes[-1], last)
        editor.replace([last], b)

    def _sum(self, b: Builder, group: Group, conditions: Sequence[guards.Condition]) -> ir.Value:
        concat, *steps = self.chain
        old, axis = concat.outputs[0], concat.attributes.get_int("axis", 1)
        parts = [self.cores.operand(b, piece.value, group.repeats) for piece in group.pieces]
        value = b.op("Concat", *parts, axis=facts.front_axis(old, axis)) if parts[1:] else parts[0]
        value = guards.require(b, value, conditions, facts.rank_of(old))
        for step in steps:
            inputs = (value if each is old else each for each in step.inputs)
            old, value = step.outputs[0], b.op(step.op_type, *inputs, **step.attributes)
        return value
