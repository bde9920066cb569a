"""A split of a constant is done once, now.

a, b = split(W, [2, 3])  =>  the constants W[:2] and W[2:]
"""

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_unused
from splitv_onnx.passes.rules.base import Context, Decline, axis_of, listed_sizes
from splitv_onnx.passes.rules.weights import own_weights


def apply(node: ir.Node, context: Context) -> bool:
    split = context.split(node)
    if split is None or (
        facts.stored_tensor(split.data) is None and not split.data.is_initializer()
    ):
        return False
    sizes = listed_sizes(split)
    array = own_weights(split.data)
    if array.dtype.kind in "OSU":
        raise Decline("the constant is text")
    try:
        arrays = spec.SplitSpec(sizes, axis_of(split), len(sizes))(array)
    except ValueError as error:
        raise Decline(str(error)) from error
    b = context.editor.builder(node)
    constants = {
        piece: b.constant(part, "piece")
        for piece, part in zip(split.outputs, arrays, strict=True)
        if not is_unused(piece)
    }
    context.editor.insert(b, node)
    context.editor.forward(constants, node)
    context.editor.prune([node])
    return True
