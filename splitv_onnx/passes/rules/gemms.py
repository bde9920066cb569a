"""A narrow layer on a tensor of three or more axes is a Gemm on its rows.

Tanh(x @ W + b) of [n, 4, 32]  =>  Reshape(Tanh(Gemm(Reshape(x, [-1, 32]), W, b)))

Adding a short bias row by row costs as much as the product. onnxruntime does this itself only for
static shapes. Between two such layers, the Reshapes then cancel.
"""

import dataclasses

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import INTEGER_CONSTANTS_OPSET
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.rules.activations import Activation, activations_after, replay_all
from splitv_onnx.passes.rules.base import Plan, Rule
from splitv_onnx.passes.rules.context import Context
from splitv_onnx.targets.emitting import Target

NAME = "gemms"
_WIDEST = 160
"""Beyond it the bias costs little, and onnxruntime's transformer fusions look for the MatMul."""


def bias_after(node: ir.Node, context: Context) -> ir.Node | None:
    """Give the Add that a MatMul would be merged with, if the rule applies to it."""
    if not is_op(node, "MatMul") or NAME not in context.rule_names:
        return None
    if context.target is Target.PORTABLE or context.opset(node) < INTEGER_CONSTANTS_OPSET:
        return None
    output, add = node.outputs[0], sole_reader(node.outputs[0])
    if add is None or not is_op(add, "Add"):
        return None
    others = (node.inputs[1], add.inputs[add.inputs[0] is output])
    weights, bias = (facts.stored_tensor(value) if value else None for value in others)
    *rows, width = facts.shape_of(output) or (None,)
    if weights is None or bias is None or weights.dtype != ir.DataType.FLOAT or not weights.size:
        return None
    is_layer = len(weights.shape) == 2 and bias.shape.numpy() == (width,) and bias.size <= _WIDEST
    has_one_free_length = sum(not isinstance(dim, int) for dim in rows) == 1 and 0 not in rows
    return add if is_layer and len(rows) > 1 and has_one_free_length else None


def _find(node: ir.Node, context: Context) -> Plan | None:
    add = bias_after(node, context)
    if add is None:
        return None
    chain = activations_after(add.outputs[0], context.opset(node))
    # Its scalars must not have more axes than the rows do.
    operands = (v for step in chain for each in step.nodes for v in each.inputs if v)
    is_flat = all(len(t.shape) <= 2 for t in map(facts.stored_tensor, operands) if t is not None)
    return _ToGemm(node, add, chain if is_flat else [])


@dataclasses.dataclass(frozen=True)
class _ToGemm(Plan):
    product: ir.Node
    add: ir.Node
    activations: list[Activation]

    def apply(self, editor: Editor) -> None:
        data, weights = self.product.inputs
        bias = self.add.inputs[self.add.inputs[0] is self.product.outputs[0]]
        last = self.activations[-1].nodes[-1] if self.activations else self.add
        shape = [
            dim if isinstance(dim, int) else -1 for dim in facts.shape_of(last.outputs[0]) or ()
        ]
        depth = facts.dim_of(weights, 0) if weights else None
        assert isinstance(depth, int)
        b = editor.builder(last)
        rows = b.op("Gemm", b.op("Reshape", data, b.integers([-1, depth])), weights, bias)
        inherit(b.nodes[-1], self.product)
        result = b.value("activated") if self.activations else rows
        replay_all(b, self.activations, rows, result)
        b.node("Reshape", [result, b.integers(shape)], last.outputs)
        editor.replace([last], b)


RULE = Rule(NAME, ("MatMul",), _find, regroups=True, can_lose=True)
