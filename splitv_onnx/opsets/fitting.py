"""Checking that a moved node is valid at its new opset, and that onnxruntime can still run it."""

import functools
from collections import defaultdict
from typing import Any

import onnx
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.opsets import schemas
from splitv_onnx.opsets.site import CannotMove

_Types = tuple[str | None, ...]
_TENSORS = {dtype: f"tensor({dtype.name.lower()})" for dtype in ir.DataType}
_HALF = _TENSORS[ir.DataType.FLOAT16]
_STILL_CURRENT = 1000
"""A kernel whose range ends past this serves only the version that the range starts at."""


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
    return node.op_type == "Constant" or _runs(node.op_type, opset, *_signature(node))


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


@functools.cache
def _kernels() -> dict[str, list[Any]]:
    try:
        from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def
    except ImportError:
        return {}  # Rewriting works without onnxruntime.
    kernels = defaultdict(list)
    for kernel in get_all_opkernel_def():
        if not kernel.domain and kernel.provider == "CPUExecutionProvider":
            kernels[kernel.op_name].append(kernel)
    return kernels


@functools.lru_cache(maxsize=4096)
def _runs(op_type: str, opset: int, inputs: _Types, outputs: _Types) -> bool:
    schema = schemas.schema_of(op_type, opset)
    if schema is None or not _kernels():
        return False
    if _has_current_function(schema, opset):
        return True
    bound = _bound(schema, inputs, outputs)

    def serves(kernel: Any) -> bool:
        first, last = kernel.version_range
        takes = kernel.type_constraints
        # onnxruntime runs float16 in a float kernel, between Casts.
        return first <= schema.since_version <= (first if last > _STILL_CURRENT else last) and all(
            name in allowed or (name == _HALF and "tensor(float)" in allowed)
            for parameter, name in bound
            for allowed in [takes.get(parameter.type_str, [name])]
        )

    return any(map(serves, _kernels().get(op_type, ())))


def _has_current_function(schema: Any, opset: int) -> bool:
    """onnxruntime takes a fixed body only while none of its ops has had a new version."""
    if any(at <= opset for at in schema.context_dependent_function_opset_versions):
        return True
    at = max((at for at in schema.function_opset_versions if at <= opset), default=None)
    if at is None:
        return False
    body = onnx.FunctionProto.FromString(schema.get_function_with_opset_version(at))
    return all(schemas.next_version(node.op_type, at, opset) is None for node in body.node)
