"""Check an exported model against the framework's own outputs."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import onnx

from splitv_onnx.checking.comparison import difference
from splitv_onnx.converters import _examples, _quiet
from splitv_onnx.converters._inputs import Array, Feeds
from splitv_onnx.errors import ModelError, SplitVWarning, VerificationError
from splitv_onnx.runtime import library, running, sessions

Run: TypeAlias = Callable[[Feeds], Sequence[Array]]

# The relative difference allowed, by the coarsest type in the model.
_TOLERANCES = {onnx.TensorProto.BFLOAT16: 5e-2, onnx.TensorProto.FLOAT16: 1e-2}
_DEFAULT_TOLERANCE = 1e-3
_SKIP = "Pass verify=False to export without this check"
_BAKED = (
    "It agrees on the example, so probably a length or a value of the example was baked in: "
    "compute it with the framework's operators, not in Python, or leave that axis static"
)


class _NoAnswerError(Exception):
    """The framework refused every input that was offered."""


def check(model: onnx.ModelProto, example: Feeds, run: Run, framework: str) -> None:
    """Compare on `example`, or on made-up inputs if it is empty, then on other values and lengths.

    Raises VerificationError on a difference, and warns where the framework gives no answer.
    """
    try:
        first = _first_answer([example] if example else _examples.made_up(model), run)
    except _NoAnswerError as error:
        _warn(f"the model's values were not checked, since {framework} cannot run it: {error}")
        return
    compare = _comparer(model, framework)
    compare(*first, "Unless the net is random or holds state, the exporter is at fault")
    try:
        second = _first_answer(_examples.others(model, first[0]), run)
    except _NoAnswerError as error:
        _warn(
            f"the model was checked only on {_describe(first[0])}, "
            f"since {framework} refuses the other inputs that were tried: {error}"
        )
        return
    compare(*second, _BAKED)


def first_line(error: BaseException) -> str:
    """Give what an error says before its call stacks, skipping rules and headings."""
    lines = (line.strip(" -.") for line in str(error).splitlines())
    return next((line for line in lines if line and line[-1] != ":"), type(error).__name__)


def _first_answer(candidates: Iterable[Feeds], run: Run) -> tuple[Feeds, Sequence[Array]]:
    reasons = []
    for feeds in candidates:
        try:
            with _quiet.silenced():
                return feeds, run(feeds)
        except Exception as error:  # Each framework refuses an input with classes of its own.
            reasons.append(first_line(error))
    raise _NoAnswerError(reasons[0] if reasons else "there is no other input to try")


def _warn(message: str) -> None:
    warnings.warn(message, SplitVWarning, stacklevel=4)


def _describe(feeds: Feeds) -> str:
    return ", ".join(f"{name} of shape {list(array.shape)}" for name, array in feeds.items())


def _comparer(
    model: onnx.ModelProto, framework: str
) -> Callable[[Feeds, Sequence[Array], str], None]:
    try:
        with _quiet.silenced():
            has_kernel = bool(library.find_library())
            session = sessions.open_session(model, None, None, with_library=has_kernel)
    except ModelError as error:
        raise VerificationError(f"{error}. {_SKIP}") from error
    tolerance = _tolerance(model.graph)

    def compare(feeds: Feeds, expected: Sequence[Array], cause: str) -> None:
        where = f"on {_describe(feeds)}"
        try:
            with _quiet.silenced():
                used = {x.name: feeds[x.name] for x in session.get_inputs()}
                actual = running.runner(session, used)()
        except Exception as error:  # onnxruntime's error classes share no base.
            fault = f"{framework} runs, but the model fails: {first_line(error)}"
        else:
            fault = next(_faults(model, expected, actual, tolerance), "")
            fault = fault and f"the model differs from {framework}: {fault}"
        if fault:
            raise VerificationError(f"{where}, {fault}. {cause}. {_SKIP}")

    return compare


def _tolerance(graph: onnx.GraphProto) -> float:
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    types |= {tensor.data_type for tensor in graph.initializer}
    types |= {a.i for node in graph.node for a in node.attribute if a.name == "to"}
    return next((share for t, share in _TOLERANCES.items() if t in types), _DEFAULT_TOLERANCE)


def _faults(
    model: onnx.ModelProto, expected: Sequence[Array], actual: Sequence[Array], tolerance: float
) -> Iterator[str]:
    if len(actual) != len(expected):
        yield f"it has {len(actual)} outputs, not {len(expected)}"
    for value, want, got in zip(model.graph.output, expected, actual, strict=False):
        if found := difference(_like(want, got), got, tolerance):
            yield f"in output {value.name!r}, {found}"


def _like(want: Array, got: Array) -> Array:
    """Bridge what is only a habit: strings as bytes, and the width of a Python number."""
    if want.dtype.kind in "OS":
        decode = np.frompyfunc(lambda s: s.decode() if isinstance(s, bytes) else s, 1, 1)
        return np.asarray(decode(want), object)
    return want.astype(got.dtype) if want.ndim == 0 and want.dtype.kind == got.dtype.kind else want
