"""A narrow layer on a tensor of three or more axes is a Gemm on its rows.

Tanh(x @ W + b) of [n, 4, 32]  =>  Reshape(Tanh(Gemm(Reshape(x, [-1, 32]), W, b)))

Adding a short bias row by row costs as much as the product. onnxruntime does this itself only for
static shapes. Between two such layers, the Reshapes then cancel.
"""

import dataclasses

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.passes.patterns.activations import Activation, activations_after, replay_all
from splitv_onnx.passes.patterns.linear import TO_GEMM, bias_after
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import Plan, Rule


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


RULE = Rule(TO_GEMM, ("MatMul",), _find, regroups=True, can_lose=True)
