"""The inputs on which an export is checked, beyond the user's own example.

The export is under suspicion here, so the second shape is not passed over if the export refuses it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import onnx

from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.cases import lengthened
from splitv_onnx.checking.compare.outputs import holds_floats
from splitv_onnx.checking.inputs import values
from splitv_onnx.checking.inputs.tracing import InputShapes
from splitv_onnx.checking.trials import Trial, Trials
from splitv_onnx.converters._inputs import Array, Feeds
from splitv_onnx.errors import ModelError

_ATTEMPTS = 8  # Each one that a framework refuses may have cost it a compilation.
_MOST_SINGLED_OUT = 3
_Change = Callable[[int, int], int]
"""Gives another length for the k-th dynamic length n."""
# The first tells the axes apart.
_OTHER_LENGTHS: tuple[_Change, ...] = (
    lambda n, k: n + k + 1,
    lambda n, k: 2 * n,
    lambda n, k: max(n // 2, 1),
)


class Examples:
    def __init__(self, proto: onnx.ModelProto) -> None:
        self.analysed = AnalysedModel(proto)
        self._maker = self.analysed.feed_maker(None, None)
        labels = {
            (value.name, axis): dim.dim_param or (value.name, axis)
            for value in proto.graph.input
            for axis, dim in enumerate(value.type.tensor_type.shape.dim)
            if not dim.HasField("dim_value")
        }
        numbers = {label: k for k, label in enumerate(dict.fromkeys(labels.values()))}
        self._numbers = {place: numbers[label] for place, label in labels.items()}

    def made_up(self) -> Iterator[Feeds]:
        """Give inputs of one shape after another, with values that suit most nets."""
        seen = []
        for shapes in itertools.islice(self._maker.ladder(), _ATTEMPTS):
            # Wilder integers may be ids that a framework accepts out of range, and onnxruntime not.
            feeds = self._whole(self._maker.fill(shapes, values.TAME))
            if _shapes_of(feeds) not in seen:
                seen.append(_shapes_of(feeds))
                yield feeds

    def others(self, example: Feeds) -> Iterator[Feeds]:
        """Give inputs like `example`, with other values, and other lengths on the dynamic axes."""
        if not self._numbers:
            yield self._resized(example, _shapes_of(example))
            return
        whole = self._whole(example)
        varied = (self._whole(self._changed(whole, change)) for change in _OTHER_LENGTHS)
        # What looks like an id may have tighter limits, which the example's own integers keep.
        repeated = (self._changed(whole, change, new_ids=False) for change in _OTHER_LENGTHS[1:2])
        for feeds in itertools.chain(varied, repeated, self.made_up()):
            if any(array.shape != example[name].shape for name, array in feeds.items()):
                yield example | feeds

    def with_ones(self, example: Feeds) -> Iterator[Feeds]:
        """Give inputs with every dynamic length 1, and then with each, if no piece runs empty."""
        numbers = list(dict.fromkeys(self._numbers.values()))
        groups = [numbers, *([k] for k in numbers[:_MOST_SINGLED_OUT] if len(numbers) > 1)]
        for group in groups:
            feeds = self._changed(example, functools.partial(_one_among, group))
            is_new = _shapes_of(feeds) != _shapes_of(example)
            if is_new and not self.is_short(feeds) and not self._fails_a_split(feeds):
                yield feeds

    def louder(self, example: Feeds) -> Iterator[Feeds]:
        for floats in values.LOUD:
            style = dataclasses.replace(values.TAME, floats=floats)
            feeds = self._maker.fill(self._as_inputs(example), style)
            yield example | {name: array for name, array in feeds.items() if holds_floats(array)}

    def is_short(self, feeds: Feeds) -> bool:
        """Tell whether a piece of a split or a Slice comes out short or empty."""
        return self._short_trial(feeds) is not None

    @functools.cached_property
    def _trials(self) -> Trials | None:
        pieces = self.analysed.pieces
        with contextlib.suppress(ModelError):  # The comparison reports that it does not load.
            if pieces.any_watched:
                return Trials(self.analysed.watched_session(), self._maker, pieces.shortfall)
        return None

    def _trial(self, feeds: Feeds) -> Trial | None:
        shapes = self._as_inputs(feeds)
        used = {str(value.name): feeds[str(value.name)] for value in shapes}
        return self._trials.on(shapes, values.TAME, used) if self._trials else None

    def _fails_a_split(self, feeds: Feeds) -> bool:
        """Too short a length fails a Split, where a framework may give fewer pieces."""
        return self._trials is not None and self._trial(feeds) is None

    def _short_trial(self, feeds: Feeds) -> Trial | None:
        trial = self._trial(feeds)
        return trial if trial and trial.shortfall else None

    def _whole(self, feeds: Feeds) -> Feeds:
        trial = self._short_trial(feeds)
        longer = lengthened(self._trials, trial) if self._trials and trial else None
        if longer is None or longer is trial:
            return feeds
        return self._resized(feeds, _shapes_of(feeds | longer.feeds))

    def _changed(self, example: Feeds, change: _Change, new_ids: bool = True) -> Feeds:
        shapes = {
            name: [
                change(n, self._numbers[name, axis]) if (name, axis) in self._numbers else n
                for axis, n in enumerate(array.shape)
            ]
            for name, array in example.items()
        }
        return self._resized(example, shapes, new_ids)

    def _resized(
        self, example: Feeds, shapes: Mapping[str, Sequence[int]], new_ids: bool = True
    ) -> Feeds:
        feeds = {name: _refilled(array, shapes[name]) for name, array in example.items()}
        if new_ids:
            self._maker.put_ids(feeds, self._as_inputs(feeds), values.TAME)
        return feeds

    def _as_inputs(self, feeds: Feeds) -> InputShapes:
        return self._maker.lengths.of_arrays(_shapes_of(feeds))


def _one_among(numbers: Sequence[int], length: int, number: int) -> int:
    return 1 if number in numbers else length


def _shapes_of(feeds: Feeds) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in feeds.items()}


def _refilled(example: Array, shape: Sequence[int]) -> Array:
    if not holds_floats(example):  # Integers may be sizes or masks, and must stay in range.
        return np.resize(example, shape)
    low = -1 if (example < 0).any() else 0.1  # A positive example may be headed for a logarithm.
    return np.asarray(np.random.default_rng(0).uniform(low, 1, shape)).astype(example.dtype)
