"""The light copy of a model that onnx's shape inference runs on.

It has no weights, a unique name for each value, and each split as a node whose shapes we work out.
"""

import atexit
import contextvars
import functools
from collections.abc import Callable
from typing import Any

import onnx
import onnx_ir as ir
from onnx import helper

from splitv_onnx import spec
from splitv_onnx.domain.table import OPS, op_of
from splitv_onnx.files.lossless import is_held
from splitv_onnx.graph import facts
from splitv_onnx.graph.domains import DOMAIN, OP_TYPE, PENDING_DOMAIN
from splitv_onnx.graph.walking import Scope, is_op
from splitv_onnx.splits.pending import pending_attributes
from splitv_onnx.splits.reading import read_split
from splitv_onnx.splits.record import Parts, Spelling, Split, piece_shapes

OWN_NAME = "value"
_LARGEST_SHAPE_TENSOR = 256
_FUSED = "Fused"
_fused_nodes = contextvars.ContextVar[list[ir.Node]]("fused_nodes")
"""The real nodes behind the latest skeleton's, for onnx's callback to find by number."""


def believed_shape(value: ir.Value, is_static: bool) -> spec.Shape | None:
    """Give the declared shape. Where shapes can vary, its numbers may be those of one example."""
    shape = facts.declared_shape(value)
    if is_static or not shape:
        return shape
    return tuple(None if isinstance(dim, int) else dim for dim in shape)


def is_misjudged(node: ir.Node) -> bool:
    """Find a pooling whose last window may lie in the padding: onnx counts it, runtimes do not."""
    if "Pool" not in node.op_type or "ceil_mode" not in node.attributes:
        return False
    given = {name: attribute.value for name, attribute in node.attributes.items()}
    lists = [given.get(name) for name in ("kernel_shape", "strides", "pads")]
    kernel, strides, pads = (each if isinstance(each, tuple) and each else (0,) for each in lists)
    return bool(given["ceil_mode"]) and max(1, *strides) + max(pads) > min(kernel)


def dims_of(type_: onnx.TypeProto) -> spec.Shape | None:
    if not type_.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in type_.tensor_type.shape.dim
    )


class Skeleton:
    """Builds the light model that onnx's inference sees."""

    def __init__(
        self, model: ir.Model, scopes_by_graph: dict[ir.Graph, Scope], is_static: bool
    ) -> None:
        _register_schema(OP_TYPE, _infer_split)
        _register_schema(_FUSED, _infer_fused)
        self._fused: list[ir.Node] = []
        _fused_nodes.set(self._fused)
        self._is_static = is_static
        self._model = model
        self._scopes = scopes_by_graph
        self._names: dict[ir.Value, str] = {}
        self._domains = {PENDING_DOMAIN}

    def name(self, value: ir.Value | None) -> str:
        if value is None:
            return ""
        return self._names.setdefault(value, f"v{len(self._names)}")

    def of_model(self) -> onnx.ModelProto:
        proto = onnx.ModelProto(ir_version=onnx.IR_VERSION)
        self._fill_graph(proto.graph, self._model.graph)
        for function in self._model.functions.values():
            if function.domain == DOMAIN and function.name in OPS:
                continue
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

    def _describe(
        self, info: onnx.ValueInfoProto, value: ir.Value, shape: spec.Shape | None
    ) -> None:
        info.name = self.name(value)
        if isinstance(value.type, ir.TensorType):
            # The prefix tells the model's own names from those that inference makes up.
            dims = shape and [OWN_NAME + d if isinstance(d, str) else d for d in shape]
            info.type.CopyFrom(helper.make_tensor_type_proto(value.type.dtype, dims))
        elif value.type is not None:
            ir.serde.serialize_type_into(info.type, value.type)

    def _fill_graph(self, proto: onnx.GraphProto, graph: ir.Graph) -> None:
        proto.name = "skeleton"
        # A body's inputs get their shapes from outside: a Loop declares those of its first turn.
        given = {v: facts.declared_shape(v) for v in graph.inputs if graph is self._model.graph}
        for value in graph.inputs:
            self._describe(proto.input.add(), value, given.get(value))
        for value in graph.initializers.values():
            self._add_constant(proto, value)
        covered: set[ir.Value] = set()
        for node in graph:
            if is_held(node) or is_misjudged(node) or (node.outputs and node.outputs[0] in covered):
                continue
            if is_op(node, "Constant") and self._add_constant(proto, node.outputs[0]):
                continue
            scope = self._scopes.get(graph)  # The functions of our domain have none.
            split = None if scope is None else read_split(node, scope, self._model)
            if (
                split is None
                and (op := op_of(node))
                and not op.problem(node)
                and node.op_type != OP_TYPE
            ):
                self._add_fused(proto, node)
            elif split is None or split.spelling is Spelling.SEQUENCE:
                self._add_node(proto, node)
            else:
                self._add_split(proto, split)
                covered.update(split.outputs)
        for value in graph.outputs:
            self._describe(proto.output.add(), value, given.get(value))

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
                    self._describe(
                        proto.value_info.add(), value, believed_shape(value, self._is_static)
                    )

    def _add_fused(self, proto: onnx.GraphProto, node: ir.Node) -> None:
        inputs, outputs = ([self.name(v) for v in each] for each in (node.inputs, node.outputs))
        number = len(self._fused)
        proto.node.append(
            helper.make_node(_FUSED, inputs, outputs, domain=PENDING_DOMAIN, number=number)
        )
        self._fused.append(node)

    def _add_split(self, proto: onnx.GraphProto, split: Split) -> None:
        attributes: dict[str, Any] = {}
        if isinstance(split.axis, int) and not split.is_refused:
            attributes = pending_attributes(split.axis, split.sizes)
        outputs = [self.name(value) for value in split.outputs]
        data = [self.name(split.data)]
        proto.node.append(
            helper.make_node(OP_TYPE, data, outputs, domain=PENDING_DOMAIN, **attributes)
        )


@functools.cache
def _register_schema(op_type: str, infer: Callable[[Any], None]) -> None:
    schema_type = onnx.defs.OpSchema
    variadic = schema_type.FormalParameterOption.Variadic
    schema = schema_type(
        op_type,
        PENDING_DOMAIN,
        1,
        inputs=[schema_type.FormalParameter("inputs", "T", param_option=variadic)],
        outputs=[schema_type.FormalParameter("outputs", "T", param_option=variadic)],
        type_constraints=[("T", ["tensor(float)"], "")],
    )
    schema.set_type_and_shape_inference_function(infer)
    if not onnx.defs.has(op_type, PENDING_DOMAIN):
        onnx.defs.register_schema(schema)
        # Older onnx hangs at exit if its registry still holds a Python function.
        atexit.register(onnx.defs.deregister_schema, op_type, 1, PENDING_DOMAIN)


def _infer_fused(context: Any) -> None:
    node = _fused_nodes.get()[context.get_attribute("number").i]
    sources = [context.get_input_type(k) or onnx.TypeProto() for k in range(len(node.inputs))]
    inputs = [(ir.DataType(t.tensor_type.elem_type) or None, dims_of(t)) for t in sources]
    for index, (dtype, shape) in enumerate(OPS[node.op_type].infer(node, inputs)):
        if dtype and index < len(node.outputs):
            context.set_output_type(index, helper.make_tensor_type_proto(dtype, shape))


def _infer_split(context: Any) -> None:
    source = context.get_input_type(0)
    if source is None or not source.tensor_type.elem_type:
        return
    axis, listed, parts = map(context.get_attribute, ("split_dim", "size_splits", "parts"))
    sizes = Parts[parts.s.decode()] if parts else tuple(listed.ints) if listed else None
    shapes = piece_shapes(dims_of(source), axis and axis.i, sizes, context.get_num_outputs())
    for index, piece in enumerate(shapes):
        type_ = helper.make_tensor_type_proto(source.tensor_type.elem_type, piece)
        context.set_output_type(index, type_)
