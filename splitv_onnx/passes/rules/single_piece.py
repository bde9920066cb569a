"""A split into one piece is its input.

a = split(x, [-1])  =>  x
"""

import onnx_ir as ir

from splitv_onnx.passes.rules.base import Context, Decline


def apply(node: ir.Node, context: Context) -> bool:
    split = context.split(node)
    if split is None or len(split.outputs) != 1:
        return False
    if isinstance(split.sizes, ir.Value):
        raise Decline("it checks a size that is given at run time")
    context.editor.forward({split.outputs[0]: split.data}, node)
    context.editor.prune([node])
    return True
