"""A PRelu with one slope is a LeakyRelu, which onnxruntime vectorises, and fuses with a Gemm."""

import dataclasses
import math

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.walking import is_op, is_unused
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import Plan, Rule


def _find(node: ir.Node, _: Context) -> Plan | None:
    data, slope = node.inputs if is_op(node, "PRelu") else (None, None)
    stored = facts.stored_tensor(slope) if slope else None
    if data is None or stored is None or stored.size != 1 or stored.dtype != ir.DataType.FLOAT:
        return None
    number = float(stored.numpy().item())
    adds_no_axis = len(stored.shape) <= (facts.rank_of(data) or 0)
    is_plain = adds_no_axis and math.isfinite(number) and not is_unused(node.outputs[0])
    return _Leaky(node, number) if is_plain else None


@dataclasses.dataclass(frozen=True)
class _Leaky(Plan):
    node: ir.Node
    slope: float

    def apply(self, editor: Editor) -> None:
        b, node = editor.builder(self.node), self.node
        inherit(b.node("LeakyRelu", node.inputs[:1], node.outputs, alpha=self.slope), node)
        editor.replace([node], b)


RULE = Rule("slopes", ("PRelu",), _find, regroups=True)
