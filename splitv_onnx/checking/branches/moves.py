"""Changes to a request that may turn a comparison around."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from splitv_onnx.checking.branches.marking import Test
from splitv_onnx.checking.inputs import words
from splitv_onnx.checking.inputs.axes import Axes, shape_of
from splitv_onnx.checking.inputs.oddities import in_turns
from splitv_onnx.runtime.running import Feeds

_MOST_CONSTANTS, _MOST_INPUTS, _MOST_FAMILIES = 8, 8, 4
_MOST_SINGLED_OUT = 8
_MOST_ELEMENTS = 2**22
_GROWN_LENGTHS = [4**power for power in range(2, 9)]


def moves(test: Test, axes: Axes) -> Iterator[Feeds]:
    """Yield the request with one value or one length near a constant, the likeliest first."""
    names = [name for name in test.inputs if isinstance(axes.feeds.get(name), np.ndarray)]
    for guess in _guesses(test.constants):
        changes = [_values(axes.feeds, name, guess) for name in names[:_MOST_INPUTS]]
        yield from in_turns([*changes, _lengths(axes, guess) if test.reads_lengths else ()])
    # A constant may bound a product of lengths, as in the If that `optimize` puts on a batch's size.
    for length in _GROWN_LENGTHS if test.reads_lengths else ():
        yield from _lengths(axes, length)


def _guesses(constants: list[Any]) -> list[Any]:
    """Undo a shift or a scale with each further constant, and outgrow a stride or a mean."""
    nearest = list(dict.fromkeys(constants))[:_MOST_CONSTANTS]
    numbers = [c for c in nearest if not isinstance(c, str) and math.isfinite(c)]
    guesses = [*nearest, *(c + step for c in numbers for step in (1, -1)), 0, 1]
    for c, k in itertools.permutations(numbers[:3], 2):
        guesses += [c * k, c - k, c + k, k and c / k]
    guesses += [
        sign * times * (abs(c) + 1)
        for times in (4, 64)
        for c in numbers[:2] or [1]
        for sign in (1, -1)
    ]
    return [*dict.fromkeys(guesses), math.nan]


def _values(feeds: Feeds, name: str, guess: Any) -> Iterator[Feeds]:
    """Keep the elements varied for as long as that may do, since equal ones hide a swap."""
    array = words.writable(feeds[name])
    if not array.size or not len(held := words.typed([guess], array.dtype)):
        return
    for index in range(array.size if array.size <= _MOST_SINGLED_OUT else 1):
        changed = array.copy()
        changed.flat[index] = held[0]
        yield feeds | {name: changed}
    if array.size > 1 and array.dtype.kind not in "Ob":
        with np.errstate(all="ignore"):
            shifted = array + held[0]
        yield feeds | {name: shifted}
    if array.size > 1:
        yield feeds | {name: np.full_like(array, held[0])}


def _lengths(axes: Axes, guess: Any) -> Iterator[Feeds]:
    if isinstance(guess, str) or not 0 <= guess <= _MOST_ELEMENTS or guess != int(guess):
        return
    singles = [(place,) for place in axes.lengths if len(axes.lengths) <= _MOST_FAMILIES]
    for family in list(dict.fromkeys([*axes.families[:_MOST_FAMILIES], *singles])):
        growth = guess / max(axes.lengths[family[0]], 1)
        resized = Counter(name for name, _ in family).items()
        if (
            sum(math.prod(shape_of(axes.feeds[name])) * growth**n for name, n in resized)
            <= _MOST_ELEMENTS
        ):
            yield axes.at(family, int(guess))
