"""The last line of `optimize`: the time before and after, from a short run."""

import time

import numpy as np

from splitv_onnx import progress
from splitv_onnx.checking import trials
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.inputs.given import Shapes
from splitv_onnx.domain.table import our_nodes
from splitv_onnx.errors import SplitVError
from splitv_onnx.runtime import library, running
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.timing import stopwatch

_SECONDS = 0.15
_FEWEST_ROUNDS = 5
_LONGEST_RUN = 0.25
_LONGEST_VERIFICATION = 20.0
_LEAST_NOISE = 0.02
"""Two sessions of one model differ by this much, with where their memory happens to lie."""
_TOO_SLOW = "not timed: the model is too large for a short run; `bench` compares two models"


def before_and_after(
    before: AnalysedModel,
    after: AnalysedModel,
    inputs: Feeds,
    shapes: Shapes,
    verification_seconds: float,
) -> str | None:
    """Give a line for the user, or None if either model does not run.

    Loading takes about as long as it did for verification, so that time rules out large models.
    """
    if verification_seconds > _LONGEST_VERIFICATION:
        return _TOO_SLOW
    try:
        with progress.step("timing"):
            return _timed(before, after, inputs, shapes)
    except (SplitVError, MemoryError):
        return None


def _timed(before: AnalysedModel, after: AnalysedModel, inputs: Feeds, shapes: Shapes) -> str:
    before.refuse_faults()
    if before.fan_out:
        return _TOO_SLOW
    opened = [
        stopwatch.timed_session(side.source, threads=1, libraries=side.libraries)
        for side in (before, after)
    ]
    feeds = trials.first_working(opened[0], before.feed_maker(inputs, shapes, after))[0]
    for session in opened:
        start = time.thread_time()
        running.run(session, feeds)
        if time.thread_time() - start > _LONGEST_RUN:
            return _TOO_SLOW
    old, new = stopwatch.interleave(
        opened, feeds, _SECONDS, clock=stopwatch.ONE_THREAD_CLOCK, fewest_rounds=_FEWEST_ROUNDS
    )
    has_kernels = bool(our_nodes(after.model) and library.find_library())
    where = f"at {running.describe(feeds)}, one thread" + ", with the kernel library" * has_kernels
    return f"time: {in_words(old, new)}, {where}"


def in_words(old: np.ndarray, new: np.ndarray) -> str:
    """Sum up paired samples of seconds."""
    speed, noise = float(np.median(old / new)), max(_LEAST_NOISE, stopwatch.noise_of(old / new))
    if abs(speed - 1) <= noise:
        change = "the same within noise"
    else:
        change = f"{max(speed, 1 / speed):.2f} times as {'fast' if speed > 1 else 'slow'}"
    times = " -> ".join(f"{float(f'{1e3 * np.median(side):.3g}'):g} ms" for side in (old, new))
    return f"{times}, {change} (noise {noise:.0%})"
