"""Many dot products are one matrix product, where their rows meet the same vectors."""

import onnx_ir as ir

from splitv_onnx.graph.builder import INTEGER_CONSTANTS_OPSET
from splitv_onnx.graph.walking import is_op, is_unused
from splitv_onnx.passes.rewrite.context import ALWAYS, Context
from splitv_onnx.passes.rewrite.rule import Plan, Rule
from splitv_onnx.passes.rules.ranking.dots import shared, spellings, whole
from splitv_onnx.passes.rules.ranking.dots.reading import read_dots


def _find(node: ir.Node, context: Context) -> Plan | None:
    if context.scope(node).in_function or context.opset(node) < INTEGER_CONSTANTS_OPSET:
        return None
    if is_unused(node.outputs[0]):
        return None
    if is_op(node, "Concat"):
        return spellings.one_by_one(node, context)
    if is_op(node, "Gather"):
        return spellings.triangle(node, context)
    if is_op(node, "MatMul"):
        return whole.by_column(node, context)
    if (dots := read_dots(node)) is None:
        return whole.stacked_layers(node) if is_op(node, "Einsum") else None
    return spellings.at_once(dots, context) or whole.every_pair(dots) or shared.plan(dots, context)


RULE = Rule(
    "dot-products",
    ("Concat", "Einsum", "Gather", "MatMul", "ReduceSum"),
    _find,
    regroups=True,
    can_lose=True,
    variants=(ALWAYS,),
)
