"""What a source gives on the chosen inputs, and whether a result gives the same."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from splitv_onnx.checking import cases
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.compare.outputs import (
    arrays_in,
    difference,
    holds_floats,
    is_mostly_unlike,
    typical_size,
)
from splitv_onnx.checking.compare.rounding import Rounding
from splitv_onnx.checking.compare.tolerance import WIDEST, Tolerance, for_type
from splitv_onnx.checking.inputs.given import Shapes
from splitv_onnx.checking.pieces import is_watcher
from splitv_onnx.checking.trials import Trial, Trials
from splitv_onnx.errors import ModelError, VerificationError
from splitv_onnx.runtime import running
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.text import counted, one_line, some_of

_NUDGED_RUNS, _MOST_NUDGED_BYTES = 24, 2**29
_SHAPES_SHOWN = 2
_CHAOTIC = "decided by rounding"
_GIVE_INPUTS = "give real inputs with --input, or inputs= from Python"


class Expectation:
    """Raises ModelError or UsageError if the source does not run."""

    def __init__(
        self,
        source: AnalysedModel,
        result: AnalysedModel,
        inputs: Feeds | None,
        shapes: Shapes | None,
    ) -> None:
        self._source = source
        session = source.watched_session()
        self._interface = _interface(session)
        try:
            self._cases = self._choose(session, inputs, shapes)
        except ModelError:
            # The result's splits may state a length that the source only implies.
            if not result.found:
                raise
            self._cases = self._choose(session, inputs, shapes, result)
        if result.may_crash_when_short:
            self._cases.trials = [trial for trial in self._cases.trials if not trial.may_fail]
        if source.is_random:  # Failed attempts have used up draws.
            session = source.exact_session(with_library=True)
            for trial in self._cases.trials:
                trial.outputs = running.run(session, trial.feeds)
        self._blind_spots = self._cases.blind_spots()
        self._typical = functools.cache(self._find_typical)
        self._margin = 0.0
        self._unsteady: set[str] = set()
        self._refused: dict[str, None] = {}

    def check(self, session: Any, way: str, tolerance: Tolerance) -> None:
        """Raise VerificationError on a difference, and ModelError if the session fails."""
        pairs = zip(("inputs", "outputs"), self._interface, _interface(session), strict=True)
        for what, old, new in pairs:
            if old != new:
                raise VerificationError(
                    f"the {what} differ: {one_line(old)} became {one_line(new)}"
                )
        for trial in self._cases.trials:
            try:
                outputs = running.run(session, trial.feeds)
            except ModelError:
                if not trial.may_fail:
                    raise
                self._refused[running.describe(trial.feeds)] = None
                continue
            nudged = functools.cache(functools.partial(self._nudged_runs, trial))
            for name, actual in outputs.items():
                if problem := self._difference(trial, name, actual, tolerance, nudged):
                    at = running.describe(trial.feeds)
                    raise VerificationError(f"output '{name}' differs at {at} on {way}: {problem}")

    @property
    def shows_nothing(self) -> bool:
        blind = [look for look in self._blind_spots.values() if look != cases.UNMOVED]
        return 0 < len(blind) == len(self._source.telling_outputs)

    def scope(self) -> str:
        """Say how closely the outputs matched, and where."""
        margin = f"within {self._margin:.3g} (relative)" if self._margin else "bit for bit"
        described = (running.describe(trial.feeds) for trial in self._cases.trials)
        tried = [shapes for shapes in dict.fromkeys(described) if shapes not in self._refused]
        shown = tried[: _SHAPES_SHOWN if len(self._interface[0]) < 3 else 1]
        more = [counted(len(tried) - len(shown), "other shape")] if shown != tried else []
        lack = " (no second shape ran)" if self._cases.lacks_second_shape else ""
        return f"{margin} at {', and at '.join([' and '.join(shown), *more])}{lack}"

    def caveats(self) -> Iterator[str]:
        for look in dict.fromkeys(self._blind_spots.values()):
            names = _outputs([name for name, own in self._blind_spots.items() if own == look])
            yield f"{names} came out {look} on the inputs tried, which shows little: {_GIVE_INPUTS}"
        if unsteady := sorted(self._unsteady - self._blind_spots.keys()):
            yield (
                f"{_outputs(unsteady)} also differed by more, but only where the "
                "source's own rounding changes as much"
            )
        if pinned := [f"{name} = {length}" for name, length in self._cases.pinned.items()]:
            yield f"The splits' sizes allow only {some_of(pinned)}"
        if self._refused:
            yield (
                f"The result refuses {some_of(list(self._refused), _SHAPES_SHOWN)}, where a "
                "piece of the source comes out short"
            )

    def _choose(
        self, session: Any, inputs: Feeds | None, shapes: Shapes | None, *others: AnalysedModel
    ) -> cases.Cases:
        source, pieces = self._source, self._source.pieces
        chosen = free = Trials(
            session, source.feed_maker(inputs, shapes, *others), pieces.shortfall
        )
        if inputs or shapes:  # They are one point; a dynamic model has to hold at others too.
            free = Trials(session, source.feed_maker(None, None, *others), pieces.shortfall)
        return cases.Cases(chosen, free, source)

    def _difference(
        self,
        trial: Trial,
        name: str,
        actual: Any,
        tolerance: Tolerance,
        nudged: Callable[[], list[dict[str, Any]]],
    ) -> str | None:
        expected, share = trial.outputs[name], tolerance.by_output[name]
        problem = difference(expected, actual, 0.0)
        if problem or not tolerance.is_precaution:
            types = {array.dtype for array in arrays_in(expected) if holds_floats(array)}
            narrow = (for_type(share, dtype) for dtype in types if dtype.itemsize < 4)
            self._margin = max(self._margin, share, *narrow)
        if problem and share:
            problem = difference(expected, actual, share, self._typical(name))
        if problem and share and not tolerance.is_chosen and not self._source.is_random:
            others = [outputs[name] for outputs in nudged()]
            problem = difference(expected, actual, share, self._typical(name), others)
            self._unsteady.add(name)
            if others and is_mostly_unlike(expected, others[0], WIDEST):
                self._blind_spots[name] = _CHAOTIC
        return problem

    def _find_typical(self, name: str) -> float:
        usual = self._cases.trials[0].style.floats
        return typical_size(t.outputs[name] for t in self._cases.trials if t.style.floats == usual)

    @functools.cached_property
    def _nudged_session(self) -> Any:
        return self._source.edited_session(Rounding(self._source.model).nudge)

    def _nudged_runs(self, trial: Trial) -> list[dict[str, Any]]:
        size = sum(array.nbytes for array in arrays_in(trial.outputs))
        count = max(2, min(_NUDGED_RUNS, _MOST_NUDGED_BYTES // max(size, 1)))
        try:
            return [running.run(self._nudged_session, trial.feeds) for _ in range(count)]
        except ModelError:
            return []


def _interface(session: Any) -> tuple[list[str], list[str]]:
    outputs = [y.name for y in session.get_outputs() if not is_watcher(y.name)]
    return [x.name for x in session.get_inputs()], outputs


def _outputs(names: list[str]) -> str:
    return f"Output{'s' * (len(names) > 1)} " + some_of([f"'{name}'" for name in names])
