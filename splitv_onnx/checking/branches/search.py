"""Looking for requests that enter the branches which the others leave out.

A changed request is kept, and changed further, if its comparisons come out in a new way. That
gets past nested Ifs, and past conditions of several parts.
"""

import hashlib
import pickle
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence

import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.apart import process
from splitv_onnx.checking.apart.session import is_crash
from splitv_onnx.checking.branches import marking
from splitv_onnx.checking.branches.marking import Fork
from splitv_onnx.checking.branches.moves import moves
from splitv_onnx.checking.inputs.axes import Axes
from splitv_onnx.checking.inputs.effort import BUDGET, Effort
from splitv_onnx.checking.inputs.oddities import in_turns
from splitv_onnx.checking.inputs.probing import inlined
from splitv_onnx.errors import ModelError
from splitv_onnx.graph.integers import condition_of
from splitv_onnx.graph.walking import all_nodes, is_op, node_label
from splitv_onnx.runtime.running import Feeds

_MOST_CRASHES = 3
_FEWEST_RUNS, _MOST_RUNS = 32, 2000
_MOST_SECONDS = 10.0
"""For when the estimate of effort is far too low."""
_A_BRANCH = 2e6
"""The effort of each turn through an If. In a Loop that is far more than the inputs tell."""


class Branches:
    def __init__(self, analysed: AnalysedModel) -> None:
        self._model, self._open = analysed.model, analysed.session_of
        self.forks: list[Fork] = []
        self._entered: set[int] = set()
        self._dead: set[int] = set()
        self._seen: set[bytes] = set()
        if any(is_op(node, "If") for node in all_nodes(self._model)):
            flat = inlined(self._model)
            self._marked = files.to_proto(flat)
            self.forks = marking.mark(self._marked)
            self._dead = _ruled_out(flat, self.forks)

    def unentered(self) -> dict[str, bool]:
        """Name the branches that have not run, each with whether any request could run it."""
        return {
            f"the {side.replace('_', ' ')} of If '{fork.name}'": place not in self._dead
            for fork in self.forks
            for side, place in zip(marking.SIDES, fork.places, strict=True)
            if place not in self._entered
        }

    def explore(
        self, known: Sequence[Feeds], effort: Effort, adopt: Callable[[Feeds], bool]
    ) -> None:
        """Offer `adopt` the requests that enter what the known ones do not.

        The first known one should be the cheapest. A request that is not adopted does not count.
        """
        if not self.forks:
            return
        try:
            self._session = self._open(self._marked)
        except ModelError:
            return
        self._effort, self._spent, self._crashes = effort, 0.0, 0
        self._waiting: deque[Iterator[Feeds]] = deque()
        self._try(known[0])
        deadline = process.seconds_spent() + _MOST_SECONDS
        budget = min(max(2 * BUDGET, _FEWEST_RUNS * self._spent), _MOST_RUNS * self._spent)
        tried: set[bytes] = set()
        while self._waiting and self._spent < budget and self._crashes < _MOST_CRASHES:
            if (feeds := next(self._waiting[0], None)) is None:
                self._waiting.popleft()
                continue
            if process.seconds_spent() > deadline:
                break
            self._waiting.rotate(-1)
            # Many Ifs read the same constants, and so ask for the same changes.
            if (digest := hashlib.sha256(pickle.dumps(feeds)).digest()) not in tried:
                tried.add(digest)
                self._try(feeds, adopt)
        for feeds in known[1:]:
            if any(self.unentered().values()):
                self._try(feeds)
        self._session.close()

    def _try(self, feeds: Feeds, adopt: Callable[[Feeds], bool] | None = None) -> None:
        """Note what the request enters, and line up the changes to it."""
        outcome = self._session.attempt(feeds, leeway=1 if adopt else None)
        self._spent += self._effort.of_feeds(feeds)
        if not isinstance(outcome, dict):
            self._crashes += is_crash(outcome)
            return
        counts = outcome[marking.COUNTS]
        places = [place for fork in self.forks for place in fork.places if counts[place]]
        self._spent += _A_BRANCH * float(counts[places].sum())
        if adopt and not self._entered.issuperset(places) and not adopt(feeds):
            self._crashes += 1
            return
        self._entered.update(places)
        if (events := (counts > 0).tobytes()) not in self._seen:
            self._seen.add(events)
            axes = Axes(self._model, feeds)
            reached = (fork for fork in self.forks if counts[list(fork.places)].any())
            self._waiting += (self._moves(fork, axes) for fork in reached)

    def _moves(self, fork: Fork, axes: Axes) -> Iterator[Feeds]:
        changes = in_turns(moves(test, axes) for test in fork.tests)
        while any(place not in self._entered and place not in self._dead for place in fork.places):
            if (feeds := next(changes, None)) is None:
                return
            yield feeds


def _ruled_out(model: ir.Model, forks: Sequence[Fork]) -> set[int]:
    """Give the places of the branches that static shapes or constants leave no way into."""
    ways: defaultdict[str, set[bool | None]] = defaultdict(set)
    for node in (node for node in all_nodes(model) if is_op(node, "If")):
        ways[node_label(node)].add(condition_of(node))
    # The then branch comes first, so a condition that is always true rules out place 1.
    return {fork.places[way] for fork in forks for way in (False, True) if ways[fork.name] == {way}}
