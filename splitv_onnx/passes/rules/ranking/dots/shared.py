"""A weighted sum of vectors that all candidates share is one matrix product.

ReduceSum(weights[n, 20, 1] * history[1, 20, 8], 1)  =>  weights[n, 20] @ history[20, 8]
"""

import dataclasses
import math

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.passes.rewrite.context import ALWAYS, Context
from splitv_onnx.passes.rewrite.rule import Plan
from splitv_onnx.passes.rules.ranking import costs
from splitv_onnx.passes.rules.ranking.dots.reading import Dots


def plan(dots: Dots, context: Context) -> Plan | None:
    total, operands, axis = dots
    rank = facts.rank_of(operands[0]) or 0
    if axis < 1 or rank - axis > 2:
        return None
    for weights, shared in (operands, operands[::-1]):
        # Constants are left to `batch`, which writes its small layers so.
        if facts.stored_tensor(shared) is not None:
            continue
        own, other = facts.shape_of(weights) or (), facts.shape_of(shared) or ()
        if {*other[:axis], *own[axis + 1 :]} != {1}:
            continue
        rows = math.prod(costs.lengths(weights, context))
        spans = rows if axis < rank - 1 else rows / max(costs.lengths(weights, context)[axis], 1)
        products = rows * math.prod(costs.lengths(shared, context)[axis + 1 :])
        saving = spans * costs.SPAN + products * costs.ELEMENT
        pays = saving > 3 * costs.node(context) or context.variant == ALWAYS
        if pays and own[axis] != 1 and symbols.same(own[axis], other[axis]):
            return _Shared(total, weights, shared, axis, rank)
    return None


@dataclasses.dataclass(frozen=True)
class _Shared(Plan):
    total: ir.Node
    weights: ir.Value
    shared: ir.Value
    axis: int
    rank: int

    def apply(self, editor: Editor) -> None:
        b, axis = editor.builder(self.total), self.axis
        keeps = facts.rank_of(self.total.outputs[0]) == self.rank
        if axis == self.rank - 1:
            result = b.op("MatMul", self.weights, b.op("Reshape", self.shared, b.integers([-1, 1])))
            if not keeps:
                b.with_axes("Squeeze", result, [axis])
        else:
            matrix = b.with_axes("Squeeze", self.shared, range(axis))
            result = b.op("MatMul", b.with_axes("Squeeze", self.weights, [axis + 1]), matrix)
            if keeps:
                b.with_axes("Unsqueeze", result, [axis])
        b.rename_last(self.total.outputs[0])
        inherit(b.nodes[-1], self.total)
        editor.replace([self.total], b)
