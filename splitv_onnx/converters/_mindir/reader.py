"""Read a .mindir file, and the constants and recorded types inside it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from google.protobuf.message import DecodeError

from splitv_onnx.converters._mindir import schema
from splitv_onnx.converters._mindir.schema import Kind, Message
from splitv_onnx.errors import ModelError, SplitVError, UsageError
from splitv_onnx.text import one_line

MONAD = object()  # The token by which MindSpore orders side effects. It carries no data.
_SECOND_FLOAT64 = 17  # Up to 16, MindIR numbers its element types as ONNX does.
# What a damaged file, or an operator whose arguments differ in another version, raises.
MISFITS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
)


@dataclasses.dataclass(frozen=True)
class Recorded:
    """What MindSpore inferred of a tensor. `dims` is None where it lost the rank."""

    dtype: int
    dims: tuple[int, ...] | None


@dataclasses.dataclass(frozen=True)
class Saved:
    """A parsed file. Weights of over 1 GB lie beside `path`."""

    model: Message
    path: Path


def load(path: Path) -> Saved:
    try:
        model = schema.Model.FromString(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except DecodeError:
        model = schema.Model()
    if not model.graph.output:
        raise ModelError(
            f"{path} is not a MindIR file, or is cut short or encrypted: "
            "save it again with mindspore.export(file_format='MINDIR'), without enc_key"
        )
    if model.HasField("little_endian") and not model.little_endian:
        raise ModelError(f"{path} was saved on a big-endian machine, which is not supported")
    if not model.primitives and any(_is_inline(node) for node in model.graph.node):
        raise ModelError(
            f"{path} was saved by MindSpore {model.version or '1.x'}, and the oldest "
            "release whose files convert is 2.0: load the net's checkpoint in a newer MindSpore, "
            "and export it there"
        )
    return Saved(model, path)


def _is_inline(node: Message) -> bool:
    """Before there was a table of primitives, each node named its own."""
    return bool(node.op_type != "Constant" and not node.op_type.startswith(schema.REFERENCE))


@contextlib.contextmanager
def reporting_damage(saved: Saved) -> Iterator[None]:
    """Protobuf parses a file whose names and numbers make no sense, so walking it may fail."""
    try:
        yield
    except SplitVError:
        raise
    except MISFITS as error:
        raise ModelError(f"{saved.path} is damaged: {one_line(repr(error))}") from error


def recorded_tensor(tensor: Message) -> Recorded:
    dtype = onnx.TensorProto.DOUBLE if tensor.data_type == _SECOND_FLOAT64 else tensor.data_type
    return Recorded(dtype, None if schema.UNKNOWN_RANK in tensor.dims else tuple(tensor.dims))


def recorded_result(attribute: Message) -> Any:
    """Give a node's result as a `Recorded`, a tuple, `...` if of unknown length, or else None."""
    if attribute.type == Kind.TENSORS:
        return recorded_tensor(attribute.tensors[0])
    if attribute.sequence.has_dynamic_length:
        return ...
    if attribute.type in (Kind.TUPLE, Kind.LIST):
        return tuple(map(recorded_result, attribute.values))
    return None


def array(tensor: Message, folder: Path) -> npt.NDArray[Any]:
    if tensor.compression:
        raise ModelError(f"weight {tensor.name!r} is compressed: save the net uncompressed")
    data = _external(tensor, folder) if tensor.HasField("external_data") else tensor.raw_data
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(recorded_tensor(tensor).dtype)
        return np.frombuffer(data, dtype).reshape(tuple(tensor.dims))
    except (KeyError, ValueError) as error:
        raise ModelError(
            f"weight {tensor.name!r} does not hold a tensor of shape {list(tensor.dims)}: "
            "the file is damaged"
        ) from error


def _external(tensor: Message, folder: Path) -> bytes:
    place = tensor.external_data
    path: Path = (folder / place.location).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ModelError(f"weight {tensor.name!r} is in {path}, outside the model's folder")
    try:
        with path.open("rb") as file:
            file.seek(place.offset)
            length: int = min(place.length, path.stat().st_size)
            return file.read(length)
    except OSError as error:
        raise ModelError(
            f"cannot read weight {tensor.name!r} from {path}: {error.strerror}. "
            "Keep the _variables folder beside the .mindir file"
        ) from error


def constant(attribute: Message) -> Any:
    """Give an attribute as a Python value or an array; None for kinds that carry no data."""
    if attribute.type in (Kind.TUPLE, Kind.LIST):
        return tuple(map(constant, attribute.values))
    if attribute.type in (Kind.UMONAD, Kind.IOMONAD):
        return MONAD
    if attribute.type == Kind.TENSORS:
        tensor = attribute.tensors[0]
        if tensor.name in ("tensor0", "type0", "value0") and not tensor.HasField("raw_data"):
            return recorded_tensor(tensor)  # An element type, written as a tensor without data.
        return array(tensor, Path())
    # A scalar stands in the singular field, but inside a sequence in the plural one.
    singles = [getattr(attribute, field) for field in "ifds" if attribute.HasField(field)]
    found = [*singles, *attribute.ints, *attribute.floats, *attribute.doubles, *attribute.strings]
    if not found:
        return None
    if isinstance(found[0], bytes):
        return found[0].decode(errors="replace")
    return bool(found[0]) if attribute.type == Kind.BOOL else found[0]
