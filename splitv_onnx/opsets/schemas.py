"""What onnx's schemas say: which versions an op has, and what form a node must have at each."""

import dataclasses
import functools
from typing import Any

import onnx
import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.graph.walking import node_label, scopes, standard_opset
from splitv_onnx.opsets.site import CannotMove, Site
from splitv_onnx.splits.reading import is_split


@dataclasses.dataclass(frozen=True)
class _Form:
    inputs: range
    outputs: range
    required: list[int]
    attribute_types: dict[str, str]


@functools.cache
def schema_of(op_type: str, opset: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, opset)
    except (onnx.defs.SchemaError, TypeError):
        return None  # onnxruntime has a few ops of its own in the standard domain.


@functools.cache
def versions(op_type: str) -> tuple[int, ...]:
    schemas = (schema_of(op_type, opset) for opset in range(1, onnx.defs.onnx_opset_version() + 1))
    return tuple(sorted({schema.since_version for schema in schemas if schema}))


@functools.cache
def next_version(op_type: str, opset: int, goal: int) -> int | None:
    """Give the next version of the op that lies between the two opsets."""
    if schema_of(op_type, opset) is None:
        return None
    between = [v for v in versions(op_type) if min(opset, goal) < v <= max(opset, goal)]
    return min(between, default=None) if opset < goal else max(between, default=None)


@functools.cache
def is_changed_at(op_type: str, version: int) -> bool:
    """Tell whether a version differs from the one before in more than its types."""

    def outline(schema: onnx.defs.OpSchema) -> object:
        parameters = [(p.name, p.option) for p in (*schema.inputs, *schema.outputs)]
        attributes = {n: (a.description, a.default_value) for n, a in schema.attributes.items()}
        return schema.doc or schema.since_version, schema.deprecated, parameters, attributes

    old, new = schema_of(op_type, version - 1), schema_of(op_type, version)
    return old is not None and new is not None and outline(old) != outline(new)


@functools.cache
def _lost_defaults(op_type: str, opset: int, goal: int) -> dict[str, object]:
    old, new = schema_of(op_type, opset), schema_of(op_type, goal)
    if old is None or new is None:
        return {}
    lost = {n: a.default_value for n, a in old.attributes.items() if n not in new.attributes}
    return {n: ir.serde.deserialize_attribute(a).value if a.type else None for n, a in lost.items()}


def drop_idle_attributes(s: Site, goal: int) -> None:
    """Drop the attributes that the other version lacks, which must be at their defaults."""
    for name, default in _lost_defaults(s.node.op_type, s.opset, goal).items():
        if (value := s.pop(name, default)) != default:
            raise CannotMove(f"that opset has no {name} {value!r}")


@functools.cache
def _form(op_type: str, opset: int) -> _Form | None:
    schema = schema_of(op_type, opset)
    if schema is None:
        return None
    optional = onnx.defs.OpSchema.FormalParameterOption.Optional
    return _Form(
        range(schema.min_input, schema.max_input + 1),
        range(schema.min_output, schema.max_output + 1),
        [at for at, p in enumerate(schema.inputs[: schema.min_input]) if p.option != optional],
        {name: str(a.type).rpartition(".")[2] for name, a in schema.attributes.items()},
    )


def form_problem(node: ir.Node, opset: int) -> str | None:
    form = _form(node.op_type, opset)
    if form is None:
        return None
    if len(node.inputs) not in form.inputs or len(node.outputs) not in form.outputs:
        return f"it cannot have {len(node.inputs)} inputs and {len(node.outputs)} outputs"
    if None in [node.inputs[at] for at in form.required]:
        return "a required input is missing"
    for name, attribute in node.attributes.items():
        if form.attribute_types.get(name, attribute.type.name) != attribute.type.name:
            return f"its attribute '{name}' is of the wrong type"
    return None


def check_nodes(model: ir.Model) -> None:
    """Refuse malformed standard nodes, before a rewrite reasons about them."""
    for scope in scopes(model):
        opset = standard_opset(scope.opsets) or 0
        for node in scope.graph:
            is_checked = not node.domain and not is_split(node, model)
            if is_checked and (problem := form_problem(node, opset)):
                raise ModelError(
                    f"{node.op_type} '{node_label(node)}' is malformed: {problem}; "
                    "export the model again"
                )


def function_opsets(op_type: str, opset: int) -> list[int]:
    """List the opsets in which the standard defines the op by a function."""
    schema: Any = schema_of(op_type, opset)
    if schema is None:
        return []
    return sorted(schema.function_opset_versions + schema.context_dependent_function_opset_versions)
