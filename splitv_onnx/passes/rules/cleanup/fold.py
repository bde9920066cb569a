"""What follows from constants and proven shapes is worked out now.

Shape(x)[1] * 2 of 8 columns  =>  16
Transpose(W)                  =>  the transposed constant
If(Shape(x)[2] == 1)          =>  the nodes of one branch
"""

import dataclasses

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import INTEGER_CONSTANTS_OPSET
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.elements import OPERATIONS, WHOLE
from splitv_onnx.graph.evaluation import compute
from splitv_onnx.graph.folding import Folder
from splitv_onnx.graph.integers import condition_of, dims_in
from splitv_onnx.graph.traits import Trait, has_trait, ops_with
from splitv_onnx.graph.walking import is_op, is_unused, subgraphs
from splitv_onnx.passes.patterns.weights import Array, ToConstants, sharing_of
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import (
    loses_no_check,
    may_refuse,
)
from splitv_onnx.passes.rewrite.rule import Forward, Plan, Rule

_MOST_BYTES = 2**22
"""Larger weights are left for the runtime to fold, so that they are never held in memory."""
_FREE_BYTES = 512
"""A result of this size may be larger than its operands."""
_MOST_SHAPE_NODES = 64
_MOVES = (ops_with(Trait.RESHAPES | Trait.COPIES) | {"Expand"}) - {"Identity"}
_CORRECTLY_ROUNDED = frozenset(("Add", "Cast", "Div", "Mul", "Neg", "Sqrt", "Sub"))
_WIDE_FLOATS = (ir.DataType.FLOAT, ir.DataType.DOUBLE)


def _find(node: ir.Node, context: Context) -> Plan | None:
    if node.domain or context.opset(node) < INTEGER_CONSTANTS_OPSET:
        return None
    if node.op_type == "If":
        return _one_branch(node, context)
    output = node.outputs[0]
    if output.is_graph_output() or is_unused(output) or not _is_small(output):
        return None
    array = _from_shapes(output)
    if array is not None and (
        _shapes_a_check(output, context) or not loses_no_check(context, [node])
    ):
        return None
    if array is None:
        array = _from_weights(node, context.opset(node))
    return None if array is None else ToConstants(node, {output: array})


def _bytes(value: ir.Value) -> float | None:
    dtype, shape = facts.type_of(value)
    lengths = [dim for dim in shape or () if isinstance(dim, int)]
    if shape is None or len(lengths) < len(shape) or not dtype or dtype.is_string():
        return None
    return float(np.prod(lengths, dtype=float) * dtype.itemsize)


def _is_small(value: ir.Value) -> bool:
    size = _bytes(value)
    return size is not None and size <= _MOST_BYTES


def _from_shapes(value: ir.Value) -> Array | None:
    dtype = facts.dtype_of(value)
    is_short = dtype and not dtype.is_floating_point() and (_bytes(value) or 0) <= _FREE_BYTES
    folded = Folder().fold(value) if is_short else None
    if folded is None:
        return None
    if not all(isinstance(element, int) for element in folded.elements.flat):
        return None
    return folded.elements.astype(folded.dtype.numpy())


def _shapes_a_check(value: ir.Value, context: Context) -> bool:
    """Tell whether the value is part of a Reshape's shape, whose other lengths it checks.

    onnxruntime makes a -1 of the one length that is computed, if all the others are constants.
    """
    waiting = [value]
    for _ in range(_MOST_SHAPE_NODES):
        for reader, position in waiting.pop().uses() if waiting else ():
            if is_op(reader, "Reshape") and position == 1:
                dims = dims_in(reader.inputs[1]) or ()
                is_computed = -1 not in dims and not all(isinstance(dim, int) for dim in dims)
                if is_computed and may_refuse(reader, context):
                    return True
            elif is_op(reader, "Cast", "Concat", "Gather", "Slice", "Unsqueeze", *OPERATIONS):
                waiting += [reader.outputs[0]] * (facts.dtype_of(reader.outputs[0]) in WHOLE)
    return False


def _from_weights(node: ir.Node, opset: int) -> Array | None:
    inputs, output = list(filter(None, node.inputs)), node.outputs[0]
    stored = [tensor for tensor in map(facts.stored_tensor, inputs) if tensor is not None]
    if len(stored) < len(inputs) or not all(map(_is_small, inputs)) or any(map(sharing_of, inputs)):
        return None
    is_exact = node.op_type in _CORRECTLY_ROUNDED and facts.dtype_of(output) in _WIDE_FLOATS
    if not (is_exact or node.op_type in _MOVES) or any(
        a.is_ref() for a in node.attributes.values()
    ):
        return None
    if (_bytes(output) or 0) > max(_FREE_BYTES, sum(tensor.nbytes for tensor in stored)):
        return None
    arrays = list(map(facts.constant_of, node.inputs))
    if sum(array is not None and array.dtype.kind in "biuf" for array in arrays) < len(inputs):
        return None
    dtype, shape = facts.type_of(output)
    if has_trait(node, Trait.RESHAPES):
        return np.reshape(np.asarray(arrays[0]), shape)  # type: ignore[arg-type]
    array = compute(ir.serde.serialize_node(node), arrays, opset)
    is_as_inferred = (
        array is not None and dtype and (array.dtype, array.shape) == (dtype.numpy(), shape)
    )
    return array if is_as_inferred else None


def _one_branch(node: ir.Node, context: Context) -> Plan | None:
    holds = condition_of(node)
    if holds is None or all(map(is_unused, node.outputs)):
        return None
    branch = dict(subgraphs(node)).get("then_branch" if holds else "else_branch")
    if branch is None or any(
        any(subgraphs(inner)) or not is_op(inner, inner.op_type) for inner in branch
    ):
        return None
    still_read = [*branch.outputs, *(value for inner in branch for value in inner.inputs)]
    return _Inline(node, branch) if loses_no_check(context, [node], still_read, [node]) else None


@dataclasses.dataclass(frozen=True)
class _Inline(Plan):
    node: ir.Node
    branch: ir.Graph

    def apply(self, editor: Editor) -> None:
        b = editor.builder(self.node)
        copies: dict[ir.Value | None, ir.Value] = {
            value: b.stored(value.const_value)
            for value in self.branch.initializers.values()
            if value.const_value is not None
        }
        for inner in editor.in_order(self.branch):
            inputs = [copies.get(value, value) for value in inner.inputs]
            outputs = [
                b.value(inner.op_type) if v.name else ir.Value(name="") for v in inner.outputs
            ]
            b.node(inner.op_type, inputs, outputs).attributes.update(inner.attributes)
            copies.update(zip(inner.outputs, outputs, strict=True))
        results = [copies.get(value, value) for value in self.branch.outputs]
        editor.insert(b, self.node)
        Forward(self.node, dict(zip(self.node.outputs, results, strict=True))).apply(editor)


RULE = Rule(
    "fold", {"Cast", "If", "ReduceProd", "Shape", "Size", "Sqrt", *_MOVES, *OPERATIONS}, _find
)
