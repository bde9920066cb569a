"""A round trip through onnx-ir that drops nothing.

onnx-ir has no place for sparse tensors, map types or training info. They cross it as opaque
bytes, and are unpacked on the way out.
"""

import contextlib
from collections.abc import Iterator

import onnx
import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.files import joined, protos
from splitv_onnx.text import one_line

_HELD = "ai.splitv.held"
_TRAINING = "splitv.training_info"
_DESCRIBED = "splitv.had_value_info"
_SPARSE_KINDS = (onnx.AttributeProto.SPARSE_TENSOR, onnx.AttributeProto.SPARSE_TENSORS)


@contextlib.contextmanager
def damage_refused() -> Iterator[None]:
    """Report what onnx-ir and protobuf raise on a field that they cannot carry."""
    try:
        yield
    except ModelError:
        raise
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ModelError(f"the model is damaged: {one_line(cause)}") from error


def deserialize(proto: onnx.ModelProto) -> ir.Model:
    """Turn a proto, which this consumes, into an IR model."""
    for body in protos.bodies(proto):
        _hold(body)
    model = ir.serde.deserialize_model(proto)
    joined.from_records(model)
    model.meta[_TRAINING] = list(proto.training_info)
    model.meta[_DESCRIBED] = {i.name for body in protos.bodies(proto) for i in body.value_info}
    for function, source in zip(model.functions.values(), proto.functions, strict=False):
        infos = {info.name: info for info in source.value_info}
        for value in function.inputs:
            if value.name in infos:
                ir.serde.deserialize_value_info_proto(infos[value.name], value)
    return model


def serialize(model: ir.Model) -> onnx.ModelProto:
    with damage_refused(), joined.as_records(model):
        proto = ir.serde.serialize_model(model)
    proto.training_info.extend(model.meta.get(_TRAINING, ()))
    for body in protos.bodies(proto):
        _release(body)
        if isinstance(body, onnx.GraphProto):
            _undo_additions(body, model.meta.get(_DESCRIBED, set()))
    return proto


def has_training_info(model: ir.Model) -> bool:
    return bool(model.meta.get(_TRAINING))


def is_held(node: ir.Node) -> bool:
    """Tell whether the node only stands for a sparse initializer."""
    return node.domain == _HELD


def _typed_values(body: protos.Body) -> list[onnx.ValueInfoProto]:
    if isinstance(body, onnx.GraphProto):
        return [*body.input, *body.output, *body.value_info]
    return list(body.value_info)


def _holds_map(type_: onnx.TypeProto) -> bool:
    kind = type_.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return _holds_map(getattr(type_, kind).elem_type)
    return type_.HasField("map_type")


def _hold(body: protos.Body) -> None:
    for node in body.node:
        node.name = node.name  # A name that is present but empty stops onnx-ir from inventing one.
        for attribute in node.attribute:
            if attribute.type in _SPARSE_KINDS and not attribute.ref_attr_name:
                name = f"{_HELD}.{attribute.name}"
                attribute.CopyFrom(_as_bytes_attribute(name, attribute.SerializeToString()))
    for info in _typed_values(body):
        if _holds_map(info.type):
            packed = info.type.SerializeToString().hex()
            info.type.CopyFrom(onnx.TypeProto(opaque_type={"domain": _HELD, "name": packed}))
    if isinstance(body, onnx.GraphProto):
        inputs = {info.name for info in body.input}
        for position, sparse in enumerate(body.sparse_initializer):
            outputs = [] if sparse.values.name in inputs else [sparse.values.name]
            holder = onnx.NodeProto(domain=_HELD, op_type="Sparse", output=outputs)
            holder.attribute.append(_as_bytes_attribute("value", sparse.SerializeToString()))
            body.node.insert(position, holder)
        body.ClearField("sparse_initializer")


def _as_bytes_attribute(name: str, data: bytes) -> onnx.AttributeProto:
    tensor = onnx.helper.make_tensor("", onnx.TensorProto.UINT8, [len(data)], data, raw=True)
    return onnx.helper.make_attribute(name, tensor)


def _release(body: protos.Body) -> None:
    holders = []
    for index, node in enumerate(body.node):
        if node.domain == _HELD:
            holders.append(index)
        for attribute in node.attribute:
            if attribute.name.startswith(_HELD):
                attribute.ParseFromString(attribute.t.raw_data)
    if isinstance(body, onnx.GraphProto):
        for index in holders:
            body.sparse_initializer.add().ParseFromString(body.node[index].attribute[0].t.raw_data)
        for index in reversed(holders):
            del body.node[index]
    for info in _typed_values(body):
        if info.type.opaque_type.domain == _HELD:
            info.type.ParseFromString(bytes.fromhex(info.type.opaque_type.name))


def _undo_additions(graph: onnx.GraphProto, described: set[str]) -> None:
    """Drop the value_info that onnx-ir gives initializers, and the entries that it doubles."""
    added = {tensor.name for tensor in graph.initializer} - described
    kept = [info for info in graph.value_info if info.name not in added]
    graph.ClearField("value_info")
    graph.value_info.extend(kept)
    annotations = {entry.tensor_name: entry for entry in graph.quantization_annotation}
    graph.ClearField("quantization_annotation")
    graph.quantization_annotation.extend(annotations.values())
    for tensor in graph.initializer:
        del tensor.metadata_props[len({entry.key for entry in tensor.metadata_props}) :]
