"""Whether a region deserves a second form, which only small requests take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.passes.batching.cost.model import Cost
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program import forks
from splitv_onnx.passes.batching.program.shapes import static_size
from splitv_onnx.passes.batching.program.terms import CONSTANT, GIVEN, TABLE
from splitv_onnx.passes.batching.search.trials import Chooser, Trial
from splitv_onnx.targets.emitting import Target

_IF_NANOSECONDS = 3500
_OLDEST_OPSET = 11
_LEAST_GAIN, _LEAST_GAIN_WITH_WEIGHTS = 0.1, 0.2
"""Of the whole model's time on a small request. An If hides its weights from a quantizer."""
_MOST_LOSS, _MOST_FORGONE = 0.025, 0.2
"""On a request just too large for the first form: against the source, and against having no If."""
_FEW_DOUBLED_BYTES, _MOST_DOUBLED_BYTES = 2**16, 2**25
_MOST_BYTES_A_TENSOR = 2**23
_MARGIN = 0.5
"""The costs know the point where two forms break even only roughly."""


class Fork(NamedTuple):
    trial: Trial
    measured: ir.Value
    bound: int


class _Times(NamedTuple):
    """Of a call of the whole model."""

    source: Cost
    unforked: Cost
    second_form: Cost


def choose(
    choosers: Sequence[Chooser], rival: Trial | None, source: Cost, view: View
) -> Fork | None:
    """`rival` is the form for all sizes, if one pays, and `source` the time of a whole run."""
    context = view.context
    if context.is_on_card or context.target is Target.PORTABLE or view.opset < _OLDEST_OPSET:
        return None
    if forks.is_for_many_rows(view.graph):
        return None
    unforked = source + rival.new - rival.old if rival else source
    region = max((each.cost_of(each.nodes) for each in choosers), key=sum, default=0 * source)
    if (region + unforked - source)[0] - _IF_NANOSECONDS < _LEAST_GAIN * unforked[0]:
        return None
    times = _Times(source, unforked, unforked if rival and _holds_in_a_branch(rival) else source)
    fork = _quickest(choosers, times, view)
    if fork or rival or context.variant:
        return fork
    # Other nodes may stand between a region's sinks, and then no one If can hold it all.
    parts = filter(None, (each.costliest_part() for each in choosers))
    return _quickest([part for part in parts if part.best()], times, view)


def _quickest(choosers: Sequence[Chooser], times: _Times, view: View) -> Fork | None:
    trials = [trial for chooser in choosers for trial in chooser.for_few_rows()]
    trials.sort(key=lambda each: (each.new - each.old)[0])
    found = (_fork(trial, times, view) for trial in trials if _can_fork(trial, view))
    return next(filter(None, found), None)


def moving(trial: Trial, view: View) -> list[ir.Node]:
    """Give the nodes of the form for many rows, in order.

    A split that others read too is made again inside, so that only they pay for it outside.
    So are all of a tensor's Slices, which are slower where they cannot be fused.
    """
    read = (value for node in trial.gone for value in node.inputs if value)
    nodes = trial.gone.union(
        filter(None, (value.producer() for value in read if view.piece(value)))
    )
    tilings = {id(tiles): tiles for tiles in map(view.tiles_with, nodes)}
    return sorted(nodes.union(*tilings.values()), key=view.position)


def _holds_in_a_branch(trial: Trial) -> bool:
    """There it cannot leave any of its work to the layers after it."""
    is_absorbed = any("is_absorbed" in term.attributes for term in trial.terms)
    return not is_absorbed and not any(sink.layers for sink in trial.sinks)


def _can_fork(trial: Trial, view: View) -> bool:
    """No large weights are stored twice, and no result is a view, which a branch would copy."""
    makers = [value.producer() for value in trial.results]
    return (
        not any(term.domain for term in trial.terms)
        and all(node in trial.gone and not has_trait(node, Trait.RESHAPES) for node in makers)
        and doubled_bytes(trial) <= _MOST_DOUBLED_BYTES
        and _is_one_piece(trial, view)
    )


def doubled_bytes(trial: Trial) -> float:
    constants = (term for term in trial.terms if term.op in (CONSTANT, TABLE))
    return sum((static_size(term.shape) or 0) * term.dtype.itemsize for term in constants)


def _is_one_piece(trial: Trial, view: View) -> bool:
    """Tell whether all that either form reads is there before any of the results."""
    later = set(trial.gone)
    for node, earlier in view.nodes.items():
        if not later.isdisjoint(earlier):
            later.add(node)
    inside = set(moving(trial, view))
    read = {each for node in inside for each in view.nodes[node]} - inside
    given = (term.attributes["value"] for term in trial.terms if term.op == GIVEN)
    return later.isdisjoint(read) and later.isdisjoint(value.producer() for value in given)


def _fork(trial: Trial, times: _Times, view: View) -> Fork | None:
    dims = view.dims
    measured = max(
        (term for term in trial.terms if term.op == GIVEN),
        key=lambda term: dims.huge_size(term.shape) * (not term.is_constant),
        default=None,
    )
    if measured is None or static_size(measured.shape) is not None:
        return None
    gains = times.unforked - (times.source + trial.new - trial.old)
    has_weights = doubled_bytes(trial) > _FEW_DOUBLED_BYTES
    least = _LEAST_GAIN_WITH_WEIGHTS if has_weights else _LEAST_GAIN
    if gains[0] - _IF_NANOSECONDS < least * times.unforked[0]:
        return None
    sizes = np.prod(dims.numbers(measured.shape), axis=1)
    largest = max(dims.huge_size(t.shape) * t.dtype.itemsize for t in trial.terms if t.inputs)
    affordable = max(dims.huge_size(measured.shape) * _MOST_BYTES_A_TENSOR / largest, 2 * sizes[0])
    limit = np.minimum((1 + _MOST_LOSS) * times.source, (1 + _MOST_FORGONE) * times.unforked)
    is_tuned = sizes[0] == sizes[-1]
    earliest = (
        sizes[0] if is_tuned else _crossing(sizes, times.second_form + _IF_NANOSECONDS - limit)
    )
    even = _crossing(sizes, gains)
    bound = min(max(_MARGIN * even, earliest), affordable)
    return (
        Fork(trial, measured.attributes["value"], int(bound) + 1)
        if earliest <= min(bound, even)
        else None
    )


def _crossing(sizes: np.ndarray, amounts: Cost) -> float:
    """Give the size at which the amounts fall below zero."""
    for run in np.flatnonzero(amounts < 0)[:1]:
        span = slice(max(run - 1, 0), run + 1)
        return float(np.interp(0, -amounts[span], sizes[span]))
    return np.inf
