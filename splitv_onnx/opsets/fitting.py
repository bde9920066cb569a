"""Checking that a moved node is valid at its new opset, and that onnxruntime can still run it."""

import functools
from typing import Any

import onnx
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.opsets import kernels, schemas
from splitv_onnx.opsets.site import CannotMove

_Types = tuple[str | None, ...]
_TENSORS = {dtype: f"tensor({dtype.name.lower()})" for dtype in ir.DataType}
_USUAL_TYPES = ("tensor(float)", "tensor(int64)", "seq(tensor(float))")

_known_to_run: dict[tuple[str, int, _Types, _Types], bool] = {}


def check(node: ir.Node, opset: int) -> None:
    schema = schemas.schema_of(node.op_type, opset)
    if schema is None or schema.deprecated:
        raise CannotMove(f"opset {opset} has no such op")
    problem = schemas.form_problem(node, opset) or _type_problem(
        node.op_type, opset, *_signature(node)
    )
    if problem:
        raise CannotMove(f"there {problem}")


def runs(node: ir.Node, opset: int) -> bool:
    """Tell whether the installed onnxruntime has a CPU kernel, or a function, for the node."""
    if node.op_type == "Constant":
        return True
    key = (node.op_type, opset, *_signature(node))  # Attributes choose no kernel.
    if key not in _known_to_run:
        _known_to_run[key] = _runs(node, opset)
    return _known_to_run[key]


def _signature(node: ir.Node) -> tuple[_Types, _Types]:
    return tuple(map(_type_name, node.inputs)), tuple(map(_type_name, node.outputs))


def _type_name(value: ir.Value | None) -> str | None:
    """Spell the type as schemas do."""
    if value is None:
        return None
    if dtype := facts.dtype_of(value):
        return _TENSORS[dtype]
    if isinstance(value.type, ir.OptionalType):
        holds_many = isinstance(value.type.elem_type, ir.SequenceType)
        form, dtype = "optional(seq({}))" if holds_many else "optional({})", value.dtype
    else:
        form, (dtype, _) = "seq({})", facts.members_of(value) or (None, None)
    return form.format(_TENSORS[dtype]) if dtype else None


def _bound(
    schema: onnx.defs.OpSchema, inputs: _Types, outputs: _Types
) -> list[tuple[onnx.defs.OpSchema.FormalParameter, str]]:
    return [
        (parameters[min(position, len(parameters) - 1)], name)
        for names, parameters in ((inputs, schema.inputs), (outputs, schema.outputs))
        for position, name in enumerate(names)
        if name and parameters
    ]


@functools.lru_cache(maxsize=4096)
def _type_problem(op_type: str, opset: int, inputs: _Types, outputs: _Types) -> str | None:
    chosen: dict[str, str] = {}
    for parameter, name in _bound(onnx.defs.get_schema(op_type, opset), inputs, outputs):
        if name not in parameter.types:
            return f"it takes no {name}"
        if parameter.is_homogeneous and chosen.setdefault(parameter.type_str, name) != name:
            return f"it takes no {name} beside a {chosen[parameter.type_str]}"
    return None


def _runs(node: ir.Node, opset: int) -> bool:
    schema = schemas.schema_of(node.op_type, opset)
    if schema is None or not kernels.can_ask():
        return False
    if _has_current_function(schema, opset):
        return True
    if any(each.type == ir.AttributeType.GRAPH for each in node.attributes.values()):
        return True  # Control flow takes every type, and its bodies cannot stand alone.
    return kernels.has_kernel(
        node.op_type,
        # An opset too new for onnxruntime may still hold a version of the op that it knows.
        range(opset, schema.since_version - 1, -1),
        (ir.serde.serialize_attribute(a) for a in node.attributes.values() if not a.is_ref()),
        _input_types(node, schema),
        [
            at < schema.min_output or bool(value.name or value.uses())
            for at, value in enumerate(node.outputs)
        ],
    )


def _input_types(node: ir.Node, schema: onnx.defs.OpSchema) -> list[str | None]:
    """An input of unknown type gets the one that the schema ties it to, or else a likely one."""
    inputs, outputs = _signature(node)
    tied = {parameter.type_str: name for parameter, name in _bound(schema, inputs, outputs)}

    def guess(position: int) -> str | None:
        parameter = schema.inputs[min(position, len(schema.inputs) - 1)]
        likely = (tied.get(parameter.type_str), *inputs, *_USUAL_TYPES)
        return next(name for name in (*likely, *sorted(parameter.types)) if name in parameter.types)

    return [
        None if value is None or not schema.inputs else name or guess(position)
        for position, (value, name) in enumerate(zip(node.inputs, inputs, strict=True))
    ]


def _has_current_function(schema: Any, opset: int) -> bool:
    """onnxruntime takes a fixed body only while none of its ops has had a new version."""
    if any(at <= opset for at in schema.context_dependent_function_opset_versions):
        return True
    at = max((at for at in schema.function_opset_versions if at <= opset), default=None)
    if at is None:
        return False
    body = onnx.FunctionProto.FromString(schema.get_function_with_opset_version(at))
    return all(schemas.next_version(node.op_type, at, opset) is None for node in body.node)
