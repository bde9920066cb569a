"""`verify`: run two models on the same inputs, and raise if they differ."""

import contextlib
import dataclasses
import itertools
from typing import Any

import onnx

from splitv_onnx import files, progress
from splitv_onnx.checking import trials
from splitv_onnx.checking.analysed import RUNS_AS_WRITTEN, AnalysedModel
from splitv_onnx.checking.comparison import difference
from splitv_onnx.checking.tolerance import has_same_arithmetic, tolerance_for
from splitv_onnx.checking.user_inputs import Shapes
from splitv_onnx.domain.table import our_nodes
from splitv_onnx.errors import ModelError, UsageError, VerificationError
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.repair.survey import TWINS
from splitv_onnx.runtime import library, running
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.targets.emitting import in_standard_ops
from splitv_onnx.text import one_line

_MOST_INLINED = 500
"""Past this many splits, onnxruntime takes far longer to inline the fallback than all the rest."""

_Interface = tuple[list[str], list[str]]


@dataclasses.dataclass
class _Expectation:
    interface: _Interface
    cases: list[tuple[Feeds, dict[str, Any]]]
    lacks_second_shape: bool


class SourceCannotRun(VerificationError):
    """There is nothing to compare with."""


def verify(
    before: files.ModelSource,
    after: files.ModelSource,
    *,
    inputs: Feeds | None = None,
    shapes: Shapes | None = None,
    tolerance: float | None = None,
) -> str:
    """Raise VerificationError unless the models agree, and return in words what was checked.

    Inputs that are not given are made up, at two shapes where dimensions are dynamic. Outputs
    must agree bit for bit, or within the relative `tolerance`. The default is 0,
    or 1e-4 if the models differ in their arithmetic nodes.
    """
    if tolerance is not None and not tolerance >= 0:
        raise UsageError(f"the tolerance must be 0 or more, got {tolerance}")
    return _compare(AnalysedModel(before), AnalysedModel(after), inputs, shapes, tolerance)


def verify_or_check(
    source: AnalysedModel,
    result: AnalysedModel,
    inputs: Feeds | None,
    shapes: Shapes | None,
    tolerance: float | None,
) -> str:
    """Verify a rewrite. If its source cannot run, check what can be checked and say so."""
    with progress.step("verifying"):
        objection = _checker_objection(result.source)
        if objection and not _checker_objection(source.source):
            raise VerificationError(f"the result fails onnx.checker: {objection}")
        try:
            return _compare(source, result, inputs, shapes, tolerance)
        except SourceCannotRun as error:
            if inputs:
                raise
            return _check_alone(source, result, objection, error)


def _check_alone(
    source: AnalysedModel, result: AnalysedModel, objection: str | None, why: Exception
) -> str:
    refusal = _runtime_objection(result)
    if refusal and not source.faults and not _runtime_objection(source):
        raise VerificationError(f"the source loads, but the result does not: {refusal}")
    outcomes = {"passes onnx.checker": objection, "loads in onnxruntime": refusal}
    passed = [check for check, failure in outcomes.items() if not failure]
    if not passed:
        raise VerificationError(
            f"{why}. The result fails onnx.checker too, so nothing could be verified: "
            f"{objection}. Pass --no-verify to write it all the same"
        )
    return f"not compared: {why}. Checked instead: the result {' and '.join(passed)}"


def _runtime_objection(analysed: AnalysedModel) -> str | None:
    try:
        analysed.exact_session(with_library=True)
    except ModelError as error:
        return str(error)
    return None


def _checker_objection(model: files.ModelSource) -> str | None:
    try:
        with files.loadable(model) as stored:
            onnx.checker.check_model(stored, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return one_line(error)
    return None


def _compare(
    before: AnalysedModel,
    after: AnalysedModel,
    inputs: Feeds | None,
    shapes: Shapes | None,
    tolerance: float | None,
) -> str:
    for fault in after.faults:
        if fault.code == TWINS:  # It shows only with onnxruntime's rewrites on.
            raise VerificationError(f"the second model has a fault: {fault.cause}")
    if tolerance is None:
        tolerance = tolerance_for(has_same_arithmetic(before.model, after.model))
    expected, against = _expected_outputs(before, after, inputs, shapes)
    ways = _ways_to_run(after)
    for way, with_library in ways.items():
        _check_outputs(after, with_library, way, expected, tolerance)
    margin = f"within {tolerance:g} (relative)" if tolerance else "bit for bit"
    tried = " and ".join({running.describe(feeds): None for feeds, _ in expected.cases})
    return (
        f"{against} {margin} at {tried}"
        + (" (no second shape ran)" if expected.lacks_second_shape else "")
        + (f", on {' and on '.join(ways)}" if _is_custom(after) else "")
    )


def _check_interface(expected: _Interface, session: Any) -> None:
    for what, old, new in zip(("inputs", "outputs"), expected, _interface(session), strict=True):
        if old != new:
            raise VerificationError(f"the {what} differ: {one_line(old)} became {one_line(new)}")


def _interface(session: Any) -> _Interface:
    return [x.name for x in session.get_inputs()], [y.name for y in session.get_outputs()]


def _expected_outputs(
    before: AnalysedModel, after: AnalysedModel, inputs: Feeds | None, shapes: Shapes | None
) -> tuple[_Expectation, str]:
    """Run the source, or if a fault stops it, its repair. Say in words which it was."""
    blocking = [fault for fault in before.faults if fault.code not in RUNS_AS_WRITTEN]
    try:
        if not blocking:
            expected = _expectation(before, after, before, inputs, shapes)
            return expected, "verified: the outputs match the source's"
    except SourceCannotRun:
        if not before.faults:
            raise
    try:
        repaired = AnalysedModel(files.to_proto(in_standard_ops(files.load(before.source))))
    except ModelError as error:
        raise SourceCannotRun(f"the source cannot run: {error}") from error
    return _expectation(before, after, repaired, inputs, shapes), (
        f"the source cannot run ({(blocking or before.faults)[0].cause}). Checked instead: the "
        "result runs, and matches the source's repair in standard ops"
    )


def _expectation(
    before: AnalysedModel,
    after: AnalysedModel,
    reference: AnalysedModel,
    inputs: Feeds | None,
    shapes: Shapes | None,
) -> _Expectation:
    chosen = before.feed_maker(inputs, shapes, after)
    try:
        session = reference.exact_session(with_library=True)
        cases = list(itertools.islice(trials.working_feeds(session, chosen), 2))
    except (ModelError, UsageError) as error:
        raise SourceCannotRun(f"the source cannot run: {error}") from error
    is_short = len(cases) < 2 and chosen.lengths.is_dynamic
    if len(cases) < 2 and (inputs or shapes):
        # The user's shapes are one point; a dynamic model has to hold at another too.
        free = before.feed_maker(None, None, after)
        is_short = free.lengths.is_dynamic
        with contextlib.suppress(ModelError, UsageError):
            others = trials.working_feeds(session, free) if is_short else ()
            tried = running.describe(cases[0][0])
            cases += itertools.islice((c for c in others if running.describe(c[0]) != tried), 1)
        is_short = is_short and len(cases) < 2
    if flipped := chosen.with_flags_flipped(cases[0][0]):
        with contextlib.suppress(ModelError):
            cases.append((flipped, running.run(session, flipped)))
    if reference.is_random:  # Failed attempts have used up draws.
        session = reference.exact_session(with_library=True)
        cases = [(feeds, running.run(session, feeds)) for feeds, _ in cases]
    return _Expectation(_interface(session), cases, is_short)


def _is_custom(analysed: AnalysedModel) -> bool:
    return bool(our_nodes(analysed.model))


def _ways_to_run(after: AnalysedModel) -> dict[str, bool]:
    """Name each way in which users will run the model, with whether it loads the library."""
    ways = {}
    if _is_custom(after) and library.find_library():
        ways["the kernel"] = True
    has_fallback = any(function.domain == DOMAIN for function in after.model.functions.values())
    if not ways or (has_fallback and len(after.found) <= _MOST_INLINED):
        ways["stock onnxruntime"] = False
    return ways


def _check_outputs(
    after: AnalysedModel, with_library: bool, way: str, expectation: _Expectation, tolerance: float
) -> None:
    try:
        session = after.exact_session(with_library)
        _check_interface(expectation.interface, session)
        for feeds, expected in expectation.cases:
            for name, actual in running.run(session, feeds).items():
                if problem := difference(expected[name], actual, tolerance):
                    at = running.describe(feeds)
                    raise VerificationError(f"output '{name}' differs at {at} on {way}: {problem}")
    except ModelError as error:
        raise VerificationError(
            f"the source runs, but on {way} the result does not: {error}"
        ) from error
