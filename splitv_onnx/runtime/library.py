"""Finding the kernel library, and asking it what it can do."""

import contextlib
import ctypes
import importlib.metadata
import importlib.resources
import os
import sys
from pathlib import Path

from splitv_onnx.errors import UnavailableError, UsageError

_OVERRIDE = "SPLITV_ONNX_LIBRARY"
_FILE_NAME = {"win32": "splitv_ops.dll", "darwin": "libsplitv_ops.dylib"}.get(
    sys.platform, "libsplitv_ops.so"
)
MISSING = (
    "the splitv-onnx kernel library is not installed, as happens when there is no C++ compiler "
    "at install time; to get it, install a compiler and then install splitv-onnx again"
)


def find_library() -> Path | None:
    if chosen := os.environ.get(_OVERRIDE):
        if chosen.lower() == "none":
            return None
        if not Path(chosen).is_file():
            raise UsageError(f"{_OVERRIDE} names '{chosen}', which is not a file")
        return Path(chosen).resolve()
    # An editable install keeps the library apart from the source, where __file__ does not lead.
    places = [Path(str(importlib.resources.files("splitv_onnx") / "_lib" / _FILE_NAME))]
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        # Inside a checkout, the source folder shadows the installed package.
        installed = importlib.metadata.distribution("splitv-onnx")
        places.append(Path(str(installed.locate_file(f"splitv_onnx/_lib/{_FILE_NAME}"))))
    return next((place for place in places if place.is_file()), None)


def get_library_path() -> str:
    """Give the kernel library's path, for `register_custom_ops_library` in any language."""
    path = find_library()
    if path is None:
        raise UnavailableError(MISSING)
    return str(path)


def _ask(question: str) -> str | None:
    path = get_library_path()
    try:
        function = getattr(ctypes.CDLL(path), question)
    except (AttributeError, OSError) as error:
        raise UnavailableError(f"the kernel library '{path}' does not load: {error}") from error
    function.restype = ctypes.c_char_p
    answer: bytes | None = function()
    return None if answer is None else answer.decode(errors="replace")


def cpu_instruction_set() -> str | None:
    return _ask("splitv_cpu_isa")


def cuda_problem() -> str | None:
    """Say what keeps the CUDA kernel from running, or None if nothing does."""
    return _ask("splitv_cuda_problem")
