"""Choosing the odd requests for a model, and noting what its source does with each."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.apart import process
from splitv_onnx.checking.apart.session import Outcome, is_crash
from splitv_onnx.checking.cases import lengthened, work_of
from splitv_onnx.checking.inputs import oddities
from splitv_onnx.checking.inputs.axes import Axes, elements_in, shape_of
from splitv_onnx.checking.inputs.effort import BUDGET
from splitv_onnx.checking.inputs.oddities import Request
from splitv_onnx.checking.trials import Trial, Trials
from splitv_onnx.errors import ModelError, UsageError
from splitv_onnx.runtime.running import Feeds

_FEWEST, _MOST = 14, 1000
_MOST_CRASHES = 2
"""Of one kind. Each costs a new process, and a new load of both models."""
_MOST_BASES, _LARGEST_BASE = 4, 8
"""The second is in times the size of the first."""
_MOST_SECONDS = 20.0
"""For when the estimate of effort is far too low."""


class Requests:
    """`free` runs the source, and makes up all of its inputs."""

    def __init__(
        self, source: AnalysedModel, free: Trials, trials: Sequence[Trial], is_given: bool
    ) -> None:
        self._source, self._free = source, free
        self.base = min(trials, key=self._unfitness)
        """The sound request that the odd ones are made from."""
        if self.affordable == _FEWEST and is_given:
            with contextlib.suppress(ModelError, UsageError):
                self.base = min(self.base, lengthened(free, free.first()), key=self._unfitness)

    @property
    def affordable(self) -> int:
        """Count the runs that about two seconds allow."""
        effort = self._free.maker.effort
        each = effort.overhead_again + work_of(effort, self.base)
        return min(max(int(2 * BUDGET / max(each, 1)), _FEWEST), _MOST)

    def with_outcomes(self, others: Sequence[Feeds]) -> Iterator[tuple[Request, Outcome]]:
        """`others` take other ways through the model, and get odd requests too.

        Where the source crashes, nothing is expected of the result.
        """
        most = _LARGEST_BASE * elements_in(self.base.feeds)
        cheap = (feeds for feeds in others if elements_in(feeds) <= most)
        deadline = process.seconds_spent() + _MOST_SECONDS
        bases = [self.base.feeds, *cheap][:_MOST_BASES]
        crashes = Counter[str]()
        for request in itertools.islice(
            oddities.in_turns(map(self._made_from, bases)), self.affordable
        ):
            if process.seconds_spent() > deadline:
                return
            if crashes[request.kind] < _MOST_CRASHES:
                if is_crash(outcome := self._free.attempt(request.feeds)):
                    crashes[request.kind] += 1
                else:
                    yield request, outcome

    def _made_from(self, feeds: Feeds) -> Iterator[Request]:
        maker, actual = self._free.maker, {name: shape_of(fed) for name, fed in feeds.items()}
        shapes = maker.lengths.of_arrays(actual)
        fits = all(actual[str(value.name)] == shape for value, shape in shapes.items())
        return oddities.odd_requests(
            Axes(self._source.model, feeds),
            maker.roles(shapes) if fits else None,
            maker.marks,
            lambda feeds: isinstance(self._free.attempt(feeds), dict),
        )

    def _unfitness(self, trial: Trial) -> tuple[int, int, float]:
        """A length of 1 cannot be made shorter, and broadcasts."""
        lengths = Axes(self._source.model, trial.feeds).lengths.values()
        return trial.shortfall, sum(n < 3 for n in lengths), work_of(self._free.maker.effort, trial)
