"""Whether a result's outputs are its source's, as far as rounding allows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.apart.session import Session
from splitv_onnx.checking.compare.outputs import (
    arrays_in,
    difference,
    holds_floats,
    is_mostly_unlike,
    typical_size,
)
from splitv_onnx.checking.compare.rounding import Rounding
from splitv_onnx.checking.compare.tolerance import WIDEST, Tolerance, for_type
from splitv_onnx.checking.trials import Trial
from splitv_onnx.errors import ModelError
from splitv_onnx.runtime import running
from splitv_onnx.runtime.running import Feeds

_NUDGED_RUNS, _MOST_NUDGED_BYTES = 24, 2**29

Outputs = dict[str, Any]


class Matcher:
    def __init__(
        self, source: AnalysedModel, trials: Sequence[Trial], tolerance: Tolerance
    ) -> None:
        self._source, self._trials, self._tolerance = source, trials, tolerance
        self._typical = functools.cache(self._find_typical)
        self.margin = 0.0
        """The widest tolerance that was called on."""
        self.unsteady: set[str] = set()
        """The outputs that differed by more, where the source's own rounding does too."""
        self.chaotic: set[str] = set()
        """Those of them that rounding changes throughout."""

    def first_difference(
        self, feeds: Feeds, expected: Outputs, actual: Outputs, is_odd: bool
    ) -> tuple[str, str] | None:
        """Give an output's name, and how it differs."""
        nudged = functools.cache(functools.partial(self._nudged_runs, feeds, expected))
        for name, found in actual.items():
            if problem := self._difference(name, expected[name], found, nudged, is_odd):
                return name, problem
        return None

    def _difference(
        self,
        name: str,
        expected: Any,
        actual: Any,
        nudged: Callable[[], list[Outputs]],
        is_odd: bool,
    ) -> str | None:
        tolerance, share = self._tolerance, self._tolerance.by_output[name]
        problem = difference(expected, actual, 0.0)
        if problem or not tolerance.is_precaution:
            types = {array.dtype for array in arrays_in(expected) if holds_floats(array)}
            narrow = (for_type(share, dtype) for dtype in types if dtype.itemsize < 4)
            self.margin = max(self.margin, share, *narrow)
        if problem and share:
            problem = difference(expected, actual, share, self._typical(name))
        if problem and share and not tolerance.is_chosen and not self._source.is_random:
            others = [outputs[name] for outputs in nudged()]
            problem = difference(expected, actual, share, self._typical(name), others)
            self.unsteady.add(name)
            if others and not is_odd and is_mostly_unlike(expected, others[0], WIDEST):
                self.chaotic.add(name)
        return problem

    def _find_typical(self, name: str) -> float:
        usual = self._trials[0].style.floats
        return typical_size(t.outputs[name] for t in self._trials if t.style.floats == usual)

    @functools.cached_property
    def _nudged_session(self) -> Session:
        return self._source.edited_session(Rounding(self._source.model).nudge)

    def _nudged_runs(self, feeds: Feeds, expected: Outputs) -> list[Outputs]:
        size = sum(array.nbytes for array in arrays_in(expected))
        count = max(2, min(_NUDGED_RUNS, _MOST_NUDGED_BYTES // max(size, 1)))
        try:
            return [running.run(self._nudged_session, feeds) for _ in range(count)]
        except ModelError:
            return []
