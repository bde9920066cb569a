"""Dense layers: a matrix product by constant weights, with its bias."""

import dataclasses

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import INTEGER_CONSTANTS_OPSET, Builder
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.patterns.weights import Array, own_weights
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import Decline
from splitv_onnx.targets.emitting import Target

TO_GEMM = "gemms"
_WIDEST = 160
"""Beyond it the bias costs little, and onnxruntime's transformer fusions look for the MatMul."""


@dataclasses.dataclass
class Linear:
    """`input @ matrix + bias`, from a Gemm, or from a MatMul and the Add after it."""

    input: ir.Value
    matrix: Array
    bias: Array | None
    nodes: list[ir.Node]

    @property
    def output(self) -> ir.Value:
        return self.nodes[-1].outputs[0]


def read_linear(node: ir.Node) -> Linear:
    source, attributes = node.inputs[0], node.attributes
    if source is None or any(attribute.is_ref() for attribute in attributes.values()):
        raise Decline("the layer's attributes come from a function's caller")
    scales = attributes.get_float("alpha", 1.0), attributes.get_float("beta", 1.0)
    if attributes.get_int("transA", 0) or scales != (1.0, 1.0):
        raise Decline("the Gemm scales its terms or transposes its input")
    matrix = own_weights(node.inputs[1])
    if matrix.ndim != 2:
        raise Decline("the weights are not one matrix")
    linear = Linear(source, matrix.T if attributes.get_int("transB", 0) else matrix, None, [node])
    width = linear.matrix.shape[1]
    if node.inputs[2:] and node.inputs[2]:
        linear.bias = _as_bias(own_weights(node.inputs[2]), width, 2)
        if linear.bias is None:
            raise Decline("the bias differs from row to row")
    elif (add := sole_reader(linear.output)) and is_op(add, "Add"):
        other = facts.constant_of(add.inputs[add.inputs[0] is linear.output])
        linear.bias = _as_bias(other, width, facts.rank_of(linear.output) or 1)
        linear.nodes += [] if linear.bias is None else [add]
    return linear


def _as_bias(array: Array | None, width: int, rank: int) -> Array | None:
    if array is None or array.ndim > rank or array.size != (array.shape or (1,))[-1]:
        return None
    return np.broadcast_to(array.ravel(), width) if array.size in (1, width) else None


def write_linear(
    b: Builder, source: ir.Value, matrix: Array, bias: Array | None, output: ir.Value, gemm: bool
) -> None:
    weights = b.constant(matrix, "weights")
    if bias is None:
        b.node("MatMul", [source, weights], [output])
    elif gemm:
        b.node("Gemm", [source, weights, b.constant(bias, "bias")], [output])
    else:
        b.node("Add", [b.op("MatMul", source, weights), b.constant(bias, "bias")], [output])


def bias_after(node: ir.Node, context: Context) -> ir.Node | None:
    """Give the Add that a MatMul would be merged with, if the rule `gemms` applies to it."""
    if not is_op(node, "MatMul") or TO_GEMM not in context.rule_names:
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
    # The Reshape would cut an input of another width into more rows, where MatMul refuses it.
    is_layer &= bool(node.inputs[0] and facts.dim_of(node.inputs[0], -1) == weights.shape[0])
    has_one_free_length = sum(not isinstance(dim, int) for dim in rows) == 1 and 0 not in rows
    return add if is_layer and len(rows) > 1 and has_one_free_length else None
