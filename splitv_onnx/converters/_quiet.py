"""Keep a framework's logs off the terminal. Its errors still arrive as exceptions."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator

_STANDARD_ERROR = 2


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discard warnings meanwhile, and standard error by its descriptor, where C++ writes too."""
    sys.stderr.flush()
    original = os.dup(_STANDARD_ERROR)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, _STANDARD_ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        sys.stderr.flush()
        os.dup2(original, _STANDARD_ERROR)
        os.close(original)
        os.close(nowhere)
