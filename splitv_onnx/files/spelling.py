"""Paths that are not UTF-8, which is all that protobuf, onnx and onnxruntime take."""

import atexit
import functools
import os
import re
import tempfile
from pathlib import Path

from splitv_onnx.errors import UsageError

_USUAL_TEMPORARY = ("/tmp", "/var/tmp")


def is_utf8(path: str | os.PathLike[str]) -> bool:
    try:
        return os.fsencode(path).decode() == os.fspath(path)
    except UnicodeError:
        return False


def plain_name(name: str) -> str:
    """Give a name like this one, for a file that a model must refer to."""
    return name if is_utf8(name) else re.sub(r"[^ -~]", "_", name)


def in_utf8(path: Path) -> Path:
    """Give the absolute path, or else one to the same file through a link of ours."""
    path = path.absolute()
    awkward = next((part for part in (path, *path.parents) if not is_utf8(part.name)), None)
    if awkward is None:
        return path
    try:
        return Path(_link_to(awkward).name, "link", path.relative_to(awkward))
    except OSError as error:
        raise UsageError(f"onnxruntime takes only names in UTF-8; rename '{awkward}'") from error


def temporary_folder() -> "tempfile.TemporaryDirectory[str]":
    places = (tempfile.gettempdir(), *_USUAL_TEMPORARY)
    place = next((each for each in places if is_utf8(each) and os.access(each, os.W_OK)), None)
    if place is None:
        raise UsageError("onnxruntime takes only names in UTF-8; set TMPDIR to such a folder")
    return tempfile.TemporaryDirectory(prefix="splitv-", dir=place, ignore_cleanup_errors=True)


@functools.cache
def _link_to(target: Path) -> "tempfile.TemporaryDirectory[str]":
    """The cache keeps the link until the process ends, as models in memory name it."""
    folder = temporary_folder()
    atexit.register(folder.cleanup)
    Path(folder.name, "link").symlink_to(target, target.is_dir())
    return folder
