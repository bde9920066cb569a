"""Moving everything but the splits to another opset, with onnx's converter.

The converter sees one node at a time. Given a whole model it drops functions, sparse
initializers and metadata, needs the weights in memory, and does not say which node it failed on.
"""

import functools

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

from splitv_onnx.errors import ModelError
from splitv_onnx.files.lossless import has_training_info
from splitv_onnx.graph import facts, ir_versions
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.walking import is_op, node_label, standard_opset, subgraphs, user_functions
from splitv_onnx.opsets import schemas
from splitv_onnx.spec import INT64_MAX
from splitv_onnx.text import one_line

_LARGEST_ARGUMENT = 64
_FAILURES_SHOWN = 8
_SHAPE_HAS_RANGE = 15
_ALONG_ONE_AXIS_SINCE_13 = ("Hardmax", "LogSoftmax", "Softmax")


class _CannotMove(Exception):
    pass


def move(model: ir.Model, opset: int) -> None:
    if has_training_info(model):
        raise ModelError("the model holds training info, which cannot change opset; strip it first")
    schemas.check_nodes(model)
    roots = [model.graph, *(function.graph for function in user_functions(model))]
    sources = {root: standard_opset(root.opset_imports) or opset for root in roots}
    for root in roots:
        root.opset_imports.pop("ai.onnx", None)
        root.opset_imports[""] = opset
    failures: dict[str, str] = {}
    with Editor(model) as editor:
        for node in list(editor.nodes()):
            if not node.domain and editor.is_live(node) and not is_op(node, "Constant"):
                try:
                    _move_node(node, sources[editor.scope(node).root], opset, editor)
                except _CannotMove as error:
                    failures.setdefault(node.op_type, f"'{node_label(node)}' ({error})")
        for node in list(editor.nodes()):
            if is_op(node, "Constant"):
                _move_constant(node, opset, editor)
    if failures:
        named = [f"{op_type} {why}" for op_type, why in failures.items()][:_FAILURES_SHOWN]
        raise ModelError(
            f"cannot move to opset {opset}: {'; '.join(named)}. "
            "Export the model at that opset, or choose one nearer to its own"
        )
    ir_versions.follow_opset(model, opset)


def _move_constant(node: ir.Node, opset: int, editor: Editor) -> None:
    """Before opset 12 a Constant is always a tensor, and before 9 a floating-point one."""
    stored = facts.stored_tensor(node.outputs[0]) if opset < 12 else None
    if stored is None:
        return
    node.attributes.clear()
    node.attributes["value"] = ir.AttrTensor("value", stored)
    if opset < 9 and not stored.dtype.is_floating_point():
        b = editor.builder(node)
        b.node("Identity", [b.constant(stored.numpy())], node.outputs)
        editor.replace([node], b)


def _schema(op_type: str, opset: int) -> onnx.defs.OpSchema:
    try:
        schema = onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        raise _CannotMove(f"opset {opset} has no such op") from None
    return schema


@functools.cache
def _differs_only_in_types(op_type: str, source: int, opset: int) -> bool:
    def outline(schema: onnx.defs.OpSchema) -> object:
        parameters = [(p.name, p.option) for p in (*schema.inputs, *schema.outputs)]
        attributes = {n: (a.description, a.default_value) for n, a in schema.attributes.items()}
        return schema.doc or schema.since_version, schema.deprecated, parameters, attributes

    return outline(_schema(op_type, source)) == outline(_schema(op_type, opset))


def _move_node(node: ir.Node, source: int, opset: int, editor: Editor) -> None:
    if any(subgraphs(node)):
        # The editor visits the bodies. Of the control-flow ops only Scan ever changed its form.
        _schema(node.op_type, opset)
        if is_op(node, "Scan") and (source < 9) != (opset < 9):
            raise _CannotMove("Scan has a batch axis at opset 8 and none later")
    elif _differs_only_in_types(node.op_type, source, opset):
        _check_types(node, opset)
    elif any(attribute.is_ref() for attribute in node.attributes.values()):
        raise _CannotMove("its attributes come from the function's caller")
    elif is_op(node, *_ALONG_ONE_AXIS_SINCE_13) and opset < 13 <= source:
        _lower_softmax(node, editor)
    elif is_op(node, "Shape") and opset < _SHAPE_HAS_RANGE:
        _slice_shape(node, editor)
    else:
        _drop_idle_allowzero(node)
        moved = _convert(_alone(node, source).SerializeToString(), opset)
        _refuse_changed_meaning(node, moved, source, opset)
        b = editor.builder(node)
        _splice(ir.serde.deserialize_graph(moved), node, b)
        editor.replace([node], b)


def _check_types(node: ir.Node, opset: int) -> None:
    schema = _schema(node.op_type, opset)
    for values, parameters in ((node.inputs, schema.inputs), (node.outputs, schema.outputs)):
        for value, parameter in zip(values, parameters, strict=False):
            dtype = value and facts.dtype_of(value)
            if dtype and f"tensor({dtype.name.lower()})" not in parameter.types:
                raise _CannotMove(f"it takes no {dtype.name.lower()} there")


def _lower_softmax(node: ir.Node, editor: Editor) -> None:
    """Before opset 13 these ops span every axis from theirs on, so theirs is swapped to the end."""
    (data,), axis = node.inputs, node.attributes.get_int("axis", -1)
    rank = None if data is None else facts.rank_of(data)
    if not rank and (axis != -1 or editor.builder(node).opset < 11):
        raise _CannotMove("its meaning changed at opset 13, and its input's rank is unknown")
    node.attributes["axis"] = ir.AttrInt64("axis", rank - 1 if rank else -1)
    if rank and axis % rank != rank - 1:
        swap = list(range(rank))
        swap[axis], swap[-1] = swap[-1], swap[axis]
        b = editor.builder(node)
        result = b.op(node.op_type, b.op("Transpose", data, perm=swap), axis=rank - 1)
        inherit(b.nodes[-1], node)
        b.node("Transpose", [result], node.outputs, perm=swap)
        editor.replace([node], b)


def _refuse_changed_meaning(node: ir.Node, moved: onnx.GraphProto, source: int, opset: int) -> None:
    """Catch the changes of meaning that older converters pass over in silence."""
    names = {attribute.name for new in moved.node for attribute in new.attribute}
    if is_op(node, "Resize", "Upsample") and source < 11 <= opset:
        is_lost = "coordinate_transformation_mode" not in names
    elif is_op(node, "Hardmax") and source < 13 <= opset and len(moved.node) == 1:
        data = node.inputs[0] or ir.Value()
        axis = node.attributes.get_int("axis", 1)
        is_lost = "axis" not in names or facts.front_axis(data, axis) != facts.front_axis(data, -1)
    else:
        return
    if is_lost:
        raise _CannotMove("this version of onnx would change its meaning; upgrade onnx")


def _slice_shape(node: ir.Node, editor: Editor) -> None:
    """onnx cannot lower Shape, and nearly every dynamic model has one."""
    start, end = node.attributes.get_int("start", 0), node.attributes.get_int("end", INT64_MAX)
    node.attributes.clear()
    if (start, end) != (0, INT64_MAX):
        b = editor.builder(node)
        b.slice(b.op("Shape", *node.inputs), 0, start, end, node.outputs[0])
        editor.replace([node], b)


def _drop_idle_allowzero(node: ir.Node) -> None:
    """PyTorch sets allowzero on every Reshape, which alone would bar opsets below 14."""
    shape = facts.constant_of(node.inputs[-1]) if is_op(node, "Reshape") else None
    if shape is not None and shape.all():
        node.attributes.pop("allowzero", None)


def _alone(node: ir.Node, opset: int) -> onnx.ModelProto:
    """Make a model of this one node, under names that let equal nodes share a conversion."""
    graph = onnx.GraphProto(name="one_node")
    copy = graph.node.add(op_type=node.op_type)
    for attribute in node.attributes.values():
        ir.serde.serialize_attribute_into(copy.attribute.add(), attribute)
    for index, value in enumerate(node.inputs):
        copy.input.append(f"in_{index}" if value else "")
        stored = value and facts.stored_tensor(value)
        array = facts.constant_of(value) if stored and stored.size <= _LARGEST_ARGUMENT else None
        if array is not None and array.dtype == np.int64:
            # From raw bytes, older converters read an empty list of axes, and say nothing.
            tensor = helper.make_tensor(
                f"in_{index}", onnx.TensorProto.INT64, array.shape, array.ravel()
            )
            graph.initializer.append(tensor)
        elif array is not None:
            graph.initializer.append(onnx.numpy_helper.from_array(array, f"in_{index}"))
        elif value is not None:
            graph.input.append(_describe(f"in_{index}", value))
    for index, value in enumerate(node.outputs):
        copy.output.append(f"out_{index}" if value.name else "")
        if value.name:
            graph.output.append(_describe(f"out_{index}", value))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def _describe(name: str, value: ir.Value) -> onnx.ValueInfoProto:
    dtype = facts.dtype_of(value)
    if dtype is None:
        return helper.make_empty_tensor_value_info(name)
    return helper.make_tensor_value_info(name, dtype, facts.shape_of(value))


@functools.lru_cache(maxsize=4096)
def _convert(one_node: bytes, opset: int) -> onnx.GraphProto:
    try:
        moved = onnx.version_converter.convert_version(onnx.load_from_string(one_node), opset)
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
        for node in moved.graph.node:
            onnx.checker.check_node(node, context)
        if all(info.type.tensor_type.elem_type for info in moved.graph.input):
            onnx.shape_inference.infer_shapes(moved, check_type=True, strict_mode=True)
    except Exception as error:  # The converter raises several unrelated classes.
        raise _CannotMove(one_line(str(error).rpartition("failed: ")[2], 160)) from error
    return moved.graph


def _splice(moved: ir.Graph, old: ir.Node, b: Builder) -> None:
    values = {f"in_{index}": value for index, value in enumerate(old.inputs)}
    values |= {f"out_{index}": value for index, value in enumerate(old.outputs)}
    # The converter may rename an output when it appends a node.
    named = [value for value in old.outputs if value.name]
    values |= {str(new.name): value for new, value in zip(moved.outputs, named, strict=False)}

    def source(value: ir.Value | None) -> ir.Value | None:
        if value is None or value.name is None:
            return None
        if value.name not in values:
            constant = facts.constant_of(value)
            assert constant is not None
            values[value.name] = b.constant(constant)
        return values[value.name]

    results = {value.name for value in moved.outputs}
    for node in moved:
        if is_op(node, "Constant"):
            continue
        inputs = [source(value) for value in node.inputs]
        for value in node.outputs:
            if value.name not in results:
                values[str(value.name)] = b.value(node.op_type) if value.name else ir.Value(name="")
        outputs = [value for value in map(source, node.outputs) if value is not None]
        new = b.node(node.op_type, inputs, outputs)
        new.attributes.update(node.attributes)
    inherit(next((n for n in b.nodes if n.op_type == old.op_type), b.nodes[-1]), old)
