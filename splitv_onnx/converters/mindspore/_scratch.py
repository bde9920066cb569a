"""Keep MindSpore's dump files out of the working folder."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from splitv_onnx.converters import _quiet


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    """Give a temporary folder, which takes the dumps meanwhile. The logs are discarded."""
    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.dict(os.environ, MS_OM_PATH=name),
        _quiet.silenced(),
    ):
        yield Path(name)
