"""A split of a constant is done once, now.

a, b = split(W, [2, 3])  =>  the constants W[:2] and W[2:]
"""

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_unused
from splitv_onnx.passes.patterns.cutting import listed_sizes
from splitv_onnx.passes.patterns.weights import ToConstants, own_weights
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import SPLITS, Decline, Plan, Rule


def _find(node: ir.Node, context: Context) -> Plan | None:
    split = context.split(node)
    if split is None or (
        facts.stored_tensor(split.data) is None and not split.data.is_initializer()
    ):
        return None
    sizes = listed_sizes(split)
    array = own_weights(split.data)
    if array.dtype.kind in "OSU":
        raise Decline("the constant is text")
    try:
        arrays = spec.SplitSpec(sizes, split.axis, len(sizes))(array)
    except ValueError as error:
        raise Decline(str(error)) from error
    pieces = zip(split.outputs, arrays, strict=True)
    return ToConstants(node, {piece: part for piece, part in pieces if not is_unused(piece)})


RULE = Rule("constants", SPLITS, _find)
