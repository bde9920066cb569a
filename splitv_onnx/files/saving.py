"""Writing a model and its external data.

Two files cannot be replaced in one step. So the data always goes under a name that no other
model can be using, and the single rename of the model file is what commits the save.
"""

import contextlib
import dataclasses
import filecmp
import functools
import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import onnx

from splitv_onnx import progress
from splitv_onnx.errors import SplitVError, UsageError
from splitv_onnx.files import atomic, external, formats, protos, spelling
from splitv_onnx.files.external import Extent
from splitv_onnx.files.loading import ModelSource, as_proto

_INLINE_LIMIT = 1900 * 2**20  # What protobuf can hold, less room for the graph.
_ALIGNMENT = 2**16  # Lets onnxruntime map large tensors on every system.
_LARGE_BYTES = 2**20


def model_destination(path: str | os.PathLike[str]) -> Path:
    """Check that a model can be put at `path`."""
    formats.refuse_ort(Path(path))
    return atomic.destination(path)


def save(
    model: onnx.ModelProto,
    path: str | os.PathLike[str],
    *,
    source: Path | None = None,
    check: Callable[[Path], object] | None = None,
) -> Path | None:
    """Write the model atomically, and return the data file written beside it, if any.

    `source` is the file that the model came from. When that is the one replaced, its data files
    stay as they are and are used again, unless tensors in them were joined. `check` sees the
    finished model, in binary under a temporary name; if it raises, nothing is left behind.
    """
    named = model_destination(path)
    path = atomic.behind_links(named)
    # Loaders look for data beside the name that they are given, and a link makes that two places.
    folders = list({each.parent.resolve(): each.parent for each in (path, named)}.values())
    in_place = source is not None and source.resolve() == path.resolve() and len(folders) == 1
    if source is not None and path.exists():
        _refuse_to_replace_data(source, path)
    moving = []
    if _needs_data_file(model):
        model = protos.copy_of(model)
        moving = _tensors_to_move(model, path, in_place)
    with contextlib.ExitStack() as orphans, contextlib.ExitStack() as drafts:
        data_name = _write_data(moving, named, folders, orphans) if moving else None

        def stage(content: bytes) -> Path:
            return drafts.enter_context(atomic.staged(path, lambda file: file.write(content)))

        text = formats.text_format(named.suffix)
        draft = stage(formats.to_text(model, text, named) if text else model.SerializeToString())
        if check:
            check(stage(model.SerializeToString()) if text else draft)
        orphans.pop_all()  # From here the model may be out, and its data must stay.
        atomic.publish(draft, path)
    return folders[-1] / data_name if data_name else None


@contextlib.contextmanager
def loadable(source: ModelSource) -> Iterator[str | bytes]:
    """Give the model as onnxruntime and the checker take it: an absolute path, or bytes."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    # A link to the file alone would lead away from its data.
    if path and spelling.is_utf8(path.name) and not formats.stored_text_format(path):
        yield str(spelling.in_utf8(path))
        return
    proto = as_proto(source)
    if not _needs_data_file(proto):
        yield proto.SerializeToString()
        return
    with spelling.temporary_folder() as folder:
        path = Path(folder, "model.onnx")
        save(proto, path)
        yield str(path)


def detach_from_data(model: onnx.ModelProto) -> Path | None:
    """Make the data's locations relative to one folder, and give that. Or else change nothing."""
    tensors = external.external_tensors(model)
    if not tensors or any(external.is_joined(external.location_of(t)) for t in tensors):
        return None
    extents = list(map(external.anchored_extent, tensors))
    folder = min((extent.path.parent for extent in extents), key=lambda path: len(path.parts))
    if _is_too_large(model) or not all(extent.path.is_relative_to(folder) for extent in extents):
        return None
    for tensor, extent in zip(tensors, extents, strict=True):
        external.point_at(tensor, dataclasses.replace(extent, path=extent.path.relative_to(folder)))
    return folder


def _data_files(model: Path) -> set[Path]:
    return {external.extent_of(t).path for t in external.external_tensors(as_proto(model))}


def _refuse_to_replace_data(source: Path, path: Path) -> None:
    if any(map(path.samefile, _data_files(source))):
        raise UsageError(f"'{path}' holds the weights of '{source}'; choose another output name")


def _is_too_large(model: onnx.ModelProto) -> bool:
    return sum(len(tensor.raw_data) for tensor in protos.tensors(model)) > _INLINE_LIMIT


def _needs_data_file(model: onnx.ModelProto) -> bool:
    return bool(external.external_tensors(model)) or _is_too_large(model)


def _tensors_to_move(model: onnx.ModelProto, path: Path, in_place: bool) -> list[onnx.TensorProto]:
    """Choose what goes to a new data file, and give what stays its relative location."""
    folder = spelling.in_utf8(path.parent.resolve())
    too_large = _is_too_large(model)
    # Once a joined tensor is written anew, the old files hold its parts for nothing: leave them.
    locations = map(external.location_of, external.external_tensors(model))
    in_place = in_place and not any(map(external.is_joined, locations))
    moving = []
    for tensor in protos.tensors(model):
        if not external.is_external(tensor):
            if too_large and len(tensor.raw_data) >= _LARGE_BYTES:
                moving.append(tensor)
            continue
        if in_place and (extent := external.anchored_extent(tensor)).path.is_relative_to(folder):
            relative = extent.path.relative_to(folder)
            external.point_at(tensor, dataclasses.replace(extent, path=relative))
        else:
            moving.append(tensor)
    return moving


def _write_data(
    tensors: list[onnx.TensorProto], named: Path, folders: list[Path], orphans: contextlib.ExitStack
) -> str:
    """Put the tensors into a file in each folder, and give the name that those have."""
    path = atomic.behind_links(named)
    replaced = [path]
    with contextlib.suppress(SplitVError, OSError):  # What is replaced may be nothing, or no model.
        replaced += _data_files(named)
    with atomic.staged(path, lambda file: _stream(tensors, file), replaced) as draft:
        name = _data_name(path.name, folders, draft)
        for target in (folder / name for folder in reversed(folders)):
            if target.exists():
                continue
            orphans.callback(target.unlink, missing_ok=True)
            if target.parent == folders[0]:
                atomic.publish(draft, target, replaced)
                continue
            with draft.open("rb") as original:
                copy = functools.partial(shutil.copyfileobj, original)
                with atomic.staged(target, copy, replaced) as twin:
                    atomic.publish(twin, target, replaced)
    for tensor in tensors:
        external.point_at(tensor, dataclasses.replace(external.extent_of(tensor), path=Path(name)))
    return name


def _data_name(model_name: str, folders: list[Path], draft: Path) -> str:
    """Find a name that is free, or that already holds the very same bytes."""

    def fits(path: Path) -> bool:
        return not path.is_symlink() and (not path.exists() or filecmp.cmp(path, draft, False))

    suffixes = itertools.chain([".data"], (f".{n}.data" for n in itertools.count(2)))
    names = (spelling.plain_name(model_name) + suffix for suffix in suffixes)
    return next(name for name in names if all(fits(folder / name) for folder in folders))


def _stream(tensors: list[onnx.TensorProto], file: BinaryIO) -> None:
    """Copy each tensor's bytes to the file, and point the tensor at them."""
    sources = [external.anchored_runs(t) if external.is_external(t) else () for t in tensors]
    lengths = [
        sum(run.length if isinstance(run, Extent) else len(run) for run in runs) or len(t.raw_data)
        for runs, t in zip(sources, tensors, strict=True)
    ]
    copied: dict[tuple[external.Run, ...], int] = {}  # Tied weights share their bytes.
    with progress.step("copying weights", sum(lengths)) as advance:
        for tensor, source, length in zip(tensors, sources, lengths, strict=True):
            if not source or source not in copied:
                file.write(bytes(-file.tell() % (_ALIGNMENT if length >= _LARGE_BYTES else 64)))
                copied[source] = file.tell()
                for chunk in external.chunks(source or [tensor.raw_data]):
                    advance(file.write(chunk))
            external.point_at(tensor, Extent(Path(Path(file.name).name), copied[source], length))
