"""Looking for requests that enter the branches which the others leave out.

A changed request is kept, and changed further, if its comparisons come out in a new way. That
gets past nested Ifs, and past conditions of several parts.
"""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from splitv_onnx import files
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.apart.session import Session, is_crash
from splitv_onnx.checking.branches import marking
from splitv_onnx.checking.branches.marking import Fork
from splitv_onnx.checking.branches.moves import moves
from splitv_onnx.checking.inputs.axes import Axes
from splitv_onnx.checking.inputs.given import Array
from splitv_onnx.checking.inputs.oddities import in_turns
from splitv_onnx.checking.inputs.probing import inlined
from splitv_onnx.errors import ModelError
from splitv_onnx.graph.walking import all_nodes, is_op
from splitv_onnx.runtime.running import Feeds

_MOST_CRASHES = 3


class Branches:
    def __init__(self, analysed: AnalysedModel) -> None:
        self._model = analysed.model
        self.forks: list[Fork] = []
        self._entered: set[int] = set()
        self._seen: set[bytes] = set()
        if any(is_op(node, "If") for node in all_nodes(self._model)):
            self._marked = files.to_proto(inlined(self._model))
            self.forks = marking.mark(self._marked)

    @property
    def unentered(self) -> list[str]:
        return [
            f"the {side.replace('_', ' ')} of If '{fork.name}'"
            for fork in self.forks
            for side, place in zip(marking.SIDES, fork.places, strict=True)
            if place not in self._entered
        ]

    def explore(self, known: Sequence[Feeds], runs: int) -> list[Feeds]:
        """Give requests that enter what the known ones do not, found in about so many runs."""
        if not self.forks:
            return []
        try:
            session = Session(self._marked, with_library=True, is_own=True)
        except ModelError:
            return []
        found: list[Feeds] = []
        crashes = 0
        waiting: deque[Iterator[Feeds]] = deque()
        for feeds in known[:runs]:
            outcome = session.attempt(feeds, leeway=None) if self.unentered else None
            if isinstance(outcome, dict):
                waiting += self._note(feeds, outcome[marking.COUNTS])
        while waiting and runs and crashes < _MOST_CRASHES:
            if (changed := next(waiting[0], None)) is None:
                waiting.popleft()
                continue
            waiting.rotate(-1)
            outcome, before, runs = session.attempt(changed), len(self._entered), runs - 1
            crashes += is_crash(outcome)
            if isinstance(outcome, dict):
                waiting += self._note(changed, outcome[marking.COUNTS])
                found += [changed] * (len(self._entered) > before)
        session.close()
        return found

    def _note(self, feeds: Feeds, counts: Array) -> list[Iterator[Feeds]]:
        """Give the changes to try next, for each If that the request reached."""
        happened = counts > 0
        if happened.tobytes() in self._seen:
            return []
        self._seen.add(happened.tobytes())
        self._entered.update(
            set(np.flatnonzero(happened).tolist()) & {p for f in self.forks for p in f.places}
        )
        axes = Axes(self._model, feeds)
        return [self._moves(fork, axes) for fork in self.forks if happened[list(fork.places)].any()]

    def _moves(self, fork: Fork, axes: Axes) -> Iterator[Feeds]:
        for feeds in in_turns(moves(test, axes) for test in fork.tests):
            if self._entered.issuperset(fork.places):
                return
            yield feeds
