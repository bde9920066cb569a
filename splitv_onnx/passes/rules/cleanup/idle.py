"""A node that gives back its input goes, as does a broadcast that the next op would do anyway.

Identity(x), Cast(x) to its own type, Reshape(x) to its own shape  =>  x
x + 0, x * 1, Slice(Expand(x)) to the shape of x                   =>  x
ConstantOfShape(Shape(x)) + x                                      =>  0 + x
"""

import dataclasses

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor, can_succeed
from splitv_onnx.graph.traits import Trait, has_trait, ops_with
from splitv_onnx.graph.walking import is_op, is_unused, producer_of
from splitv_onnx.passes.patterns.activations import broadcasts
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import (
    bypass,
    loses_no_check,
)
from splitv_onnx.passes.rewrite.rule import Forward, Plan, Rule
from splitv_onnx.splits.windows import window_of

_KEEP_ORDER = ops_with(Trait.RESHAPES) | {"Expand"}
_NEUTRALS = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_MOST_COMPARED, _MOST_FOLLOWED = 2**16, 64
_KEEPS_ZEROS = Trait.ELEMENTWISE | Trait.LOGICAL | Trait.UNEVEN | Trait.MOVES_DATA | Trait.REDUCES
_LOSES_ZEROS = ("ArgMax", "BatchNormalization", "LayerNormalization", "Shape", "Softmax")


def _find(node: ir.Node, context: Context) -> Plan | None:
    data = node.inputs[0] if node.inputs and not node.domain else None
    if data is None:
        return None
    if node.op_type in ops_with(Trait.BINARY):
        if not broadcasts(node, context.opset(node)):
            return None
        return _without_neutral(node, context) or _without_broadcast(node, context)
    if node.op_type == "Slice":
        return _without_repeats(node, data, context)
    return bypass(node, context) if _is_idle(node, data) else None


def _passed_on(node: ir.Node, value: ir.Value, context: Context) -> bool:
    output = node.outputs[0]
    if is_unused(output) or not facts.same_shape(value, output) or not can_succeed(output, value):
        return False
    return loses_no_check(context, [node], [value])


def _without_repeats(node: ir.Node, data: ir.Value, context: Context) -> Plan | None:
    expand = data.producer()
    source = expand.inputs[0] if expand and is_op(expand, "Expand") else None
    if source and window_of(node) and _passed_on(node, source, context):
        return Forward(node, {node.outputs[0]: source})
    return None


def _without_neutral(node: ir.Node, context: Context) -> Plan | None:
    neutral, orders = _NEUTRALS.get(node.op_type), [node.inputs]
    if neutral is None or len(node.inputs) != 2:
        return None
    for data, other in orders + [node.inputs[::-1]] * has_trait(node, Trait.COMMUTES):
        stored = facts.stored_tensor(other) if other else None
        array = facts.constant_of(other) if stored and stored.size <= _MOST_COMPARED else None
        if not data or array is None or (array != neutral).any():
            continue
        is_exact = bool(neutral) or array.dtype.kind in "iu"
        if (is_exact or not _may_show_sign(node.outputs[0])) and _passed_on(node, data, context):
            return (Forward if is_exact else _SignedZero)(node, {node.outputs[0]: data})
    return None


def _may_show_sign(value: ir.Value) -> bool:
    """Adding 0 turns a -0 into 0, which matters only where it is divided by, or spelled out."""
    waiting = [value]
    for _ in range(_MOST_FOLLOWED):
        if not waiting:
            return False
        for node, position in waiting.pop().uses():
            if is_op(node, "Reciprocal", "Pow") or (is_op(node, "Div") and position):
                return True
            is_number = facts.dtype_of(node.outputs[0]) != ir.DataType.STRING
            if is_number and (has_trait(node, _KEEPS_ZEROS) or "Split" in node.op_type):
                waiting += node.outputs
            elif not has_trait(node, Trait.SUMS) and not is_op(node, *_LOSES_ZEROS):
                return True
    return True


class _SignedZero(Forward):
    def is_exact(self) -> bool:
        return False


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


RULE = Rule(
    "idle", {"Cast", "CastLike", "Slice", "Transpose", *_KEEP_ORDER, *ops_with(Trait.BINARY)}, _find
)
