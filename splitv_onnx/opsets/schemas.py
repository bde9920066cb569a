"""Refusing malformed standard nodes, before a rewrite reasons about them."""

import dataclasses
import functools

import onnx
import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.graph.walking import node_label, scopes, standard_opset
from splitv_onnx.splits.reading import is_split


@dataclasses.dataclass(frozen=True)
class _Form:
    inputs: range
    outputs: range
    required: list[int]
    attribute_types: dict[str, str]


@functools.cache
def _form(op_type: str, opset: int) -> _Form | None:
    try:
        schema = onnx.defs.get_schema(op_type, opset)
    except (onnx.defs.SchemaError, TypeError):
        return None  # onnxruntime has a few ops of its own in the standard domain.
    optional = onnx.defs.OpSchema.FormalParameterOption.Optional
    return _Form(
        range(schema.min_input, schema.max_input + 1),
        range(schema.min_output, schema.max_output + 1),
        [at for at, p in enumerate(schema.inputs[: schema.min_input]) if p.option != optional],
        {name: str(a.type).rpartition(".")[2] for name, a in schema.attributes.items()},
    )


def _problem(node: ir.Node, form: _Form) -> str | None:
    if len(node.inputs) not in form.inputs or len(node.outputs) not in form.outputs:
        return f"it cannot have {len(node.inputs)} inputs and {len(node.outputs)} outputs"
    if None in [node.inputs[at] for at in form.required]:
        return "a required input is missing"
    for name, attribute in node.attributes.items():
        if form.attribute_types.get(name, attribute.type.name) != attribute.type.name:
            return f"its attribute '{name}' is of the wrong type"
    return None


def check_nodes(model: ir.Model) -> None:
    for scope in scopes(model):
        opset = standard_opset(scope.opsets) or 0
        for node in scope.graph:
            form = None if node.domain or is_split(node, model) else _form(node.op_type, opset)
            if form and (problem := _problem(node, form)):
                raise ModelError(
                    f"{node.op_type} '{node_label(node)}' is malformed: {problem}; "
                    "export the model again"
                )
