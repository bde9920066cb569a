"""A Mul and the sum after it are a matrix product, where many of its rows meet the same vectors."""

import onnx_ir as ir

from splitv_onnx.graph.builder import INTEGER_CONSTANTS_OPSET
from splitv_onnx.graph.walking import is_op, is_unused
from splitv_onnx.passes.rewrite.context import ALWAYS, Context
from splitv_onnx.passes.rewrite.rule import Plan, Rule
from splitv_onnx.passes.rules.ranking.dots import shared, spellings


def _find(node: ir.Node, context: Context) -> Plan | None:
    if context.scope(node).in_function or context.opset(node) < INTEGER_CONSTANTS_OPSET:
        return None
    if is_unused(node.outputs[0]):
        return None
    if is_op(node, "Concat"):
        return spellings.one_by_one(node, context)
    if (found := spellings.summed_product(node)) is None:
        return None
    product, axis = found
    pairs = spellings.at_once(node, product, context) if axis == 2 else None
    return pairs or shared.plan(node, product, axis, context)


RULE = Rule(
    "dot-products", ("Concat", "ReduceSum"), _find, regroups=True, can_lose=True, variants=(ALWAYS,)
)
