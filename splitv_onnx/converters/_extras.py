"""Turn a failed import of a framework into the command that installs it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from splitv_onnx.errors import UnavailableError


@contextlib.contextmanager
def importing(extra: str) -> Iterator[None]:
    """Wrap the imports that the project's extra named `extra` provides."""
    try:
        yield
    except ImportError as error:
        raise UnavailableError(
            f'{error}: run `pip install ".[{extra}]"` in a clone of splitv-onnx'
        ) from error
