"""Files that appear whole or not at all, and that no one new can read."""

import contextlib
import functools
import operator
import os
import secrets
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from splitv_onnx.errors import UsageError

_PRIVATE, _AS_THE_UMASK_ALLOWS = 0o600, 0o666


def destination(path: str | os.PathLike[str]) -> Path:
    """Check that a file can be put at `path`, or where it leads if it is a link."""
    text, path = os.fspath(path), Path(path)
    names_folder = os.path.basename(text) in ("", ".", "..")  # noqa: PTH119 (Path drops a last /)
    if names_folder or (path.exists() and not path.is_file()):
        raise UsageError(f"cannot write '{text}': it is a folder or a device; name a file")
    real = behind_links(path)
    if real.is_symlink() or path.exists() != real.exists():
        raise UsageError(f"cannot write '{path}': it is a link that leads to no file's name")
    if not real.parent.is_dir():
        raise UsageError(f"cannot write '{path}': the folder '{real.parent}' does not exist")
    return path


def behind_links(path: Path) -> Path:
    return Path(os.path.realpath(path)) if path.is_symlink() else path


@contextlib.contextmanager
def staged(
    beside: Path, write: Callable[[BinaryIO], object], replaced: Sequence[Path] = ()
) -> Iterator[Path]:
    """Write a hidden file through to the disk. It is removed unless it has been published.

    If it is to stand in for other files, only its owner can read it until then.
    """
    draft = beside.with_name(f".splitv-{secrets.token_hex(6)}.partial")
    is_private = any(path.exists() for path in (beside, *replaced))
    opener = functools.partial(os.open, mode=_PRIVATE if is_private else _AS_THE_UMASK_ALLOWS)
    try:
        try:
            with open(draft, "xb", opener=opener) as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(beside)) from error
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def publish(draft: Path, path: Path, replaced: Sequence[Path] = ()) -> None:
    """Give the draft its name, and only the rights that all the files it stands in for grant."""
    if earlier := [old.stat() for old in (path, *replaced) if old.exists()]:
        _inherit_rights(draft, earlier)
    draft.replace(path)
    # Make the rename durable before the next one, where the system allows it.
    with contextlib.suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _inherit_rights(draft: Path, earlier: Sequence[os.stat_result]) -> None:
    mode = functools.reduce(operator.and_, (stat.S_IMODE(old.st_mode) for old in earlier))
    if hasattr(os, "chown"):
        for owner in (-1, earlier[0].st_uid):  # Anyone may keep a group, and root an owner.
            with contextlib.suppress(OSError):
                os.chown(draft, owner, earlier[0].st_gid)
    if any(old.st_gid != draft.stat().st_gid for old in earlier):
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # Another group is just other people.
    draft.chmod(mode)


def write_file(path: str | os.PathLike[str], write: Callable[[BinaryIO], object]) -> None:
    target = behind_links(destination(path))
    with staged(target, write) as draft:
        publish(draft, target)
