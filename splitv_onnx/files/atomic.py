"""Files that appear whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from splitv_onnx.errors import UsageError


def destination(path: str | os.PathLike[str]) -> Path:
    """Check that a file can be put at `path`."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise UsageError(f"cannot write '{path}': it is a folder or a device; name a file")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write '{path}': the folder '{path.parent}' does not exist")
    return path


@contextlib.contextmanager
def staged(beside: Path, write: Callable[[BinaryIO], object]) -> Iterator[Path]:
    """Write a hidden file through to the disk. It is removed unless it has been published."""
    draft = beside.with_name(f".splitv-{secrets.token_hex(6)}.partial")
    try:
        try:
            with draft.open("xb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(beside)) from error
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def publish(draft: Path, path: Path) -> None:
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)
    # Make the rename durable before the next one, where the system allows it.
    with contextlib.suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_file(path: str | os.PathLike[str], write: Callable[[BinaryIO], object]) -> None:
    target = destination(path)
    with staged(target, write) as draft:
        publish(draft, target)
