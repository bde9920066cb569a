"""Two equal splits of one tensor are one.

a, b = split(x, s); c, d = split(x, s)  =>  a, b = split(x, s); c is a; d is b
"""

import onnx_ir as ir

from splitv_onnx.passes.rules.base import Context


def apply(node: ir.Node, context: Context) -> bool:
    split = context.split(node)
    if split is None:
        return False
    key = (node.graph, split.data, split.axis, split.sizes, len(split.outputs))
    first = context.seen.setdefault(key, node)
    if first is node or not context.editor.is_live(first):
        return False
    context.editor.forward(dict(zip(split.outputs, first.outputs, strict=True)), node)
    context.editor.prune([node])
    return True
