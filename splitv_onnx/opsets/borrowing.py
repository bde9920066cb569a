"""Moves that onnx supplies: an op's own function body, and its converter's adapters."""

import functools
from collections.abc import Mapping
from typing import Any

import onnx
import onnx_ir as ir
from onnx import helper

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import subgraphs
from splitv_onnx.opsets import families, schemas
from splitv_onnx.opsets.site import CannotMove, Site
from splitv_onnx.text import one_line

_LARGEST_ARGUMENT = 64


@functools.cache
def needs_function(op_type: str, opset: int, goal: int) -> bool:
    """Tell whether only its function body can take the op to the goal."""
    first = schemas.versions(op_type)[0]
    if op_type == "GroupNormalization":
        # Its scale is by group at 18, which is withdrawn, and by channel from 21.
        return min(opset, goal) < 21
    is_lowered = (op_type, first) in families.DOWN
    return goal < first and not is_lowered and bool(schemas.function_opsets(op_type, opset))


def write_function(s: Site) -> None:
    schema: Any = onnx.defs.get_schema(s.node.op_type, s.opset)
    given = {
        name: ir.serde.deserialize_attribute(attribute.default_value)
        for name, attribute in schema.attributes.items()
        if attribute.default_value.type
    } | dict(s.node.attributes)
    proto = _function(s, schema)
    if not proto.node or any(a.HasField("g") for node in proto.node for a in node.attribute):
        raise CannotMove("that opset has no such op, and its function does not serve here")
    # A body lists all of its op's outputs, and computes only those that the node has.
    wanted = {name: v for name, v in zip(proto.output, s.node.outputs, strict=False) if v.name}
    proto.output[:] = wanted
    body = ir.serde.deserialize_function(proto).graph
    s.b.opset = body.opset_imports[""]
    inputs = {value: s.input(position) for position, value in enumerate(body.inputs)}
    _splice(s, body, inputs, dict(zip(body.outputs, wanted.values(), strict=True)), given)


def _function(s: Site, schema: Any) -> onnx.FunctionProto:
    opset = schemas.function_opsets(s.node.op_type, s.opset)[0]
    if opset in schema.function_opset_versions:
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(opset))
    if any(subgraphs(s.node)):
        return onnx.FunctionProto()
    s.dtype()  # Such a body depends on it.
    types = [_describe("", value).type if value else onnx.TypeProto() for value in s.node.inputs]
    try:
        encoded = schema.get_context_dependent_function_with_opset_version(
            opset,
            _alone(s).graph.node[0].SerializeToString(),
            [t.SerializeToString() for t in types],
        )
    except (onnx.shape_inference.InferenceError, RuntimeError, ValueError) as error:
        raise CannotMove(one_line(error, 160)) from error
    return onnx.FunctionProto.FromString(encoded)


def ask_converter(s: Site, opset: int) -> None:
    """Cross a version that is older or newer than those which `families` knows."""
    if any(subgraphs(s.node)):
        raise CannotMove(f"its form at opset {max(s.opset, opset)} is unknown to this release")
    moved = ir.serde.deserialize_graph(_convert(_alone(s).SerializeToString(), opset))
    named = {f"in_{position}": value for position, value in enumerate(s.node.inputs)}
    inputs = {v: named[v.name] for node in moved for v in node.inputs if v and v.name in named}
    outputs = [value for value in s.node.outputs if value.name]
    s.b.opset = opset
    _splice(s, moved, inputs, dict(zip(moved.outputs, outputs, strict=False)), {})


def _alone(s: Site) -> onnx.ModelProto:
    """Make a model of this one node, under names that let equal nodes share a conversion."""
    graph = onnx.GraphProto(name="one_node")
    copy = graph.node.add(op_type=s.node.op_type)
    for name, attribute in s.node.attributes.items():
        s.get(name)  # It refuses one that a function's caller decides.
        ir.serde.serialize_attribute_into(copy.attribute.add(), attribute)
    for position, value in enumerate(s.node.inputs):
        name = f"in_{position}"
        copy.input.append(name if value else "")
        stored = value and facts.stored_tensor(value)
        array = facts.constant_of(value) if stored and stored.size <= _LARGEST_ARGUMENT else None
        if array is not None:
            graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        elif value is not None:
            graph.input.append(_describe(name, value))
    for position, value in enumerate(s.node.outputs):
        copy.output.append(f"out_{position}" if value.name else "")
        if value.name:
            graph.output.append(_describe(f"out_{position}", value))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", s.opset)])


def _describe(name: str, value: ir.Value) -> onnx.ValueInfoProto:
    dtype, shape = facts.type_of(value)
    if dtype is None:
        return helper.make_empty_tensor_value_info(name)
    lengths = shape and [dim if isinstance(dim, int) else None for dim in shape]
    return helper.make_tensor_value_info(name, dtype, lengths)


@functools.lru_cache(maxsize=4096)
def _convert(one_node: bytes, opset: int) -> onnx.GraphProto:
    try:
        return onnx.version_converter.convert_version(onnx.load_from_string(one_node), opset).graph
    except Exception as error:  # The converter raises several unrelated classes.
        raise CannotMove(one_line(str(error).rpartition("failed: ")[2], 160)) from error


def _splice(
    s: Site,
    body: ir.Graph,
    inputs: Mapping[ir.Value, ir.Value | None],
    outputs: Mapping[ir.Value, ir.Value],
    arguments: Mapping[str, ir.Attr],
) -> None:
    """Write a body in the node's place, under fresh names."""
    b, values = s.b, dict(inputs)
    for value in body.initializers.values():
        if value not in values and value.const_value is not None:
            values[value] = b.stored(value.const_value)
    for node in body:
        attributes: dict[str, Any] = {
            name: given
            for name, attribute in node.attributes.items()
            if (given := arguments.get(ref) if (ref := attribute.ref_attr_name) else attribute)
        }
        made = [
            outputs.get(value) or (b.value(node.op_type) if value.name else ir.Value(name=""))
            for value in node.outputs
        ]
        b.node(
            node.op_type, [value and values.get(value) for value in node.inputs], made, **attributes
        )
        values.update(zip(node.outputs, made, strict=True))
