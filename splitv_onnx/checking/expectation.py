"""What a source does with the chosen requests, and whether a result does the same."""

import dataclasses
import functools

from splitv_onnx.checking import cases, excuses
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.apart.session import Outcome, Session, is_crash
from splitv_onnx.checking.branches.search import Branches
from splitv_onnx.checking.compare.outputs import outline
from splitv_onnx.checking.compare.tolerance import Tolerance
from splitv_onnx.checking.inputs import oddities
from splitv_onnx.checking.inputs.axes import Axes
from splitv_onnx.checking.inputs.given import Shapes
from splitv_onnx.checking.inputs.oddities import Request
from splitv_onnx.checking.matching import Matcher, Outputs
from splitv_onnx.checking.pieces import is_watcher
from splitv_onnx.checking.requests import Requests
from splitv_onnx.checking.trials import Trials
from splitv_onnx.checking.verdict import Findings
from splitv_onnx.errors import ModelError, VerificationError
from splitv_onnx.runtime import running
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.text import one_line

_RESULTS_LEEWAY = 3
"""Times the memory and the time that the source may take for an odd request."""
_MOST_REWRITTEN_NODES = 20_000
"""onnxruntime's rewrites take minutes on graphs far larger."""
_CLAMPS = "the target portable clamps a dimension that is too short"
_UNCHECKED = "onnxruntime's Concat does not check an empty input"


@dataclasses.dataclass(frozen=True)
class _Objection:
    words: str
    excuse: str | None = None
    """Why the difference is allowed, if it is."""


class Expectation:
    """Raises ModelError or UsageError if the source does not run."""

    def __init__(
        self,
        source: AnalysedModel,
        result: AnalysedModel,
        inputs: Feeds | None,
        shapes: Shapes | None,
        tolerance: Tolerance,
    ) -> None:
        self.source, self._result = source, result
        self._for_source, self._for_result = excuses.Excuses(source), excuses.Excuses(result)
        session = source.watched_session()
        self._interface = _interface(session)
        try:
            self._choose(session, inputs, shapes)
        except ModelError:
            # The result's splits may state a length that the source only implies.
            if not result.found:
                raise
            self._choose(session, inputs, shapes, result)
        trials = self._cases.trials
        self._requests = Requests(source, self._free, trials, bool(inputs or shapes))
        self._detours: list[Feeds] = []
        self._refused_detours: list[tuple[Request, Outcome]] = []
        unentered = self._enter_branches()
        if source.is_random:  # Failed attempts have used up draws.
            session = source.exact_session(with_library=True)
            for trial in trials:
                trial.outputs = running.run(session, trial.feeds)
        self._matcher = Matcher(source, trials, tolerance)
        self.findings = Findings(source, self._cases, self._matcher, unentered)

    def check(self, way: str, with_library: bool) -> None:
        """Raise VerificationError on a difference, and ModelError if the result does not load."""
        session = self._result.exact_session(with_library)
        pairs = zip(("inputs", "outputs"), self._interface, _interface(session), strict=True)
        for what, old, new in pairs:
            if old != new:
                raise VerificationError(
                    f"the {what} differ: {one_line(old)} became {one_line(new)}"
                )
        self._check_trials(session, way)
        for request, expected in self._odd:
            actual = session.attempt(request.feeds, _RESULTS_LEEWAY)
            objection = self._objection(request.feeds, expected, actual, way, is_odd=True)
            if objection and not objection.excuse:
                raise VerificationError(f"with {request.what}, {objection.words}")
            self.findings.note_odd(request, expected, objection.excuse if objection else None)
        session.close()
        self._check_with_rewrites(way, with_library)

    def _choose(
        self, session: Session, inputs: Feeds | None, shapes: Shapes | None, *others: AnalysedModel
    ) -> None:
        source, pieces = self.source, self.source.pieces
        chosen = free = Trials(
            session, source.feed_maker(inputs, shapes, *others), pieces.shortfall
        )
        if inputs or shapes:  # They are one point; a dynamic model has to hold at others too.
            free = Trials(session, source.feed_maker(None, None, *others), pieces.shortfall)
        self._free, self._cases = free, cases.Cases(chosen, free, source)

    def _enter_branches(self) -> dict[str, bool]:
        """Add trials for the branches of both models, and name those that stay out of reach."""
        trials, base = self._cases.trials, self._requests.base
        theirs, ours = Branches(self.source), Branches(self._result)
        is_alike = ours.forks == theirs.forks
        unentered: dict[str, bool] = {}
        for branches in [theirs] if is_alike else [theirs, ours]:
            known = [base.feeds, *(trial.feeds for trial in trials if trial is not base)]
            branches.explore(known, self._free.maker.effort, self._adopt)
            whose = " in the result" * (branches is ours)
            left = branches.unentered()
            unentered |= {name + whose: left[name] for name in left if name not in unentered}
        return unentered

    def _adopt(self, feeds: Feeds) -> bool:
        outcome = self._free.attempt(feeds)
        if isinstance(outcome, dict):
            trial = dataclasses.replace(self._requests.base, feeds=feeds, outputs=outcome)
            self._cases.trials.append(trial)
            self._detours.append(feeds)
        elif not is_crash(outcome):
            request = Request(oddities.BRANCH, "inputs chosen to enter a branch", feeds)
            self._refused_detours.append((request, outcome))
        return not is_crash(outcome)

    @functools.cached_property
    def _odd(self) -> list[tuple[Request, Outcome]]:
        return [*self._refused_detours, *self._requests.with_outcomes(self._detours)]

    def _check_trials(self, session: Session, way: str) -> None:
        objections = []
        for trial in self._cases.trials:
            actual = session.attempt(trial.feeds, leeway=None)
            if objection := self._objection(trial.feeds, trial.outputs, actual, way, is_odd=False):
                objections.append(objection)
                # With every trial excused, nothing would have been compared.
                if not objection.excuse or len(objections) == len(self._cases.trials):
                    raise VerificationError(objection.words)
                self.findings.note_excused(trial, objection.excuse)

    def _objection(
        self, feeds: Feeds, expected: Outcome, actual: Outcome, way: str, is_odd: bool
    ) -> _Objection | None:
        if isinstance(actual, ModelError):
            return self._to_failure(feeds, expected, actual, way)
        if isinstance(expected, ModelError):
            essence = self._for_source.in_essence(feeds)
            if not isinstance(essence, dict):
                return self._to_answer(feeds, essence or expected, actual, way)
            expected = essence
        return self._to_values(feeds, expected, actual, way, is_odd)

    def _to_failure(
        self, feeds: Feeds, expected: Outcome, actual: ModelError, way: str
    ) -> _Objection | None:
        if isinstance(expected, ModelError):
            words = f"the source fails cleanly, but on {way} the result does not: {actual}"
            return _Objection(words) if is_crash(actual) else None
        words = f"the source runs, but on {way} the result does not: {actual}"
        return _Objection(words, None if is_crash(actual) else self._excuse_to_refuse(feeds))

    def _excuse_to_refuse(self, feeds: Feeds) -> str | None:
        if Axes(self.source.model, feeds).name_with_two_lengths:
            return "the result refuses two lengths for one named dimension"
        if self._for_source.clamps(feeds):
            return _CLAMPS
        return _UNCHECKED if self._for_source.skips_a_check(feeds) else None

    def _to_answer(
        self, feeds: Feeds, refusal: ModelError, actual: Outputs, way: str
    ) -> _Objection:
        words = f"the result answers on {way}, where the source refuses: {refusal}"
        return _Objection(words, self._excuse_to_answer(feeds, refusal, actual))

    def _excuse_to_answer(self, feeds: Feeds, refusal: ModelError, actual: Outputs) -> str | None:
        if is_crash(refusal):
            return "the result answers where the source crashes or runs out of time or memory"
        if accident := excuses.accident(refusal, feeds, actual):
            return f"the result answers {accident}"
        # A rule may have left a Slice for one piece alone, which bears no mark.
        if self._for_result.clamps(feeds) or (
            self._result.is_portable
            and excuses.is_too_short(refusal, feeds, self._requests.base.feeds)
        ):
            return _CLAMPS
        return _UNCHECKED if self._for_result.skips_a_check(feeds) else None

    def _to_values(
        self, feeds: Feeds, expected: Outputs, actual: Outputs, way: str, is_odd: bool
    ) -> _Objection | None:
        if is_odd and self.source.is_random:  # A refusal uses up some draws, and not the same.
            found = _other_outline(expected, actual)
        else:
            found = self._matcher.first_difference(feeds, expected, actual, is_odd)
        if not found:
            return None
        words = f"output '{found[0]}' differs at {running.describe(feeds)} on {way}: {found[1]}"
        if excuses.is_misshapen_nothing(expected[found[0]], actual[found[0]]):
            return _Objection(words, "this onnxruntime gives an empty result the wrong shape")
        if self._for_source.meets_nan_in_a_maximum(feeds):
            return _Objection(words, "ONNX leaves a maximum over a NaN open")
        return _Objection(words, _UNCHECKED if self._for_source.skips_a_check(feeds) else None)

    def _check_with_rewrites(self, way: str, with_library: bool) -> None:
        """Send the empty batches as users will, since some fused kernels crash on them."""
        empty = [pair for pair in self._odd if pair[0].kind == oddities.EMPTY_BATCH]
        if not empty or len(self._result.model.graph) > _MOST_REWRITTEN_NODES:
            return
        way += " with onnxruntime's rewrites on"
        try:
            session = self._result.rewritten_session(with_library)
        except ModelError as error:
            if self._rewritten_source:
                raise VerificationError(
                    f"the source loads, but on {way} the result does not: {error}"
                ) from error
            return
        for request, plain in empty:
            feeds = request.feeds
            actual = session.attempt(feeds, _RESULTS_LEEWAY)
            if self._objection_to_outline(feeds, plain, actual, way) and self._rewritten_source:
                expected = self._rewritten_source.attempt(feeds)
                if words := self._objection_to_outline(feeds, expected, actual, way):
                    raise VerificationError(f"with {request.what}, {words}")
        session.close()

    def _objection_to_outline(
        self, feeds: Feeds, expected: Outcome, actual: Outcome, way: str
    ) -> str | None:
        """Those rewrites round otherwise, and drop checks, so only failures and shapes count."""
        if is_crash(expected):
            return None
        if isinstance(actual, ModelError):
            objection = self._to_failure(feeds, expected, actual, way)
            return objection.words if objection and not objection.excuse else None
        found = isinstance(expected, dict) and _other_outline(expected, actual)
        if not found or self._for_source.skips_a_check(feeds):
            return None
        if isinstance(expected, dict) and excuses.is_misshapen_nothing(
            expected[found[0]], actual[found[0]]
        ):
            return None
        return f"output '{found[0]}' differs on {way}: {found[1]}"

    @functools.cached_property
    def _rewritten_source(self) -> Session | None:
        try:
            return self.source.rewritten_session(with_library=True)
        except ModelError:
            return None


def _other_outline(expected: Outputs, actual: Outputs) -> tuple[str, str] | None:
    for name, found in actual.items():
        if (new := outline(found)) != (old := outline(expected[name])):
            shapes = (one_line([*map(list, each)])[1:-1] for each in (new, old))
            return name, f"its shape is {', not '.join(shapes)}"
    return None


def _interface(session: Session) -> tuple[list[str], list[str]]:
    outputs = [y.name for y in session.get_outputs() if not is_watcher(y.name)]
    return [x.name for x in session.get_inputs()], outputs
