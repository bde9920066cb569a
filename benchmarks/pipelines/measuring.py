"""Checking optimized models against their original, and timing them in shuffled turns."""

from collections.abc import Sequence

import numpy as np
import onnx

from splitv_onnx.checking.compare.outputs import difference
from splitv_onnx.runtime import running
from splitv_onnx.timing import stopwatch

_TOLERANCE = 1e-3


def seconds_of(
    models: Sequence[onnx.ModelProto], feeds: dict[str, np.ndarray], seconds: float
) -> np.ndarray:
    """Give a row of times for each model. The first is the original."""
    sessions = [stopwatch.timed_session(model, threads=1) for model in models]
    expected, *others = (list(running.run(session, feeds).values()) for session in sessions)
    for outputs in others:
        if wrong := difference(expected, outputs, _TOLERANCE):
            raise SystemExit(f"a model gives other outputs than its original: {wrong}")
    return stopwatch.interleave(sessions, feeds, seconds, clock=stopwatch.ONE_THREAD_CLOCK)


def markdown(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (titles, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(titles) - 1), *lines[1:]])
