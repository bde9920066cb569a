"""Two nodes that do the same to the same inputs are one.

a = Gather(W, i); b = Gather(W, i)  =>  a = Gather(W, i); b is a
"""

from collections.abc import Hashable

import onnx_ir as ir

from splitv_onnx.graph.editing import can_succeed
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, is_unused
from splitv_onnx.passes.patterns.weights import identity_of
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import EVERY_OP, Forward, Plan, Rule

_LARGEST_ATTRIBUTE = 64


def _find(node: ir.Node, context: Context) -> Plan | None:
    key = _key(node, context)
    if key is None or is_unused(output := node.outputs[0]):
        return None
    first = context.lasting.get(key)
    if first is None or first is node or not context.is_live(first) or _key(first, context) != key:
        context.lasting[key] = node
        return None
    heir = first.outputs[0]
    return Forward(node, {output: heir}) if can_succeed(output, heir) else None


def _key(node: ir.Node, context: Context) -> Hashable:
    # Each reader of a quantized tensor has its own pair, which runtimes fuse into it.
    stays = ("Constant", "DequantizeLinear", "Dropout", "Identity", "QuantizeLinear", "Split")
    if node.domain or len(node.outputs) != 1 or is_op(node, *stays) or has_trait(node, Trait.DRAWS):
        return None
    if node.op_identifier() in context.model.functions:
        return None
    settings = []
    for name, attribute in sorted(node.attributes.items()):
        value = attribute.value
        if isinstance(value, ir.TensorProtocol) and value.size <= _LARGEST_ATTRIBUTE:
            value = None if value.dtype.is_string() else (value.dtype, value.shape, value.tobytes())
        elif attribute.type.name.removesuffix("S") not in ("FLOAT", "INT", "STRING"):
            value = None
        if value is None:
            return None
        settings.append((name, repr(value)))
    return node.graph, node.op_type, *settings, *map(identity_of, node.inputs)


RULE = Rule("duplicates", EVERY_OP, _find)
