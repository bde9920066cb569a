"""Whether a region deserves a second form, which only small requests take."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from splitv_onnx.passes.batching.cost.model import Cost
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program import forks
from splitv_onnx.passes.batching.program.shapes import static_size
from splitv_onnx.passes.batching.program.terms import CONSTANT, TABLE
from splitv_onnx.passes.batching.search.trials import Trial
from splitv_onnx.targets.emitting import Target

_IF_NANOSECONDS = 3500
_OLDEST_OPSET = 11
_LEAST_GAIN = 0.2
"""Of the whole model's time on a small request. An If also hides the region from other tools."""
_MOST_LOSS = 0.02
_MOST_DOUBLED_BYTES = 2**24
_MOST_BYTES_A_TENSOR = 2**23
_MARGIN = 0.5
"""The costs know the point where two forms break even only roughly."""


class Fork(NamedTuple):
    trial: Trial
    measured: ir.Value
    bound: int


def choose(trials: Iterable[Trial], rival: Trial | None, whole: Cost, view: View) -> Fork | None:
    """`rival` is the form for all sizes, if one pays, and `whole` the time of the source."""
    context = view.context
    if context.is_on_card or context.target is Target.PORTABLE or view.opset < _OLDEST_OPSET:
        return None
    fitting = [] if forks.is_for_many_rows(view.graph) else list(filter(_can_fork, trials))
    trial = min(fitting, key=lambda each: (each.new - each.old)[0], default=None)
    inputs = [] if trial is None else [t for t in trial.terms if "value" in t.attributes]
    measured = max(
        inputs,
        key=lambda term: view.dims.huge_size(term.shape) * (not term.is_constant),
        default=None,
    )
    if trial is None or measured is None or static_size(measured.shape) is not None:
        return None
    otherwise = whole + (rival.new - rival.old if rival else 0)
    gains = otherwise - (whole + trial.new - trial.old)
    if gains[0] - _IF_NANOSECONDS < _LEAST_GAIN * otherwise[0]:
        return None
    sizes = np.prod(view.dims.numbers(measured.shape), axis=1)
    largest = max(view.dims.huge_size(t.shape) * t.dtype.itemsize for t in trial.terms if t.inputs)
    affordable = view.dims.huge_size(measured.shape) * _MOST_BYTES_A_TENSOR / largest
    bound = min(_MARGIN * _break_even(sizes, gains), max(affordable, 2 * sizes[0]))
    is_tuned = sizes[0] == sizes[-1]
    if not is_tuned and _MOST_LOSS * np.interp(bound, sizes, whole) < _IF_NANOSECONDS:
        return None
    return Fork(trial, measured.attributes["value"], int(bound) + 1) if bound >= sizes[0] else None


def _can_fork(trial: Trial) -> bool:
    """One result cannot be needed for the If's own inputs, and no large weights are stored twice."""
    is_plain = not any(sink.layers for sink in trial.sinks) and all(
        term.op != TABLE and not term.domain and "is_absorbed" not in term.attributes
        for term in trial.terms
    )
    constants = (term for term in trial.terms if term.op == CONSTANT)
    doubled = sum((static_size(term.shape) or 0) * term.dtype.itemsize for term in constants)
    return len(trial.results) == 1 and is_plain and doubled <= _MOST_DOUBLED_BYTES


def _break_even(sizes: np.ndarray, gains: Cost) -> float:
    for run in np.flatnonzero(gains < 0)[:1]:
        return float(np.interp(0, -gains[run - 1 : run + 1], sizes[run - 1 : run + 1]))
    return np.inf
