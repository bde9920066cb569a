"""tf2onnx only logs a node that it cannot convert, and returns a broken model. Raise instead."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Iterator
from unittest import mock

from splitv_onnx.errors import ModelError, SplitVError


@contextlib.contextmanager
def raised() -> Iterator[None]:
    failures: list[Exception] = []

    def record(message: str, *arguments: object, exc_info: object = None) -> None:
        cause = sys.exception() if exc_info else None
        failures.append(
            cause if isinstance(cause, SplitVError) else _failure(message % arguments, cause)
        )

    # Patched rather than listened to, since the user may have turned logging off.
    with mock.patch.object(logging.getLogger("tf2onnx.tfonnx"), "error", record):
        yield
    if failures:
        raise failures[0]


def _failure(message: str, cause: BaseException | None) -> ModelError:
    what = message.splitlines()[0].partition(" (fct=")[0]
    why = f": {cause}" if cause else ""
    return ModelError(f"tf2onnx: {what}{why}. Write that step with other operators")
