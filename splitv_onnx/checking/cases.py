"""Choosing the inputs on which two models are compared."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.compare.outputs import arrays_in, holds_floats
from splitv_onnx.checking.inputs import values
from splitv_onnx.checking.inputs.axes import shape_of
from splitv_onnx.checking.inputs.effort import BUDGET, Effort
from splitv_onnx.checking.inputs.tracing import InputShapes
from splitv_onnx.checking.inputs.values import Style
from splitv_onnx.checking.trials import Trial, Trials
from splitv_onnx.errors import ModelError, UsageError
from splitv_onnx.runtime.running import shapes_in

_LEAST_TURNS, _MOST_TURNS = 3, 512
_BATCHES = 128
"""So many first runs in one, for the units that rarely fire."""
_MOST_OUTPUT_BYTES = 2**25
_MOST_DOUBLINGS = 20
_MOST_GROWTH = 64
EMPTY, NO_NUMBERS, UNMOVED = "empty", "all NaN or infinite", "one constant"


class Cases:
    """`chosen` keeps to what the user gave. `free` makes up everything, and may be the same."""

    def __init__(self, chosen: Trials, free: Trials, source: AnalysedModel) -> None:
        self._chosen, self._free, self._source = chosen, free, source
        first = chosen.first()
        self.trials = [first if chosen is not free else lengthened(free, first)]
        self.lacks_second_shape, self.pinned = False, free.maker.lengths.pinned
        if free.maker.lengths.is_dynamic or chosen is free:
            with contextlib.suppress(ModelError, UsageError):
                self._add_shapes()
        if chosen.maker.makes_any:
            self._add_values()
            self._look_further()

    def blind_spots(self) -> dict[str, str]:
        """Name the outputs that showed nothing in any trial, each with how it looked."""
        names = self._source.telling_outputs
        looks = {name: look_of([trial.outputs[name] for trial in self.trials]) for name in names}
        return {name: look for name, look in looks.items() if look}

    def _add_shapes(self) -> None:
        free, base, lengths = self._free, self.trials[0], self._free.maker.lengths
        if not lengths.is_dynamic:
            return
        self.lacks_second_shape = True
        if free is not self._chosen:
            shapes = lengths.of_arrays({name: shape_of(fed) for name, fed in base.feeds.items()})
            base = dataclasses.replace(base, shapes=shapes)
            if base.shortfall and (longer := lengthened(free, base)) is not base:
                self.trials.append(base := longer)
        near, ladder = lengths.near(base.shapes), free.maker.ladder()
        far = (shapes for shapes in ladder if shapes != base.shapes)
        others = self._running(itertools.chain(near, far), base)
        self.trials += itertools.islice((t for t in others if t.shortfall <= base.shortfall), 1)
        for trial in self._running(lengths.with_ones(base.shapes), base):
            self.trials.append(trial)
            if not trial.shortfall and work_of(free.maker.effort, base) > BUDGET:
                break
        self.lacks_second_shape = len({shapes_in(trial.feeds) for trial in self.trials}) < 2

    def _running(self, candidates: Iterable[InputShapes], like: Trial) -> Iterator[Trial]:
        styles = functools.partial(self._free.maker.styles, start=like.style)
        return filter(None, (self._free.at(shapes, styles(shapes)) for shapes in candidates))

    def _add_values(self) -> None:
        """Run further values while that is cheap, until every row of every table has been read."""
        trials, base, maker = self._chosen, self.trials[0], self._chosen.maker
        if flipped := maker.with_flags_flipped(base.feeds):
            self._add(trials.on(base.shapes, base.style, flipped))
        needed, effort, work = maker.turns(base.shapes), maker.effort, work_of(maker.effort, base)
        size = sum(array.nbytes for array in arrays_in(base.outputs))
        room = min(BUDGET / max(work, 1), _MOST_OUTPUT_BYTES / max(size, 1))  # In first runs.
        wanted = min(max(needed, _BATCHES), int(room / len(values.SPREADS)))
        times = maker.lengths.batch_growth(base.shapes, wanted)
        shapes = maker.lengths.with_batch(base.shapes, times)
        if times == 1 or not self._add(trials.on(shapes, base.style)):
            shapes, times = base.shapes, 1
        turns = max(-(-needed // times), _LEAST_TURNS)
        turns = min(turns, _MOST_TURNS, int(min(room / times, BUDGET / effort.overhead)))
        spreads = values.SPREADS if base.style == values.WILD else [base.style.floats]
        for turn in range(1, turns):
            style = dataclasses.replace(base.style, floats=spreads[turn % len(spreads)], turn=turn)
            self._add(trials.on(shapes, style))
        if needed:
            negative = dataclasses.replace(base.style, has_negative_ids=True)
            self._add(trials.on(base.shapes, negative))

    def _look_further(self) -> None:
        """Try other values, and then larger shapes, for as long as something stays hidden."""
        trials, base = self._chosen, self.trials[0]
        hidden, nans = len(self.blind_spots()), base.nan_count
        loud = [dataclasses.replace(base.style, floats=floats) for floats in values.LOUD]
        styles: list[Style] = [*trials.maker.styles(base.shapes), *loud]
        larger = (trials.maker.lengths.scaled(base.shapes, times) for times in (4, 16, 64))
        attempts = [(base.shapes, style) for style in styles if style != base.style]
        attempts += [
            (shapes, style)
            for shapes in (larger if hidden else ())
            if shapes != base.shapes and trials.maker.effort.of(shapes) <= BUDGET
            for style in (base.style, loud[0])
        ]
        for shapes, style in attempts:
            if not hidden and not (nans and shapes == base.shapes):
                return
            if trial := self._add(trials.on(shapes, style)):
                left = len(self.blind_spots())
                if left < hidden or (shapes == base.shapes and trial.nan_count < nans):
                    hidden, nans = left, min(nans, trial.nan_count)
                else:
                    self.trials.pop()

    def _add(self, trial: Trial | None) -> Trial | None:
        self.trials += [trial] if trial else []
        return trial


def lengthened(trials: Trials, trial: Trial) -> Trial:
    """Double the dimensions that make a piece come out short, while the run stays affordable."""
    lengths, effort = trials.maker.lengths, trials.maker.effort
    most = max(4 * BUDGET, _MOST_GROWTH * effort.of(trial.shapes))
    for _ in range(_MOST_DOUBLINGS):
        candidates = (s for s in lengths.doubled(trial.shapes) if effort.of(s) <= most)
        runs = (trials.on(shapes, trial.style) for shapes in candidates if trial.shortfall)
        longer = next((run for run in runs if run and run.shortfall < trial.shortfall), None)
        if longer is None:
            break
        trial = longer
    return trial


def look_of(outputs: Sequence[Any]) -> str | None:
    """Say how an output looked in its runs, if that would hide a difference."""
    arrays = [a for output in outputs if output is not None for a in arrays_in(output) if a.size]
    if not arrays:
        return EMPTY
    seen: list[object] = []
    for array in arrays:
        numbers = array[np.isfinite(array)] if holds_floats(array) else array.ravel()
        seen += numbers[:1].tolist()
        if numbers.size and (seen[-1] != seen[0] or (numbers != numbers[0]).any()):
            return None
    return NO_NUMBERS if not seen else UNMOVED if sum(a.size for a in arrays) > 1 else None


def work_of(effort: Effort, trial: Trial) -> float:
    """Count the outputs too, for models that make much of little, as one that speaks does."""
    sides = (sum(array.size for array in arrays_in(side)) for side in (trial.feeds, trial.outputs))
    return effort.an_element * max(sides)
