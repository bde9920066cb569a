"""Timing sessions against each other on a noisy machine."""

import dataclasses
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from splitv_onnx import files
from splitv_onnx.runtime import running, sessions
from splitv_onnx.runtime.installed import quiet_options
from splitv_onnx.runtime.other_libraries import Libraries
from splitv_onnx.runtime.running import Feeds

Clock = Callable[[], float]

ONE_THREAD_CLOCK: Clock = time.perf_counter if sys.platform == "win32" else time.thread_time
"""Stops while other programs have the core. On Windows that clock ticks too rarely to use."""

_FEWEST_ROUNDS = 9
_SHORTEST_SAMPLE = 2e-3
_LONGEST_WARMED_RUN = 0.02


@dataclasses.dataclass(frozen=True)
class Spread:
    """The quartiles of a sample."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, samples: Any) -> "Spread":
        return cls(*(float(value) for value in np.percentile(samples, [25, 50, 75])))


def noise_of(ratios: Any) -> float:
    """Give how far the median may be off, as a share of it: a box plot's notch, about 95%."""
    spread = Spread.of(ratios)
    return 1.57 * (spread.high - spread.low) / math.sqrt(len(ratios)) / spread.median


def timed_session(
    model: files.ModelSource,
    providers: Sequence[str] | None = None,
    threads: int | None = None,
    with_library: bool = True,
    libraries: Libraries = (),
) -> Any:
    options = quiet_options(threads)
    # Otherwise one session's idle threads spin through the next one's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return sessions.open_session(
        model, providers, options, with_library=with_library, libraries=libraries
    )


def interleave(
    contenders: Sequence[Any],
    feeds: Feeds | list[Feeds],
    seconds: float,
    *,
    clock: Clock = time.perf_counter,
    fewest_rounds: int = _FEWEST_ROUNDS,
) -> Any:
    """Give seconds per run, one row a session and one column a round, in shuffled turns.

    Compare rows round by round: a slow spell of the machine then hits both sides of a ratio.
    `feeds` may be a list, with each session's own.
    """
    each = feeds if isinstance(feeds, list) else [feeds] * len(contenders)
    samplers = [
        _sampler(running.runner(*pair), clock) for pair in zip(contenders, each, strict=True)
    ]
    order = np.random.default_rng(0)
    rounds: list[Any] = []
    deadline = clock() + seconds
    while len(rounds) < fewest_rounds or clock() < deadline:
        rounds.append(np.empty(len(samplers)))
        for index in order.permutation(len(samplers)):
            rounds[-1][index] = samplers[index]()
    return np.array(rounds).T


def _sampler(run: Callable[[], object], clock: Clock) -> Callable[[], float]:
    run()
    once = _seconds_per_run(run, 1, clock)

    def sample() -> float:
        if once < _LONGEST_WARMED_RUN:
            run()  # Brings this model's weights back into the cache.
        return _seconds_per_run(run, max(1, round(_SHORTEST_SAMPLE / max(once, 1e-6))), clock)

    return sample


def _seconds_per_run(run: Callable[[], object], repeats: int, clock: Clock) -> float:
    start = clock()
    for _ in range(repeats):
        run()
    return max(clock() - start, 1e-9) / repeats
