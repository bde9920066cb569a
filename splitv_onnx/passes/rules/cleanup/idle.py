"""A node that gives back its input goes, as does a broadcast that the next op would do anyway.

Identity(x), Cast(x) to its own type, Reshape(x) to its own shape  =>  x
ConstantOfShape(Shape(x)) + x                                      =>  0 + x
"""

import dataclasses

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.graph.walking import is_op, producer_of
from splitv_onnx.passes.patterns.activations import broadcasts
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import (
    bypass,
    loses_no_check,
)
from splitv_onnx.passes.rewrite.rule import Plan, Rule

_KEEP_ORDER = ops_with(Trait.RESHAPES) | {"Expand"}


def _find(node: ir.Node, context: Context) -> Plan | None:
    data = node.inputs[0] if node.inputs and not node.domain else None
    if data is None:
        return None
    if node.op_type in ops_with(Trait.BINARY):
        return _without_broadcast(node, context) if broadcasts(node, context.opset(node)) else None
    return bypass(node, context) if _is_idle(node, data) else None


def _is_idle(node: ir.Node, data: ir.Value) -> bool:
    if node.op_type in ("Cast", "CastLike"):
        dtype = facts.dtype_of(data)
        # Between float8 types of one kind, a Cast still saturates.
        return (
            dtype is not None and dtype == facts.dtype_of(node.outputs[0]) and not _is_tiny(dtype)
        )
    if node.op_type == "Transpose":
        perm = node.attributes.get("perm")
        return perm is not None and not perm.is_ref() and list(perm.value) == sorted(perm.value)
    return node.op_type == "Identity" or facts.same_shape(data, node.outputs[0])


def _is_tiny(dtype: ir.DataType) -> bool:
    return dtype.is_floating_point() and dtype.bitwidth <= 8


def _without_broadcast(node: ir.Node, context: Context) -> Plan | None:
    for position, value in enumerate(node.inputs if len(node.inputs) == 2 else ()):
        earlier, other = producer_of(value), node.inputs[1 - position]
        if earlier is None or other is None or not is_op(earlier, "ConstantOfShape", "Expand"):
            continue
        number = earlier.attributes.get("value")
        fill = number.as_tensor() if number and not number.is_ref() else None
        operand = earlier.inputs[0] if earlier.op_type == "Expand" else fill
        if operand is None or not facts.same_shape(other, node.outputs[0]):
            continue
        if loses_no_check(
            context, [node], [other, operand if isinstance(operand, ir.Value) else None]
        ):
            return _Narrow(node, position, operand)
    return None


@dataclasses.dataclass(frozen=True)
class _Narrow(Plan):
    node: ir.Node
    position: int
    operand: ir.Value | ir.TensorProtocol
    """What was broadcast."""

    def apply(self, editor: Editor) -> None:
        b, inputs, operand = editor.builder(self.node), list(self.node.inputs), self.operand
        if not isinstance(operand, ir.Value):
            operand = b.constant(operand.numpy().reshape(()))
        wide, inputs[self.position] = inputs[self.position], operand
        editor.insert(b, self.node)
        editor.set_inputs(self.node, inputs)
        editor.release([wide])


RULE = Rule("idle", {"Cast", "CastLike", "Transpose", *_KEEP_ORDER, *ops_with(Trait.BINARY)}, _find)
