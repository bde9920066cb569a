"""Type and shape inference that sees through every spelling of a split.

onnx's inference runs on a skeleton of the model: no weights, a unique name for each value, and
each split as a node whose shapes the spec works out. Declared shapes only fill what inference
leaves open, because they often go stale when a model's inputs are made dynamic.
"""

import atexit
import contextlib
import functools
from typing import Any

import onnx
import onnx_ir as ir
from onnx import helper

from splitv_onnx import spec
from splitv_onnx.files.lossless import damage_refused, is_held
from splitv_onnx.graph import facts
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.reading import read_split
from splitv_onnx.graph.record import (
    OP_TYPE,
    PENDING_DOMAIN,
    Parts,
    Spelling,
    Split,
    part_sizes,
    pending_attributes,
)
from splitv_onnx.graph.walking import Scope, is_op, scopes, user_functions

_LARGEST_SHAPE_TENSOR = 256
_MAX_ROUNDS = 16
_OUR_PREFIX = "value"


def infer(model: ir.Model) -> None:
    """Work out every value's type and shape, for `facts` to answer from."""
    _register_split_schema()
    by_graph = {scope.graph: scope for scope in scopes(model)}
    for graph in by_graph:
        # Reading a split must not lean on declarations, or on facts from before a rewrite.
        for value in _computed_values(graph):
            facts.remember(value, None, None)
    for _ in range(_MAX_ROUNDS):
        skeleton = _Skeleton(model, by_graph)
        with damage_refused():
            found = _run_inference(skeleton.of_model())
        for graph, scope in by_graph.items():
            if not scope.in_function:  # A function's shapes differ from call to call.
                for value in _computed_values(graph):
                    _settle(value, found.get(skeleton.name(value)))
        # Sizes computed from shapes may have just become constants, which tell more shapes.
        if all(constant_integers(value) is None for value in skeleton.open_arguments):
            break


def _computed_values(graph: ir.Graph) -> list[ir.Value]:
    return [*graph.inputs, *(value for node in graph for value in node.outputs)]


def _run_inference(proto: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        proto = onnx.shape_inference.infer_shapes(proto, data_prop=True)
    found: dict[str, onnx.TypeProto] = {}
    _collect(proto.graph, found)
    return found


def _collect(graph: onnx.GraphProto, found: dict[str, onnx.TypeProto]) -> None:
    for info in (*graph.input, *graph.value_info, *graph.output):
        if info.type.HasField("tensor_type"):
            found[info.name] = info.type
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _collect(attribute.g, found)


def _dims(type_: onnx.TypeProto) -> spec.Shape | None:
    if not type_.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in type_.tensor_type.shape.dim
    )


def _settle(value: ir.Value, type_: onnx.TypeProto | None) -> None:
    stored = facts.stored_tensor(value)
    if stored is not None:
        facts.remember(value, stored.dtype, tuple(stored.shape.numpy()))
        return
    declared = facts.declared_shape(value)
    inferred = None if type_ is None else _dims(type_)
    if inferred is None:
        shape = declared
    elif declared is None or len(declared) != len(inferred):
        shape = tuple(_merge(dim, None) for dim in inferred)
    else:
        shape = tuple(map(_merge, inferred, declared))
    element = type_.tensor_type.elem_type if type_ is not None else 0
    facts.remember(value, ir.DataType(element) if element else None, shape)


def _merge(inferred: spec.Dim, declared: spec.Dim) -> spec.Dim:
    if isinstance(inferred, int):
        return inferred
    if inferred is not None and inferred.startswith(_OUR_PREFIX):
        return inferred.removeprefix(_OUR_PREFIX)
    return declared if declared is not None or inferred is None else facts.INVENTED + inferred


class _Skeleton:
    """Builds the light model that onnx's inference sees."""

    def __init__(self, model: ir.Model, scopes_by_graph: dict[ir.Graph, Scope]) -> None:
        self._model = model
        self._scopes = scopes_by_graph
        self._names: dict[ir.Value, str] = {}
        self._domains = {PENDING_DOMAIN}
        self.open_arguments: list[ir.Value] = []

    def name(self, value: ir.Value | None) -> str:
        if value is None:
            return ""
        return self._names.setdefault(value, f"v{len(self._names)}")

    def of_model(self) -> onnx.ModelProto:
        proto = onnx.ModelProto(ir_version=onnx.IR_VERSION)
        self._fill_graph(proto.graph, self._model.graph)
        for function in user_functions(self._model):
            body = onnx.GraphProto()
            self._fill_graph(body, function.graph)
            copy = proto.functions.add(
                domain=function.domain,
                name=function.name,
                overload=function.overload,
                input=[info.name for info in body.input],
                output=[info.name for info in body.output],
                node=body.node,
                opset_import=self._imports(function.graph),
            )
            for attribute in function.attributes.values():
                if attribute.value is None:
                    copy.attribute.append(attribute.name)
                else:
                    ir.serde.serialize_attribute_into(copy.attribute_proto.add(), attribute)
        proto.opset_import.extend(self._imports(self._model.graph))
        return proto

    def _imports(self, root: ir.Graph) -> list[onnx.OperatorSetIdProto]:
        versions = dict.fromkeys(self._domains - {""}, 1) | root.opset_imports
        return [helper.make_opsetid(domain, version) for domain, version in versions.items()]

    def _describe(self, info: onnx.ValueInfoProto, value: ir.Value, with_shape: bool) -> None:
        info.name = self.name(value)
        if isinstance(value.type, ir.TensorType):
            shape = facts.declared_shape(value) if with_shape else None
            # The prefix tells the model's own names from those that inference makes up.
            dims = shape and [_OUR_PREFIX + d if isinstance(d, str) else d for d in shape]
            info.type.CopyFrom(helper.make_tensor_type_proto(value.type.dtype, dims))
        elif value.type is not None:
            ir.serde.serialize_type_into(info.type, value.type)

    def _fill_graph(self, proto: onnx.GraphProto, graph: ir.Graph) -> None:
        proto.name = "skeleton"
        for value in graph.inputs:
            self._describe(proto.input.add(), value, with_shape=True)
        for value in graph.initializers.values():
            self._add_constant(proto, value)
        covered: set[ir.Value] = set()
        for node in graph:
            if is_held(node) or (node.outputs and node.outputs[0] in covered):
                continue
            if is_op(node, "Constant") and self._add_constant(proto, node.outputs[0]):
                continue
            split = read_split(node, self._scopes[graph], self._model)
            if split is None or split.spelling is Spelling.SEQUENCE:
                self._add_node(proto, node)
            else:
                self._add_split(proto, split)
                covered.update(split.outputs)
        for value in graph.outputs:
            self._describe(proto.output.add(), value, with_shape=value.is_graph_input())

    def _add_constant(self, proto: onnx.GraphProto, value: ir.Value) -> bool:
        tensor = facts.stored_tensor(value)
        if tensor is None:
            return False
        name = self.name(value)
        is_small = tensor.size <= _LARGEST_SHAPE_TENSOR and tensor.dtype != ir.DataType.STRING
        array = facts.constant_of(value) if is_small else None
        if array is None:
            light = onnx.TensorProto(data_type=tensor.dtype, dims=tensor.shape.numpy())
            light.data_location = onnx.TensorProto.EXTERNAL
        else:
            light = onnx.numpy_helper.from_array(array)
        proto.node.append(helper.make_node("Constant", [], [name], value=light))
        return True

    def _add_node(self, proto: onnx.GraphProto, node: ir.Node) -> None:
        copy = proto.node.add(
            op_type=node.op_type,
            domain=node.domain,
            overload=node.overload,
            input=[self.name(value) for value in node.inputs],
            output=[self.name(value) if value.name != "" else "" for value in node.outputs],
        )
        for attribute in node.attributes.values():
            if attribute.is_ref():
                ir.serde.serialize_reference_attribute_into(copy.attribute.add(), attribute)
            elif attribute.type == ir.AttributeType.GRAPH:
                body = copy.attribute.add(name=attribute.name, type=onnx.AttributeProto.GRAPH)
                self._fill_graph(body.g, attribute.as_graph())
            elif not isinstance(attribute.value, ir.ExternalTensor):
                ir.serde.serialize_attribute_into(copy.attribute.add(), attribute)
        if node.domain and node.op_identifier() not in self._model.functions:
            self._domains.add(node.domain)
            for value in node.outputs:
                if value.name and value.type is not None:
                    self._describe(proto.value_info.add(), value, with_shape=True)

    def _add_split(self, proto: onnx.GraphProto, split: Split) -> None:
        attributes: dict[str, Any] = {}
        if isinstance(split.axis, int) and not split.is_refused:
            attributes = pending_attributes(split.axis, split.sizes)
        self.open_arguments += [v for v in (split.axis, split.sizes) if isinstance(v, ir.Value)]
        outputs = [self.name(value) for value in split.outputs]
        data = [self.name(split.data)]
        proto.node.append(
            helper.make_node(OP_TYPE, data, outputs, domain=PENDING_DOMAIN, **attributes)
        )


@functools.cache
def _register_split_schema() -> None:
    schema_type = onnx.defs.OpSchema
    variadic = schema_type.FormalParameterOption.Variadic
    schema = schema_type(
        OP_TYPE,
        PENDING_DOMAIN,
        1,
        inputs=[schema_type.FormalParameter("input", "T")],
        outputs=[schema_type.FormalParameter("pieces", "T", param_option=variadic)],
        type_constraints=[("T", ["tensor(float)"], "")],
    )
    schema.set_type_and_shape_inference_function(_infer_split)
    if not onnx.defs.has(OP_TYPE, PENDING_DOMAIN):
        onnx.defs.register_schema(schema)
        # Older onnx hangs at exit if its registry still holds a Python function.
        atexit.register(onnx.defs.deregister_schema, OP_TYPE, 1, PENDING_DOMAIN)


def _infer_split(context: Any) -> None:
    source = context.get_input_type(0)
    if source is None or not source.tensor_type.elem_type:
        return
    shape, count = _dims(source), context.get_num_outputs()
    shapes: list[spec.Shape | None] = [shape and (None,) * len(shape)] * count
    axis_attribute = context.get_attribute("split_dim")
    if shape and axis_attribute is not None and -len(shape) <= axis_attribute.i < len(shape):
        axis = axis_attribute.i % len(shape)
        lengths = _piece_lengths(context, count, shape[axis])
        shapes = [(*shape[:axis], length, *shape[axis + 1 :]) for length in lengths]
    for index, piece in enumerate(shapes):
        type_ = helper.make_tensor_type_proto(source.tensor_type.elem_type, piece)
        context.set_output_type(index, type_)


def _piece_lengths(context: Any, count: int, length: spec.Dim) -> tuple[spec.Dim, ...]:
    sizes, parts = context.get_attribute("size_splits"), context.get_attribute("parts")
    with contextlib.suppress(ValueError):  # Reading the split again reports the cause.
        if sizes is not None:
            return spec.piece_lengths(tuple(sizes.ints), length)
        if parts is not None and isinstance(length, int):
            return part_sizes(Parts[parts.s.decode()], count, length)
    return (None,) * count
