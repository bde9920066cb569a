"""Taking in whatever a caller calls a model, and giving the same kind back."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from splitv_onnx import progress
from splitv_onnx.errors import ModelError, UsageError
from splitv_onnx.files import external, formats, lossless, protos, validation
from splitv_onnx.limits import MAX_NESTING

ModelSource: TypeAlias = onnx.ModelProto | ir.Model | str | os.PathLike[str]

PROTOBUF_LIMIT = 2**31 - 1
_LOOKALIKES = {
    b"version https://git-lfs": "a Git LFS pointer, not the model; run `git lfs pull`",
    b"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint; export the model to ONNX first",
    b"\x89HDF": "an HDF5 file, such as a Keras model; export the model to ONNX first",
    b"\x93NUMPY": "a numpy array, not an ONNX model",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"<!doctype html": "a web page, not an ONNX model; download the raw file",
}


def is_mindir(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".mindir"


def read_proto(path: str | os.PathLike[str]) -> onnx.ModelProto:
    """Parse a model file, and check and anchor its external data without reading that."""
    path = Path(path)
    if not path.is_file():
        problem = "is a folder, not a model file" if path.is_dir() else "does not exist"
        raise UsageError(f"'{path}' {problem}")
    if is_mindir(path):
        raise UsageError(f"'{path}' is a MindSpore file; turn it into ONNX with convert first")
    if path.stat().st_size > PROTOBUF_LIMIT:
        raise ModelError(
            f"'{path}' is over 2 GB, which no ONNX file can be: a model that large is a small "
            "file with its weights beside it as external data; pass that one"
        )
    proto = _parse(path.read_bytes(), path)
    for tensor in external.external_tensors(proto):
        external.anchor(tensor, path)
    return proto


def _parse(data: bytes, path: Path) -> onnx.ModelProto:
    if not data:
        raise ModelError(f"'{path}' is empty")
    for magic, what in _LOOKALIKES.items():
        if data[: len(magic)].lower() == magic.lower():
            raise ModelError(f"'{path}' is {what}")
    formats.refuse_ort(path, data)
    proto = onnx.ModelProto()
    try:
        if name := formats.stored_text_format(path):
            proto = formats.from_text(data, name, path)
        else:
            proto.ParseFromString(data)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise ModelError(
                f"'{path}' nests subgraphs more than {MAX_NESTING} deep, which is the limit"
            ) from None
        proto.Clear()
    if not proto.HasField("graph") or not proto.opset_import:
        raise ModelError(f"'{path}' is not an ONNX model, or is truncated or damaged")
    return proto


def as_proto(source: ModelSource) -> onnx.ModelProto:
    """Give a proto of the source, to be read and not changed."""
    if isinstance(source, onnx.ModelProto):
        if not source.HasField("graph"):
            raise ModelError("the model has no graph")
        return source
    if isinstance(source, ir.Model):
        return to_proto(source)
    if isinstance(source, str | os.PathLike):
        return read_proto(source)
    raise TypeError(
        f"a model must be a ModelProto, an onnx_ir.Model or a path, got {type(source).__name__}"
    )


def load(source: ModelSource) -> ir.Model:
    """Give a checked copy of the source that the caller may rewrite."""
    if isinstance(source, ir.Model):
        try:
            return source.clone()
        except RuntimeError as error:
            raise ModelError(
                "the model's nodes are out of order or read undefined values; "
                "call model.graph.sort() first"
            ) from error
    with progress.step("reading"):
        proto = as_proto(source)
        if proto is source:
            proto = protos.copy_of(proto)
        validation.check_and_order(proto)
        with lossless.damage_refused():
            return lossless.deserialize(proto)


def to_proto(model: ir.Model) -> onnx.ModelProto:
    """Serialize a model, anchoring the external data whose folder it knows."""
    proto = lossless.serialize(model)
    folders: dict[Path, Path] = {}
    for tensor in _lazy_tensors(model):
        folder = Path(tensor.base_dir)
        if tensor.base_dir and folders.setdefault(Path(tensor.location), folder) != folder:
            raise ModelError(
                f"the model uses files named '{tensor.location}' in two folders; save it first"
            )
    if folders:
        for stored in external.external_tensors(proto):
            if external.is_joined(external.location_of(stored)):
                continue
            location = external.extent_of(stored).path
            if not location.is_absolute():
                # onnx_ir.load records no folder for tensors inside functions.
                folder = folders.get(location) or next(iter(folders.values()))
                external.anchor(stored, folder / "model")
    return proto


def _lazy_tensors(model: ir.Model) -> Iterator[ir.ExternalTensor]:
    for graph in model.graphs():
        stored = [value.const_value for value in graph.initializers.values()]
        stored += [attribute.value for node in graph for attribute in node.attributes.values()]
        yield from (tensor for tensor in stored if isinstance(tensor, ir.ExternalTensor))


def hand_back(model: ir.Model, source: ModelSource) -> onnx.ModelProto | ir.Model:
    """Give an IR model for an IR model, and otherwise a proto; from a path, with its weights."""
    if isinstance(source, ir.Model):
        return model
    proto = lossless.serialize(model)
    is_path = not isinstance(source, onnx.ModelProto)
    for tensor in filter(external.is_external, protos.tensors(proto)):
        if is_path or external.is_joined(external.location_of(tensor)):
            external.embed(tensor)
    return proto
