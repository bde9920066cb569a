"""An empty piece need not be cut.

a, e, b = split(x, [2, 0, 3]); Concat(y, e)  =>  a, b = split(x, [2, 3]); Concat(y)
"""

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.internals import set_inputs
from splitv_onnx.graph.walking import is_op, is_unused
from splitv_onnx.passes.rules.base import Context, Decline, axis_of, concat_axis


def apply(node: ir.Node, context: Context) -> bool:
    split = context.split(node)
    if split is None or not isinstance(split.sizes, tuple):
        return False
    empty = {
        piece: None for piece, size in zip(split.outputs, split.sizes, strict=True) if not size
    }
    if not 0 < len(empty) < len(split.outputs):
        return False
    changed = False
    for reader in {reader: None for piece in empty for reader in piece.consumers()}:
        others = [value for value in reader.inputs if value not in empty]
        if others and is_op(reader, "Concat") and concat_axis(reader) == axis_of(split):
            set_inputs(reader, others)
            changed = True
    b = context.editor.builder(node)
    constants = {}
    for piece in empty:
        dtype, shape = facts.dtype_of(piece), facts.shape_of(piece)
        numbers = [dim for dim in shape or () if isinstance(dim, int)]
        if not is_unused(piece) and dtype and not dtype.is_string() and tuple(numbers) == shape:
            constants[piece] = b.constant(np.empty(numbers, dtype.numpy()), "empty")
    gone = {piece for piece in empty if piece in constants or is_unused(piece)}
    if not gone:
        if changed:
            return True
        raise Decline("an empty piece of dynamic shape is still read")
    context.editor.insert(b, node)
    context.editor.forward(constants, node)
    kept = [(s, p) for s, p in zip(split.sizes, split.outputs, strict=True) if p not in gone]
    context.recut(split, [size for size, _ in kept], [piece for _, piece in kept])
    return True
