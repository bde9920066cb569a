"""Where a tensor's external data lies, and reading it safely."""

import base64
import dataclasses
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.files import protos, spelling

_CHUNK_BYTES = 8 * 2**20
_JOINED = "splitv-joined:"
_OUTSIDE = "which is not a relative path inside the model's folder; put that file beside the model"

_anchored: set[Path] = set()
"""The files that `anchor` has let in. Any other absolute path came with the model itself."""


@dataclasses.dataclass(frozen=True)
class Extent:
    """A run of bytes in a data file."""

    path: Path
    offset: int
    length: int
    factor: float = 1
    """Unless this is 1, they are float32 numbers, which are multiplied by it as they are read."""

    def chunks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            left = self.length
            while left:
                chunk = file.read(min(left, _CHUNK_BYTES))
                if not chunk:
                    raise ModelError(f"external data file '{self.path}' shrank while it was read")
                left -= len(chunk)
                yield times(chunk, self.factor)


def times(floats: bytes, factor: float) -> bytes:
    if factor == 1:
        return floats
    with np.errstate(invalid="ignore"):  # A signalling NaN stays a NaN.
        return bytes((np.frombuffer(floats, "<f4") * np.float32(factor)).astype("<f4").data)


Run = Extent | bytes


def chunks(runs: Iterable[Run]) -> Iterator[bytes]:
    for run in runs:
        yield from run.chunks() if isinstance(run, Extent) else [run]


def joined_location(runs: Iterable[Run]) -> str:
    """Spell several runs as one location. It lives only in memory: saving joins the runs."""
    return _JOINED + json.dumps(
        [
            [str(run.path), run.offset, run.length, run.factor]
            if isinstance(run, Extent)
            else base64.b64encode(run).decode()
            for run in runs
        ]
    )


def is_joined(location: str) -> bool:
    return location.startswith(_JOINED)


def location_of(tensor: onnx.TensorProto) -> str:
    return next((entry.value for entry in tensor.external_data if entry.key == "location"), "")


def is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def external_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [tensor for tensor in protos.tensors(model) if is_external(tensor)]


def extent_of(tensor: onnx.TensorProto) -> Extent:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    try:
        needed = math.ceil(math.prod(tensor.dims) * ir.DataType(tensor.data_type).bitwidth / 8)
        extent = Extent(
            Path(entries["location"]),
            int(entries.get("offset", 0)),
            int(entries.get("length", 0)) or needed,
        )
        if extent.offset < 0 or not 0 <= needed <= extent.length or "\0" in entries["location"]:
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise ModelError(
            f"tensor '{tensor.name}' has a broken external data record {entries}; "
            "export the model again"
        ) from None
    return extent


def point_at(tensor: onnx.TensorProto, extent: Extent) -> None:
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=extent.path.as_posix())
    tensor.external_data.add(key="offset", value=str(extent.offset))
    tensor.external_data.add(key="length", value=str(extent.length))


def anchor(tensor: onnx.TensorProto, model_path: Path) -> None:
    """Check the tensor's location against the model's folder, and make it absolute."""
    point_at(tensor, anchored(extent_of(tensor), tensor.name, model_path))


def anchored(extent: Extent, name: str | None, model_path: Path) -> Extent:
    about = f"tensor '{name}' keeps its data in '{extent.path}'"
    real = (model_path.parent / extent.path).resolve()
    # Model caches link both files into one store, so the linked model's folder counts too.
    homes = (model_path.parent.resolve(), model_path.resolve().parent)
    if extent.path.is_absolute() or not any(real.is_relative_to(home) for home in homes):
        raise ModelError(f"{about}, {_OUTSIDE}")
    if not real.is_file():
        raise ModelError(f"{about}, which is missing; copy that file to '{model_path.parent}'")
    size = real.stat().st_size
    if size < extent.offset + extent.length:
        raise ModelError(
            f"{about}, which has {size:,} bytes where {extent.offset + extent.length:,} are "
            "needed; the file is truncated or a Git LFS pointer, so fetch it again"
        )
    _anchored.add(real := spelling.in_utf8(real))
    return dataclasses.replace(extent, path=real)


def refuse_foreign_path(name: str | None, path: Path) -> None:
    if path.is_absolute() and path not in _anchored:
        raise ModelError(f"tensor '{name}' keeps its data in '{path}', {_OUTSIDE}")


def anchored_extent(tensor: onnx.TensorProto) -> Extent:
    extent = extent_of(tensor)
    refuse_foreign_path(tensor.name, extent.path)
    if not extent.path.is_absolute():
        raise ModelError(
            f"tensor '{tensor.name}' keeps its data in '{extent.path}', and a model in memory "
            "does not say in which folder; pass the model's path, load its external data, or give "
            "onnx_ir.load an absolute path"
        )
    return extent


def anchored_runs(tensor: onnx.TensorProto) -> tuple[Run, ...]:
    """Give where an anchored tensor's bytes lie: in one extent, unless it was joined."""
    location = location_of(tensor)
    if not is_joined(location):
        return (anchored_extent(tensor),)
    runs = tuple(
        base64.b64decode(run) if isinstance(run, str) else Extent(Path(run[0]), *run[1:])
        for run in json.loads(location.removeprefix(_JOINED))
    )
    for run in runs:
        if isinstance(run, Extent):
            refuse_foreign_path(tensor.name, run.path.absolute())
    return runs


def embed(tensor: onnx.TensorProto) -> None:
    """Read an anchored tensor's data into the tensor itself."""
    tensor.raw_data = b"".join(chunks(anchored_runs(tensor)))
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
