"""Finding made-up inputs that a model accepts, and on which its outputs show something."""

import dataclasses
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from splitv_onnx.checking.apart.session import Outcome
from splitv_onnx.checking.compare.outputs import arrays_in, holds_floats
from splitv_onnx.checking.inputs.feeds import FeedMaker
from splitv_onnx.checking.inputs.tracing import InputShapes
from splitv_onnx.checking.inputs.values import Style
from splitv_onnx.errors import ModelError
from splitv_onnx.runtime.running import Feeds, run

_LONGEST_REFUSAL = 2.0
"""Seconds. A model that works this long and then refuses would take minutes at the next size."""
_MOST_GROWTH = 10


@dataclasses.dataclass
class Trial:
    shapes: InputShapes
    style: Style
    feeds: Feeds
    outputs: dict[str, Any]
    shortfall: int
    """By how much the dimensions that the model cuts were too short for all the pieces."""

    @property
    def nan_count(self) -> int:
        return sum(int(np.isnan(array).sum()) for array in floats_in(self.outputs))


class Trials:
    def __init__(
        self,
        session: Any,
        maker: FeedMaker,
        shortfall: Callable[[dict[str, Any]], int] = lambda outputs: 0,
        prepare: Callable[[Feeds], Feeds] = dict,
    ) -> None:
        """`prepare` turns a request into the form that the session takes."""
        self._prepare = prepare
        self._session, self.maker, self._shortfall = session, maker, shortfall
        self._first_error: ModelError | None = None

    def on(self, shapes: InputShapes, style: Style, feeds: Feeds | None = None) -> Trial | None:
        """Run the model, and give None if it refuses."""
        feeds = feeds or self.maker.fill(shapes, style)
        try:
            outputs = run(self._session, self._prepare(feeds))
        except ModelError as error:
            self._first_error = self._first_error or error
            return None
        return Trial(shapes, style, feeds, outputs, self._shortfall(outputs))

    def attempt(self, feeds: Feeds) -> Outcome:
        """Run a request that may do harm. The session must be one that lives apart."""
        outcome: Outcome = self._session.attempt(feeds)
        if isinstance(outcome, dict):
            self._shortfall(outcome)  # This takes out what only watches the pieces.
        return outcome

    def at(self, shapes: InputShapes, styles: Iterable[Style]) -> Trial | None:
        """Take the first style that runs, and if there is one, that leaves no output all NaN."""
        best = None
        for trial in filter(None, (self.on(shapes, style) for style in styles)):
            if not any(a.size and np.isnan(a).all() for a in floats_in(trial.outputs)):
                return trial
            best = best or trial
        return best

    def first(self) -> Trial:
        """Climb through the shapes until one runs. Raise the first error if none does."""
        patience = None
        for shapes in self.maker.ladder():
            start = time.monotonic()
            if trial := self.at(shapes, self.maker.styles(shapes)):
                return trial
            taken = time.monotonic() - start
            patience = patience or _LONGEST_REFUSAL + _MOST_GROWTH * taken
            if taken > patience:
                break
        assert self._first_error is not None
        raise self._first_error


def first_working(
    session: Any, maker: FeedMaker, prepare: Callable[[Feeds], Feeds] = dict
) -> tuple[Feeds, dict[str, Any]]:
    try:
        trial = Trials(session, maker, prepare=prepare).first()
    except ModelError as error:
        if not maker.makes_any:
            raise
        raise ModelError(f"{error}. Those inputs were made up: try --shape or --input") from error
    return trial.feeds, trial.outputs


def floats_in(outputs: Any) -> Iterable[Any]:
    return filter(holds_floats, arrays_in(outputs))
