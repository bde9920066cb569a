"""A matrix product in another spelling is a MatMul, which lanes and runtimes know.

Einsum("bij,bkj->bik", a, b)           =>  MatMul(a, Transpose(b))
Reshape(MatMul(Reshape(x, [-1, 8]), W))  =>  MatMul(x, W)
MatMul(column, one number a row)       =>  column * number
"""

import dataclasses
import itertools

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, is_unused, sole_reader
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import (
    loses_no_check,
)
from splitv_onnx.passes.rewrite.rule import Plan, Rule


@dataclasses.dataclass(frozen=True)
class _Product(Plan):
    node: ir.Node
    op_type: str
    left: ir.Value
    right: ir.Value
    flips_right: bool = False

    def apply(self, editor: Editor) -> None:
        b, right = editor.builder(self.node), self.right
        if self.flips_right:
            *batch, rows, columns = range(facts.rank_of(right) or 0)
            right = b.op("Transpose", right, perm=[*batch, columns, rows])
        inherit(b.node(self.op_type, [self.left, right], self.node.outputs), self.node)
        editor.replace([self.node], b)


def _find(node: ir.Node, context: Context) -> Plan | None:
    left, right = node.inputs if len(node.inputs) == 2 and not node.domain else (None, None)
    if not left or not right or is_unused(node.outputs[0]):
        return None
    if facts.dtype_of(left) != ir.DataType.FLOAT:
        return None
    if node.op_type == "Einsum":
        return _from_einsum(node, left, right)
    shapes = facts.shape_of(left) or (), facts.shape_of(right) or ()
    if min(map(len, shapes)) > 2 and (shapes[0][-1], *shapes[1][-2:]) == (1, 1, 1):
        return _Product(node, "Mul", left, right)
    return _without_reshapes(node, left, right, context)


def _from_einsum(node: ir.Node, left: ir.Value, right: ir.Value) -> Plan | None:
    equation = node.attributes["equation"].value if "equation" in node.attributes else None
    operands, arrow, result = str(equation).replace(" ", "").partition("->")
    first, _, second = operands.partition(",")
    if not (arrow and (first + second + result).isalpha() and min(len(first), len(second)) > 1):
        return None
    if (facts.rank_of(left), facts.rank_of(right)) != (len(first), len(second)):
        return None
    inner, outer = first[-1], result[-1:]
    if result[:-1] != first[:-1] or len({*first, outer}) != len(first) + 1:
        return None
    flips = second[-1] == inner
    if second[-2:] != (outer + inner if flips else inner + outer) or not first[:-2].endswith(
        second[:-2]
    ):
        return None
    # Einsum also broadcasts the axis that it sums over.
    is_proven = facts.same_dim(left, -1, right, -1 if flips else -2)
    if not is_proven or _may_broadcast_to_nothing(left, right):
        return None
    return _Product(node, "MatMul", left, right, flips)


def _may_broadcast_to_nothing(left: ir.Value, right: ir.Value) -> bool:
    """Before 1.32, onnxruntime's Einsum can broadcast a length of 1 to 0, and its MatMul cannot."""
    first, second = ((facts.shape_of(value) or ())[-3::-1] for value in (left, right))
    pairs = itertools.zip_longest(first, second, fillvalue=1)
    return any(dim != 1 for dim in second) and any(
        1 in pair and not all(isinstance(dim, int) for dim in pair) for pair in pairs
    )


def _without_reshapes(
    node: ir.Node, left: ir.Value, right: ir.Value, context: Context
) -> Plan | None:
    before, after = left.producer(), sole_reader(node.outputs[0])
    source = before.inputs[0] if before and has_trait(before, Trait.RESHAPES) else None
    if source is None or after is None or not is_op(after, "Reshape") or facts.rank_of(right) != 2:
        return None
    old, new = facts.shape_of(source), facts.shape_of(after.outputs[0])
    if not old or not new or len(old) != len(new) or not facts.same_dim(source, -1, left, -1):
        return None
    is_undone = all(map(symbols.same, (*old[:-1], facts.dim_of(right, 1)), new))
    is_safe = is_undone and loses_no_check(context, [after], [source, right], [node])
    return _Product(after, "MatMul", source, right) if is_safe else None


RULE = Rule("products", ("Einsum", "MatMul"), _find, regroups=True)
