"""Check an exported model against the framework's own outputs."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import onnx

from splitv_onnx.checking import cases
from splitv_onnx.checking.apart import process
from splitv_onnx.checking.apart.session import Session
from splitv_onnx.checking.compare import tolerance
from splitv_onnx.checking.compare.outputs import difference, holds_floats, typical_size
from splitv_onnx.converters import _quiet
from splitv_onnx.converters._examples import Examples
from splitv_onnx.converters._inputs import Array, Feeds
from splitv_onnx.errors import ModelError, SplitVWarning, VerificationError
from splitv_onnx.runtime import library, running
from splitv_onnx.text import some_of

Run: TypeAlias = Callable[[Feeds], Sequence[Array]]

# A frame, with the lines of code that stand further in below it.
_FRAME = re.compile(r'^([ \t]*)File ".*", line \d+.*(\n\1[ \t]+.*)*', re.MULTILINE)
_SKIP = "Pass verify=False to export without this check"
_EXPORTER = "Unless the net is random or holds state, the exporter is at fault"
_AT_ONE = (
    "It agrees at other lengths, so probably the net treats a length of 1 apart, as a squeeze "
    "without an axis does: name the axis, or leave it static"
)
_BAKED = (
    "It agrees on the example, so probably a length or a value of the example was baked in: "
    "compute it with the framework's operators, not in Python, or leave that axis static"
)


class _NoAnswerError(Exception):
    """The framework refused every input that was offered."""


class _RefusedError(Exception):
    """The export refused an input."""


def check(model: onnx.ModelProto, example: Feeds, run: Run, framework: str) -> None:
    """Compare on `example`, or on made-up inputs if it is empty, then on other values and lengths.

    Raises VerificationError on a difference, and warns where the framework gives no answer.
    """
    with process.sessions_closed():
        _check(model, example, run, framework)


def _check(model: onnx.ModelProto, example: Feeds, run: Run, framework: str) -> None:
    examples = Examples(model)
    comparer = _Comparer(model, examples, framework)
    try:
        first = _first_answer([example] if example else examples.made_up(), run)
    except _NoAnswerError as error:
        _warn(f"the model's values were not checked, since {framework} cannot run it: {error}")
        return
    comparer.compare(*first, _EXPORTER)
    try:
        comparer.compare(*_first_answer(examples.others(first[0]), run), _BAKED)
    except _NoAnswerError as error:
        _warn(
            f"the model was checked only on {_describe(first[0])}, "
            f"since {framework} refuses the other inputs that were tried: {error}"
        )
        return
    with contextlib.suppress(_NoAnswerError):
        feeds, expected = _first_answer(examples.with_ones(first[0]), run)
        if failure := comparer.failure(feeds):
            _warn(f"the model fails on {_describe(feeds)}, where {framework} runs: {failure}")
        elif len(expected) == len(first[1]):  # A chunk of so little may give fewer pieces.
            comparer.compare(feeds, expected, _AT_ONE)
    for feeds in itertools.takewhile(lambda _: comparer.blank(), examples.louder(first[0])):
        with contextlib.suppress(_NoAnswerError):
            comparer.compare(*_first_answer([feeds], run), _EXPORTER)
    if blank := comparer.blank():
        _warn(
            f"the values of {some_of(blank)} were not checked, since they came out empty or all "
            "NaN on every input tried; export with an example on which they do not"
        )


def first_line(error: BaseException) -> str:
    """Give what an error says, skipping rules, headings and the frames of call stacks."""
    lines = (line.strip(" -.") for line in _FRAME.sub("", str(error)).splitlines())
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
    warnings.warn(message, SplitVWarning, stacklevel=5)


def _describe(feeds: Feeds) -> str:
    return ", ".join(f"{name} of shape {list(array.shape)}" for name, array in feeds.items())


class _Comparer:
    def __init__(self, model: onnx.ModelProto, examples: Examples, framework: str) -> None:
        self._model, self._examples, self._framework = model, examples, framework
        self._tolerance = tolerance.for_export(examples.analysed.model)
        self._seen: dict[str, list[Array]] = {value.name: [] for value in model.graph.output}

    def compare(self, feeds: Feeds, expected: Sequence[Array], cause: str) -> None:
        try:
            actual = self._run(feeds)
        except _RefusedError as error:
            fault = f"{self._framework} runs, but the model fails: {error}"
        else:
            fault = next(self._faults(feeds, expected, actual, cause), "")
            fault = fault and f"the model differs from {self._framework}: {fault}"
        if fault:
            raise VerificationError(f"on {_describe(feeds)}, {fault}. {cause}. {_SKIP}")

    def failure(self, feeds: Feeds) -> str | None:
        try:
            self._run(feeds)
        except _RefusedError as error:
            return str(error)
        return None

    def blank(self) -> list[str]:
        """Name the outputs that have held no number so far."""
        looks = {n: cases.look_of(self._seen[n]) for n in self._examples.analysed.telling_outputs}
        return [repr(n) for n, look in looks.items() if look in (cases.EMPTY, cases.NO_NUMBERS)]

    @functools.cached_property
    def _session(self) -> Session:
        try:
            return Session(self._model, with_library=bool(library.find_library()), rewrites=True)
        except ModelError as error:
            raise VerificationError(f"{error}. {_SKIP}") from error

    def _run(self, feeds: Feeds) -> list[Array]:
        session = self._session
        try:
            used = {x.name: feeds[x.name] for x in session.get_inputs()}
            return running.runner(session, used)()
        except Exception as error:  # onnxruntime's error classes share no base.
            raise _RefusedError(first_line(error)) from error

    def _faults(
        self, feeds: Feeds, expected: Sequence[Array], actual: Sequence[Array], cause: str
    ) -> Iterator[str]:
        if len(actual) != len(expected):
            yield f"it has {len(actual)} outputs, not {len(expected)}"
        for value, answer, got in zip(self._model.graph.output, expected, actual, strict=False):
            want, seen = _like(answer, got), self._seen[value.name]
            seen.append(want)
            allowed = self._tolerance.by_output[value.name], typical_size(seen)
            found = difference(want, got, *allowed)
            if found and holds_floats(want) and want.shape == np.shape(got):
                # No standard gives the mean of an empty piece, or the variance of one number.
                is_open = ~np.isfinite(want) & (cause == _AT_ONE or self._examples.is_short(feeds))
                found = difference(np.where(is_open, got, want).astype(want.dtype), got, *allowed)
            if found:
                yield f"in output {value.name!r}, {found}"


def _like(want: Array, got: Array) -> Array:
    """Bridge what is only a habit: strings as bytes, and the width of a Python number."""
    if want.dtype.kind in "OS":
        decode = np.frompyfunc(lambda s: s.decode() if isinstance(s, bytes) else s, 1, 1)
        return np.asarray(decode(want), object)
    return want.astype(got.dtype) if want.ndim == 0 and want.dtype.kind == got.dtype.kind else want
