"""Two equal splits of one tensor are one.

a, b = split(x, s); c, d = split(x, s)  =>  a, b = split(x, s); c is a; d is b
"""

import onnx_ir as ir

from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import SPLITS, Forward, Plan, Rule


def _find(node: ir.Node, context: Context) -> Plan | None:
    split = context.split(node)
    if split is None:
        return None
    key = (node.graph, split.data, split.axis, split.written_sizes, len(split.outputs))
    first = context.split(context.memo.get(key))
    if first is None or first.node is node or first.data is not split.data:
        context.memo[key] = node
        return None
    return Forward(node, dict(zip(split.outputs, first.outputs, strict=True)))


RULE = Rule("siblings", SPLITS, _find)
