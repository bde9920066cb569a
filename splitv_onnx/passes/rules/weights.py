"""Reading a layer's weights for a rewrite."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.internals import use_count
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.rules.base import Decline, Forward, Plan

Array = npt.NDArray[Any]

_LARGEST_COPY = 2**16
_LARGEST_COMPARED = 64


def is_too_large_to_copy(value: ir.Value) -> bool:
    stored = facts.stored_tensor(value)
    return stored is not None and not stored.dtype.is_string() and stored.nbytes > _LARGEST_COPY


def sharing_of(value: ir.Value) -> ir.Value | None:
    """Give the value if it is large weights that have other readers, and so must stay one tensor."""
    is_shared = use_count(value) + value.is_graph_output() > 1
    return value if is_shared and is_too_large_to_copy(value) else None


def identity_of(value: ir.Value | None) -> Hashable:
    """Give something that is equal for one value, and for small constants that are equal."""
    stored = facts.stored_tensor(value) if value else None
    is_small = (
        stored is not None and stored.size <= _LARGEST_COMPARED and not stored.dtype.is_string()
    )
    array = facts.constant_of(value) if is_small else None
    return value if array is None else (array.dtype, array.shape, array.tobytes())


def own_weights(value: ir.Value | None) -> Array:
    """Give a constant that a rule may replace. Decline if it is not one, or would be doubled."""
    if value is not None and value.is_initializer() and value.is_graph_input():
        raise Decline("the weights are an input that a caller may override")
    if value is not None and sharing_of(value):
        raise Decline("the weights are shared, and would be stored twice")
    array = facts.constant_of(value)
    if array is None:
        raise Decline("the weights are not a constant")
    return array


@dataclasses.dataclass(frozen=True)
class ToConstants(Plan):
    """Let constants stand for a node's outputs."""

    node: ir.Node
    arrays: Mapping[ir.Value, Array]

    def apply(self, editor: Editor) -> None:
        b = editor.builder(self.node)
        constants = {value: b.constant(array) for value, array in self.arrays.items()}
        editor.insert(b, self.node)
        Forward(self.node, constants).apply(editor)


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
