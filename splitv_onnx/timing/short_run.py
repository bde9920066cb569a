"""The last lines of `optimize`: the time before and after, from short runs."""

import dataclasses
import math
import time
from typing import Any

import numpy as np

from splitv_onnx import progress
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.inputs.given import Shapes
from splitv_onnx.checking.inputs.tracing import InputShapes
from splitv_onnx.checking.per_request import RequestRows
from splitv_onnx.checking.trials import Trial, Trials
from splitv_onnx.domain.table import our_nodes
from splitv_onnx.errors import ModelError, SplitVError
from splitv_onnx.runtime import library, running, sessions
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.timing import stopwatch

_SECONDS, _SECONDS_FOR_A_LOSS = 0.12, 0.4
_FEWEST_ROUNDS = 5
_BATCHES = (1, 64, 1024)
_LONGEST_CHOSEN_RUN = 0.1
"""A slow model gets smaller batches."""
_LONGEST_RUN = 0.25
_LONGEST_VERIFICATION = 20.0
_LEAST_NOISE = 0.03
"""Two sessions of one model differ by this much, with where their memory happens to lie."""
_TOO_SLOW = "not timed: the model is too large for a short run; `bench` compares two models"


@dataclasses.dataclass(frozen=True)
class Change:
    """The milliseconds of a run, rounded as they are shown."""

    before: float
    after: float
    noise: float

    @classmethod
    def of(cls, old: np.ndarray, new: np.ndarray) -> "Change":
        """Take the second time from the paired ratios, which a slow spell does not disturb."""
        before = 1e3 * np.median(old)
        times = (float(f"{ms:.3g}") for ms in (before, before * np.median(new / old)))
        return cls(next(times), next(times), max(_LEAST_NOISE, stopwatch.noise_of(old / new)))

    @property
    def is_noise(self) -> bool:
        return abs(self.after - self.before) <= self.noise * self.before

    @property
    def is_loss(self) -> bool:
        return self.after > self.before and not self.is_noise

    def __str__(self) -> str:
        low, high = sorted((self.before, self.after))
        ratio = f"{high / low:.{2 if high < 10 * low else 1 if high < 100 * low else 0}f}"
        change = f"{ratio} times as {'slow' if self.is_loss else 'fast'}"
        change = "the same within noise" if self.is_noise else change
        return f"{self.before:g} ms -> {self.after:g} ms, {change} (noise {self.noise:.0%})"


def before_and_after(
    before: AnalysedModel,
    after: AnalysedModel,
    given: tuple[Feeds, Shapes],
    verification_seconds: float,
    per_request: RequestRows,
    provider: str = sessions.CPU,
) -> tuple[list[str], bool]:
    """Give lines for the user, or none if the source does not run, and whether there is a loss.

    Loading takes about as long as it did for verification, so that time rules out large models.
    """
    if verification_seconds > _LONGEST_VERIFICATION or before.fan_out:
        return [_TOO_SLOW], False
    lines, is_loss = [], False
    where = "one thread" if provider == sessions.CPU else "on the card, copies included"
    where += ", with the kernel library" * bool(our_nodes(after.model) and library.find_library())
    try:
        with progress.step("timing"):
            before.refuse_faults()
            for feeds, change in _Race(before, after, given, per_request, provider).changes():
                shown = {name: feeds[name] for name in sorted(feeds, key=per_request.__contains__)}
                lines.append(f"time: {change}, at {running.describe(shown, 2)}, {where}")
                is_loss |= change.is_loss
    except _ResultFails as error:
        return [*lines, f"not timed: the source runs, but with the result {error}"], is_loss
    except (SplitVError, MemoryError):
        return lines, is_loss
    return lines or [_TOO_SLOW], is_loss


class _ResultFails(Exception):
    pass


class _Race:
    def __init__(
        self,
        before: AnalysedModel,
        after: AnalysedModel,
        given: tuple[Feeds, Shapes],
        per_request: RequestRows,
        provider: str,
    ) -> None:
        self._is_given, self._per_request = any(given), per_request
        self._sessions = [
            stopwatch.timed_session(side.source, [provider], 1, libraries=side.libraries)
            for side in (before, after)
        ]
        maker = per_request.reference(before).feed_maker(*given, after)
        self._trials = Trials(self._sessions[0], maker, prepare=per_request.repeated)
        # A thread that waits for a card may sleep.
        self._clock = stopwatch.ONE_THREAD_CLOCK if provider == sessions.CPU else time.perf_counter

    def changes(self) -> list[tuple[Feeds, Change]]:
        """Time the user's inputs, or else a small, a middle and a large batch."""
        first = self._trials.first()
        done: list[InputShapes] = []
        timed: dict[int, tuple[Feeds, Change]] = {}

        def time_at(rows: int) -> None:
            shapes = self._trials.maker.lengths.at_batch(first.shapes, rows)
            if shapes not in done and (trial := self._trials.on(shapes, first.style)):
                done.append(shapes)
                if change := self._timed(trial):
                    timed[rows] = trial.feeds, change

        for wanted in () if self._is_given else _BATCHES:
            if done and not timed:
                return []
            if rows := max(timed, default=0):
                seconds = max(timed[rows][1].before, timed[rows][1].after, 1e-6) / 1e3
                times = 2 ** round(math.log2(_LONGEST_CHOSEN_RUN / seconds))
                wanted = min(wanted, int(rows * max(times, 2)))
            time_at(wanted)
        if len(timed) == 2:  # The middle batch has to stand for the large one.
            time_at(round(math.sqrt(math.prod(timed))))
        if not done and (change := self._timed(first)):
            return [(first.feeds, change)]
        return [timed[rows] for rows in sorted(timed)]

    def _timed(self, trial: Trial) -> Change | None:
        feeds = [self._per_request.repeated(trial.feeds), trial.feeds]
        for session, own in zip(self._sessions, feeds, strict=True):
            start = self._clock()
            try:
                running.run(session, own)
            except ModelError as error:
                raise _ResultFails(error) from error
            if self._clock() - start > _LONGEST_RUN:
                return None

        def sampled(seconds: float) -> Any:
            return stopwatch.interleave(
                self._sessions, feeds, seconds, clock=self._clock, fewest_rounds=_FEWEST_ROUNDS
            )

        change = Change.of(*sampled(_SECONDS))
        return Change.of(*sampled(_SECONDS_FOR_A_LOSS)) if change.is_loss else change
