"""Carrying shapes past the arithmetic that onnx's inference cannot follow.

Exporters compute a Reshape's shape or a Slice's bounds with Div and Cast, where onnx gives up.
One pass in order evaluates such arguments, and infers again each node whose inputs became clearer.
"""

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

from splitv_onnx import spec
from splitv_onnx.domain.op import TensorType
from splitv_onnx.domain.table import op_of
from splitv_onnx.graph import facts
from splitv_onnx.graph.domains import OP_TYPE
from splitv_onnx.graph.integers import Length, constant_integers, evaluate
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import Scope, is_op, standard_opset, subgraphs
from splitv_onnx.shapes.skeleton import dims_of, is_misjudged
from splitv_onnx.splits.reading import read_split
from splitv_onnx.splits.record import Spelling, piece_shapes

_LARGEST_ARGUMENT = 64


def refine(model: ir.Model, scopes: list[Scope]) -> None:
    clearer: set[ir.Value | None] = set()
    for scope in scopes:
        for node in scope.graph:
            takes_shape = has_trait(node, Trait.TAKES_SHAPE) or node.op_type == OP_TYPE
            computes = takes_shape and any(
                value and facts.stored_tensor(value) is None for value in node.inputs[1:]
            )
            if computes or not clearer.isdisjoint(node.inputs):
                clearer.update(v for v, t in _types(node, scope, model) if _improve(v, *t))


def infer_node(node: ir.Node, scope: Scope, model: ir.Model) -> bool:
    """Infer one node's outputs from its inputs' facts, and tell whether any became clearer."""
    return any([_improve(value, *type_) for value, type_ in _types(node, scope, model)])  # noqa: C419


def _types(node: ir.Node, scope: Scope, model: ir.Model) -> list[tuple[ir.Value, TensorType]]:
    split = read_split(node, scope, model)
    if split is not None:
        if split.is_refused or split.spelling is Spelling.SEQUENCE:
            return []
        shapes = piece_shapes(
            facts.shape_of(split.data), split.axis, split.sizes, len(split.outputs)
        )
        dtype = facts.dtype_of(split.data)
        return [(v, (dtype, shape)) for v, shape in zip(split.outputs, shapes, strict=True)]
    if (op := op_of(node)) and not op.problem(node):
        inputs = [(facts.dtype_of(v), facts.shape_of(v)) for v in node.inputs if v is not None]
        return list(zip(node.outputs, op.infer(node, inputs), strict=False))
    if node.domain or any(subgraphs(node)) or is_misjudged(node):
        return []
    try:
        found = _infer_alone(node, standard_opset(scope.opsets) or 0)
    except Exception:  # onnx raises unrelated classes where it cannot tell; nothing is learnt then.
        return []
    types = {v: found[f"out{k}"] for k, v in enumerate(node.outputs) if f"out{k}" in found}
    return [
        (v, (ir.DataType(t.tensor_type.elem_type) or None, dims_of(t))) for v, t in types.items()
    ]


def _infer_alone(node: ir.Node, opset: int) -> dict[str, onnx.TypeProto]:
    names = [f"in{index}" if value else "" for index, value in enumerate(node.inputs)]
    proto = helper.make_node(node.op_type, names, [f"out{k}" for k in range(len(node.outputs))])
    for attribute in node.attributes.values():
        if attribute.name != "allowzero":  # A 0 below always stands for "the same length".
            ir.serde.serialize_attribute_into(proto.attribute.add(), attribute)
    types, data = {}, {}
    for index, (name, value) in enumerate(zip(names, node.inputs, strict=True)):
        dtype = None if value is None else facts.dtype_of(value)
        if value is not None and dtype is not None:
            types[name] = helper.make_tensor_type_proto(dtype, facts.shape_of(value))
            numbers = _argument(node, value) if index else None
            if numbers is not None:
                data[name] = numpy_helper.from_array(numbers.astype(dtype.numpy()), name)
                types[name] = helper.make_tensor_type_proto(dtype, numbers.shape)
    schema = onnx.defs.get_schema(node.op_type, opset)
    imports = [helper.make_opsetid("", opset)]
    return onnx.shape_inference.infer_node_outputs(
        schema, proto, types, data, opset_imports=imports
    )


def _argument(node: ir.Node, value: ir.Value) -> np.ndarray | None:
    if not is_op(node, "Reshape"):
        stored = facts.stored_tensor(value)
        if stored is None:
            return constant_integers(value)
        return facts.constant_of(value) if stored.size <= _LARGEST_ARGUMENT else None
    shape, data = evaluate(value), node.inputs[0]
    if shape is None or data is None or (node.attributes.get_int("allowzero") and 0 in shape):
        return None
    # A dynamic length is the input's own, or else whatever the others leave.
    return np.array(
        [
            dim
            if not isinstance(dim, Length)
            else 0
            if not dim.offset and dim.measures(data, axis)
            else -1
            for axis, dim in enumerate(shape)
        ]
    )


def _improve(value: ir.Value, dtype: ir.DataType | None, found: spec.Shape | None) -> bool:
    """Take over the lengths that were unknown, and tell whether there were any."""
    known, had = facts.shape_of(value), facts.dtype_of(value)
    dtype = had or dtype
    if found is None or (known is not None and len(known) != len(found)):
        facts.remember(value, dtype, known)
        return dtype != had
    merged = tuple(
        old if isinstance(old, int) or (old is not None and not isinstance(new, int)) else new
        for old, new in zip(known or (None,) * len(found), found, strict=True)
    )
    facts.remember(value, dtype, merged)
    return (dtype, merged) != (had, known)
