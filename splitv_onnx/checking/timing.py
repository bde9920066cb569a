"""Timing sessions against each other on a noisy machine."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from splitv_onnx import files
from splitv_onnx.runtime import running, sessions
from splitv_onnx.runtime.installed import quiet_options
from splitv_onnx.runtime.running import Feeds

_FEWEST_ROUNDS = 9
_SHORTEST_SAMPLE = 2e-3


@dataclasses.dataclass(frozen=True)
class Spread:
    """The quartiles of a sample."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, samples: Any) -> "Spread":
        return cls(*(float(value) for value in np.percentile(samples, [25, 50, 75])))


def timed_session(
    model: files.ModelSource,
    providers: Sequence[str] | None = None,
    threads: int | None = None,
    with_library: bool = True,
) -> Any:
    options = quiet_options(threads)
    # Otherwise one session's idle threads spin through the next one's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return sessions.open_session(model, providers, options, with_library=with_library)


def interleave(contenders: Sequence[Any], feeds: Feeds, seconds: float) -> Any:
    """Give seconds per run, one row a session and one column a round, in shuffled turns.

    Compare rows round by round: a slow spell of the machine then hits both sides of a ratio.
    """
    runs = [running.runner(session, feeds) for session in contenders]
    for run in (*runs, *runs):
        start = time.perf_counter()
        run()
    repeats = max(1, round(_SHORTEST_SAMPLE / (time.perf_counter() - start)))
    order = np.random.default_rng(0)
    rounds: list[Any] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < _FEWEST_ROUNDS or time.perf_counter() < deadline:
        rounds.append(np.empty(len(runs)))
        for index in order.permutation(len(runs)):
            runs[index]()  # Brings this model's weights back into the cache.
            start = time.perf_counter()
            for _ in range(repeats):
                runs[index]()
            rounds[-1][index] = (time.perf_counter() - start) / repeats
    return np.array(rounds).T
