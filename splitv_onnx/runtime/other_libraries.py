"""Other people's custom-op libraries. Only the caller names one, and never a model."""

import importlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from splitv_onnx import files
from splitv_onnx.errors import ModelError, UnavailableError, UsageError
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.runtime import library
from splitv_onnx.runtime.running import in_plain_words
from splitv_onnx.text import one_line

Libraries: TypeAlias = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]

EXTENSIONS = "onnxruntime-extensions"
_ITS_DOMAINS = ("ai.onnx.contrib", "com.microsoft.extensions")
_BUILT_IN = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft", DOMAIN)
_UNKNOWN_OP = re.compile(r"Fatal error: (.*):([^:]*)\(-?\d+\) is not a registered function/op")


class BrokenLibraryError(UsageError):
    """A library that the caller named does not load, which is no fault of the model."""


def paths_of(libraries: Libraries | None) -> tuple[str, ...]:
    """Give each file once, by its whole path, so that no loader searches for another."""
    named = [libraries] if isinstance(libraries, str | os.PathLike) else libraries or ()
    paths = dict.fromkeys(map(_path, named))
    ours = library.find_library() if paths else None
    return tuple(str(path) for path in paths if not (ours and path.samefile(ours)))


def does_not_load(path: str, error: object) -> UsageError:
    return BrokenLibraryError(
        f"'{path}' does not load as a custom-op library: {in_plain_words(error)}"
    )


def load_failure(error: object) -> ModelError:
    """Pass on why onnxruntime refuses a model, with the cure if it lacks an op."""
    found = _UNKNOWN_OP.search(str(error))
    if not found or found[1] in _BUILT_IN:
        return ModelError(f"onnxruntime cannot load the model: {in_plain_words(error)}")
    domain, op_type = (one_line(text, 100) for text in found.groups())
    word = EXTENSIONS if domain in _ITS_DOMAINS else "PATH"
    return ModelError(
        f"onnxruntime does not know the op {domain}:{op_type}; name the library that holds the "
        f"domain '{domain}' with --library {word}, or libraries=[...] from Python"
    )


def _path(name: str | os.PathLike[str]) -> Path:
    if name == EXTENSIONS:
        try:
            name = importlib.import_module("onnxruntime_extensions").get_library_path()
        except ImportError as error:
            raise UnavailableError(
                f"{EXTENSIONS} cannot be imported ({one_line(error)}); run `pip install {EXTENSIONS}`"
            ) from error
    if not (path := Path(name).expanduser()).is_file():
        raise UsageError(
            f"the library '{name}' is no file; give its path, or the word {EXTENSIONS}"
        )
    return files.in_utf8(path.resolve())
