"""`verify`: run two models on the same inputs, and raise if they differ."""

from typing import Any

import onnx

from splitv_onnx import files, progress
from splitv_onnx.checking import card
from splitv_onnx.checking.analysed import RUNS_AS_WRITTEN, AnalysedModel
from splitv_onnx.checking.apart import process
from splitv_onnx.checking.compare import tolerance as tolerances
from splitv_onnx.checking.compare.tolerance import Tolerance
from splitv_onnx.checking.expectation import Expectation
from splitv_onnx.checking.inputs.columns import as_feeds
from splitv_onnx.checking.inputs.given import Shapes, check_given
from splitv_onnx.checking.inputs.lengths import refuse_oversize_given
from splitv_onnx.checking.per_request import RequestRows
from splitv_onnx.checking.trials import Trials
from splitv_onnx.domain.table import our_nodes
from splitv_onnx.errors import ModelError, UnavailableError, UsageError, VerificationError
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.repair.survey import TWINS
from splitv_onnx.runtime import library, sessions
from splitv_onnx.runtime.other_libraries import BrokenLibraryError, Libraries
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.splits.record import Fault
from splitv_onnx.targets.emitting import in_standard_ops
from splitv_onnx.text import one_line

_MOST_INLINED = 500
"""Past this many splits, onnxruntime takes far longer to inline the fallback than all the rest."""


class SourceCannotRun(VerificationError):
    """There is nothing to compare with."""


def verify(
    before: files.ModelSource,
    after: files.ModelSource,
    *,
    inputs: Any = None,
    shapes: Shapes | None = None,
    tolerance: float | None = None,
    libraries: Libraries = (),
    provider: str = "cpu",
) -> str:
    """Raise VerificationError unless the models agree, and return in words what was checked.

    Inputs that are not given are made up, at several shapes where dimensions are dynamic. Outputs
    must agree bit for bit, or within the relative `tolerance`. The default is 0, unless the
    models differ in their arithmetic nodes or compute in a type narrower than float32. Odd
    requests, such as an empty batch or a bad id, must be answered alike or refused by both.

    `inputs` is a DataFrame, or arrays or columns by name. Where `after` takes just one row of an
    input, `before` gets that row repeated. `libraries` names the other custom-op libraries that
    the models need. With `provider="cuda"`, `after` is also run on the card.
    """
    chosen = None if tolerance is None else tolerances.checked(tolerance)
    source = AnalysedModel(before, libraries=libraries)
    result = AnalysedModel(after, libraries=source.libraries)
    allowed = tolerances.for_rewrite(source.model, result.model, chosen=chosen)
    device = sessions.provider_named(provider)
    if device == sessions.CUDA and (problem := sessions.card_problem(_is_custom(result))):
        raise UnavailableError(problem)
    rows = RequestRows.between(source.model, result.model)
    given = rows.shortened(source.model, as_feeds(source.model, inputs), shapes or {})
    with process.sessions_closed():
        return _compare(source, result, *given, allowed, rows, device)


def verify_or_check(
    source: AnalysedModel,
    result: AnalysedModel,
    inputs: Feeds | None,
    shapes: Shapes | None,
    tolerance: Tolerance,
    rows: RequestRows,
    provider: str,
) -> str:
    """Verify a rewrite. If its source cannot run, check what can be checked and say so."""
    with progress.step("verifying"), process.sessions_closed():
        objection = _checker_objection(result)
        if objection and not _checker_objection(source):
            raise VerificationError(f"the result fails onnx.checker: {objection}")
        try:
            return _compare(source, result, inputs, shapes, tolerance, rows, provider)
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
        raise SourceCannotRun(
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


def _checker_objection(analysed: AnalysedModel) -> str | None:
    try:
        with files.loadable(analysed.source) as stored:
            # The full check follows every call of every function.
            onnx.checker.check_model(stored, full_check=not analysed.fan_out)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return one_line(error)
    return None


def _compare(
    before: AnalysedModel,
    after: AnalysedModel,
    inputs: Feeds | None,
    shapes: Shapes | None,
    tolerance: Tolerance,
    rows: RequestRows,
    provider: str,
) -> str:
    for twins in (fault for fault in after.faults if fault.code == TWINS):
        # It shows only with onnxruntime's rewrites on.
        raise VerificationError(f"the second model has a fault: {twins.cause}")
    expected, fault = _expectation(rows.reference(before), after, inputs, shapes, tolerance)
    ways = _ways_to_run(after)
    for way, with_library in ways.items():
        try:
            expected.check(way, with_library)
        except ModelError as error:
            raise VerificationError(
                f"the source runs, but on {way} the result does not: {error}"
            ) from error
        except VerificationError as error:
            if not rows:
                raise
            raise VerificationError(f"{error}. The result {rows}") from error
    remarks = [f"The result {rows}"] * bool(rows) + list(expected.findings.remarks())
    if provider == sessions.CUDA:
        remarks.append(card.check(expected.source, after, expected.findings.compared, tolerance))
    if fault:
        claim = (
            f"the source cannot run ({fault.cause}). Checked instead: the result runs, and matches "
            "the source's repair in standard ops"
        )
    elif expected.findings.shows_nothing:
        claim = "not verified: the outputs could not have shown a difference"
        return ". ".join([f"{claim} {expected.findings.places()}", *remarks])
    else:
        claim = "verified: the outputs match the source's"
    where = f", on {' and on '.join(ways)}" if _is_custom(after) else ""
    return ". ".join([f"{claim} {expected.findings.scope()}{where}", *remarks])


def _expectation(
    before: AnalysedModel,
    after: AnalysedModel,
    inputs: Feeds | None,
    shapes: Shapes | None,
    tolerance: Tolerance,
) -> tuple[Expectation, Fault | None]:
    """Run the source, or else its repair. Give the fault, if it was the repair."""
    check_given(before.model, inputs or {}, shapes or {})
    refuse_oversize_given(before.model, inputs or {}, shapes or {})
    blocking = [fault for fault in before.faults if fault.code not in RUNS_AS_WRITTEN]
    source = before
    try:
        try:
            if not blocking:
                return Expectation(before, after, inputs, shapes, tolerance), None
        except ModelError:
            if not before.faults:
                raise
        repaired = files.to_proto(in_standard_ops(files.load(before.source)))
        source = AnalysedModel(repaired, libraries=before.libraries)
        return Expectation(source, after, inputs, shapes, tolerance), (blocking or before.faults)[0]
    except BrokenLibraryError:
        raise
    except (ModelError, UsageError) as error:
        if shapes and not inputs and _runs_at_some_shape(source):
            raise UsageError(f"the source runs, but not at the given shapes: {error}") from error
        raise SourceCannotRun(f"the source cannot run: {error}") from error


def _runs_at_some_shape(source: AnalysedModel) -> bool:
    try:
        Trials(source.exact_session(with_library=True), source.feed_maker(None, None)).first()
    except (ModelError, UsageError):
        return False
    return True


def _is_custom(analysed: AnalysedModel) -> bool:
    return bool(our_nodes(analysed.model))


def _ways_to_run(after: AnalysedModel) -> dict[str, bool]:
    """Name each way in which users will run the model, with whether it loads the library."""
    ways = {}
    if _is_custom(after) and library.find_library():
        ways["the kernel library"] = True
    has_fallback = any(function.domain == DOMAIN for function in after.model.functions.values())
    if not ways or (has_fallback and len(after.found) <= _MOST_INLINED):
        ways["stock onnxruntime"] = False
    return ways
