"""A tensor whose bytes lie in several places, and how it crosses a ModelProto unread."""

import contextlib
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.files import external
from splitv_onnx.files.external import Extent

Part = Extent | ir.TensorProtocol


class JoinedTensor(ir.LazyTensor):
    """Parts end to end. They are read anew on every use, and never kept."""

    def __init__(self, parts: Iterable[Part], dtype: ir.DataType, shape: Sequence[int]) -> None:
        super().__init__(self._read, dtype, ir.Shape(shape, frozen=True))
        self.parts = tuple(parts)
        paths = {part.path for part in self.parts if isinstance(part, Extent)}
        self._versions = {path: _version(path) for path in paths}

    @property
    def is_external(self) -> bool:
        return bool(self._versions)

    def __repr__(self) -> str:
        return f"{self._repr_base()}({len(self.parts)} parts, name={self.name!r})"

    def check_files(self) -> None:
        # onnx_ir.save can replace a data file, and invalidates only its own tensors.
        for path, version in self._versions.items():
            if _version(path) != version:
                raise ModelError(f"'{path}' was replaced while in use; load the model again")

    def runs(self) -> Iterator[external.Run]:
        self.check_files()
        return (part if isinstance(part, Extent) else part.tobytes() for part in self.parts)

    def tofile(self, file: BinaryIO) -> None:
        for chunk in external.chunks(self.runs()):
            file.write(chunk)

    def tobytes(self) -> bytes:
        buffer = io.BytesIO()
        self.tofile(buffer)
        return buffer.getvalue()

    def _read(self) -> ir.TensorProtocol:
        data = np.frombuffer(self.tobytes(), np.uint8)
        if self.dtype.bitwidth < 8:
            return ir.PackedTensor(data, self.dtype, shape=self.shape)
        elements = data.view(self.dtype.numpy().newbyteorder("<"))
        return ir.Tensor(elements.reshape(self.shape.numpy()), self.dtype)


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


@contextlib.contextmanager
def as_records(model: ir.Model) -> Iterator[None]:
    """Let each joined tensor with parts on disk be serialized as a record of where they lie."""
    with contextlib.ExitStack() as undo:
        for holder, tensor in _stored(model):
            if isinstance(tensor, JoinedTensor) and tensor.is_external:
                location = external.joined_location(tensor.runs())
                record = ir.ExternalTensor(
                    location, None, None, tensor.dtype, shape=tensor.shape, name=tensor.name or ""
                )
                undo.callback(_store, holder, tensor)
                _store(holder, record)
        yield


def from_records(model: ir.Model) -> None:
    for holder, tensor in _stored(model):
        if isinstance(tensor, ir.ExternalTensor) and external.is_joined(str(tensor.location)):
            runs = external.anchored_runs(ir.serde.serialize_tensor(tensor))
            parts = [run if isinstance(run, Extent) else _bytes_tensor(run) for run in runs]
            _store(holder, JoinedTensor(parts, tensor.dtype, tensor.shape.numpy()))


def _bytes_tensor(data: bytes) -> ir.TensorProtocol:
    return ir.serde.TensorProtoTensor(
        onnx.TensorProto(data_type=onnx.TensorProto.UINT8, dims=[len(data)], raw_data=data)
    )


def _stored(model: ir.Model) -> Iterator[tuple[ir.Value | ir.Node, object]]:
    graphs = list(model.graphs())
    for function in model.functions.values():
        graphs += [function.graph, *function.subgraphs()]
    for graph in graphs:
        yield from ((value, value.const_value) for value in graph.initializers.values())
        for node in graph:
            if node.op_type == "Constant" and "value" in node.attributes:
                yield node, node.attributes["value"].value


def _store(holder: ir.Value | ir.Node, tensor: ir.TensorProtocol) -> None:
    if isinstance(holder, ir.Value):
        holder.const_value = tensor
    else:
        holder.attributes["value"] = ir.AttrTensor("value", tensor)
