"""Saving outputs as .npz. That is a zip archive, in which a name is a path."""

import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from splitv_onnx.checking.compare.outputs import is_table
from splitv_onnx.checking.inputs.given import Array

_UNSAFE = re.compile(
    r"[\x00-\x1f\\]"
    r"|^/|(?<=/)/|/\Z"  # An absolute path, or an empty part.
    r"|(?<![^/])\.(?=[. ]*(?:/|\Z))"  # "." and "..", also as Windows reads them.
    r"|(?<=^[A-Za-z]):(?!\d+\Z)"  # A drive, but not TensorFlow's "y:0".
)
_LONGEST_NAME = 16_000
"""In characters, of which a zip archive holds 65,535 bytes."""


def safe_name(name: str) -> str:
    """Escape, as in a URL, what would cut the name short or lead out of a folder."""
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)[:_LONGEST_NAME]


def members_of(outputs: dict[str, Any]) -> list[tuple[str, str, Array]]:
    """Give each array with its own name, and with the one that it is saved under."""
    arrays = list(_flatten(outputs))
    # Those that can keep their names choose first, and whole outputs before members.
    order = sorted(
        range(len(arrays)), key=lambda i: (safe_name(arrays[i][0]) != arrays[i][0], arrays[i][1])
    )
    taken: set[str] = set()
    saved = {}
    for index in order:
        base = safe_name(arrays[index][0])
        names = itertools.chain([base], (f"{base}~{n}" for n in itertools.count(2)))
        # numpy finds "y" under "y.npy" too.
        saved[index] = next(name for name in names if taken.isdisjoint((name, f"{name}.npy")))
        taken |= {saved[index], f"{saved[index]}.npy"}
    return [(name, saved[index], array) for index, (name, _, array) in enumerate(arrays)]


def write(file: BinaryIO, members: Iterable[tuple[str, str, Array]]) -> None:
    # numpy.savez takes names as keywords, and so cannot save an output named "file".
    with zipfile.ZipFile(file, "w") as archive:
        for _, name, array in members:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype.kind == "O" else array)


def _flatten(outputs: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, bool, Array]]:
    """Yield each name, whether it is of a member of a sequence or a map, and the array."""
    for key, value in outputs.items():
        if is_table(value):
            for label in value[0]:
                yield f"{prefix}{key}/{label}", True, np.array([row[label] for row in value])
        elif isinstance(value, list | dict):
            nested = value if isinstance(value, dict) else dict(enumerate(value))
            yield from _flatten(nested, f"{prefix}{key}/")
        elif value is not None:
            yield f"{prefix}{key}", bool(prefix), np.asarray(value)
