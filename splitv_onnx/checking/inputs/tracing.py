"""Where each input element ends up among the ids, and how large it may be.

Giving each element its own pattern of two values, run after run, shows where it ends up. A bisection
then finds its largest valid value, whatever shifts, wraps and range checks lie on the way.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir

from splitv_onnx.checking.inputs.given import Array, numpy_type
from splitv_onnx.runtime import running
from splitv_onnx.runtime.running import Feeds

InputShapes = Mapping[ir.Value, tuple[int, ...]]

_LARGEST_ID = 2**30
_NUMERAL = re.compile(r"-?[0-9]{1,18}")
_CONSTANT, TANGLED = -1, -2
"""In place of an origin: the value depends on no element, or on several."""


class Probe:
    """Runs the nodes before the lookups, from one flat array of numbers to another."""

    def __init__(
        self,
        session: Any,
        inputs: Mapping[str, ir.Value],
        shapes: InputShapes,
        others: Feeds,
        outputs: Sequence[str],
    ) -> None:
        self._session, self._outputs = session, outputs
        self._inputs = {name: (numpy_type(v), shapes[v]) for name, v in inputs.items()}
        self._others = {x.name: others[x.name] for x in session.get_inputs() if x.name in others}
        sizes = [math.prod(shape) for _, shape in self._inputs.values()]
        self.spans = dict(zip(inputs, _spans(sizes), strict=True))
        self.largest = np.repeat([_largest(dtype) for dtype, _ in self._inputs.values()], sizes)
        first = self._run(np.zeros_like(self.largest))
        self.shapes: dict[str, tuple[int, ...]] = {
            name: np.shape(array) for name, array in first.items()
        }
        self.places = _spans([first[name].size for name in outputs])
        self.at_zero, self.at_one = self._flat(first), self(np.ones_like(self.largest))
        self.origin = self._origins(np.ones_like(self.largest), self.at_one)
        """For each output element, the input element that it comes from."""
        if (is_open := self.origin == _CONSTANT).any():  # A quotient moves only for large values.
            self.origin[is_open] = self._origins(self.largest, self(self.largest))[is_open]

    def __call__(self, numbers: Array) -> Array:
        return self._flat(self._run(numbers))

    def _run(self, numbers: Array) -> dict[str, Any]:
        feeds = {
            name: _as_type(numbers[self.spans[name]], dtype).reshape(shape)
            for name, (dtype, shape) in self._inputs.items()
        }
        # Older onnxruntimes hand an input back as a view that does not keep it alive.
        return running.run(self._session, self._others | feeds) | feeds

    def _flat(self, outputs: Mapping[str, Any]) -> Array:
        with np.errstate(invalid="ignore"):
            parts = [_as_numbers(outputs[name].ravel()) for name in self._outputs]
            return np.concatenate(parts, dtype=np.int64, casting="unsafe")

    def _origins(self, marks: Array, marked: Array) -> Array:
        moves = marked != self.at_zero
        origin = np.zeros_like(self.at_zero)
        if not moves.any():
            return origin + _CONSTANT
        numbers, is_single = np.arange(len(marks)), moves.copy()
        for bit in range(len(marks).bit_length()):
            on, off = (self(marks * (numbers >> bit & 1 == side)) for side in (1, 0))
            has_bit = on != self.at_zero
            origin |= has_bit.astype(np.int64) << bit
            # Of a single source, one half shows the whole effect and the other none.
            is_single &= np.where(has_bit, on, off) == marked
            is_single &= np.where(has_bit, off, on) == self.at_zero
        is_single &= origin < len(marks)
        return np.where(moves, np.where(is_single, origin, TANGLED), _CONSTANT)


def ranges(probe: Probe, rows: Array, tables: Array) -> tuple[Array, Array, Array]:
    """Bisect for all the elements at once."""
    links = np.flatnonzero((probe.origin >= 0) & (rows > 0))
    origin, rows, start = probe.origin[links], rows[links], probe.at_zero[links]
    low, most, table = np.zeros((3, len(probe.largest)), np.int64)
    slope = probe.at_one[links] - start
    np.maximum.at(low, origin, np.where(slope > 0, -(start // np.maximum(slope, 1)), 0))
    np.maximum.at(most, origin, rows)
    table[origin] = tables[links] + start * (tables.max(initial=0) + 1)
    good, bad = low, np.where(most > 0, probe.largest + 1, 0)
    guesses = [low + most - 1, low + most, probe.largest]
    while (is_open := bad - good > 1).any():
        guess = np.clip(guesses.pop(0), good + 1, bad - 1) if guesses else (good + bad) // 2
        ids = probe(np.where(is_open, guess, good))[links]
        fails = np.zeros(len(low), bool)
        fails[origin[(ids < -rows) | (ids >= rows)]] = True
        good, bad = np.where(is_open & ~fails, guess, good), np.where(is_open & fails, guess, bad)
    # Where ids are hashed or clipped any value is valid, and the table's own are the telling ones.
    count = np.where(good < probe.largest, good + 1 - low, np.minimum(most, good + 1 - low))
    return low, np.where(most > 0, np.maximum(count, 1), 0), table


def share_a_range(
    probe: Probe, rows: Array, inputs: set[str | None], low: Array, count: Array
) -> None:
    """Give one common range to the elements from which ids are computed jointly, as in a cross."""
    is_shared = np.zeros(len(count), bool)
    for name in inputs:
        is_shared[probe.spans[str(name)]] = True
    is_shared &= count == 0
    good, bad = 0, int(probe.largest[is_shared].min(initial=rows.max()))
    while bad - good > 1:
        guess = (good + bad) // 2
        ids = probe(np.where(is_shared, guess, low))
        fails = ((rows > 0) & ((ids < -rows) | (ids >= rows))).any()
        good, bad = (good, guess) if fails else (guess, bad)
    count[is_shared] = good + 1


def _as_type(numbers: Array, dtype: np.dtype[Any]) -> Array:
    """Strings are traced as numerals."""
    if dtype.kind != "O":
        return numbers.astype(dtype)
    distinct, which = np.unique(numbers, return_inverse=True)
    return distinct.astype(str).astype(dtype)[which]


def _as_numbers(array: Array) -> Array:
    if array.dtype.kind != "O":
        return array
    texts = array.tolist()
    read = {text: int(text) if _NUMERAL.fullmatch(text) else -1 for text in set(texts)}
    return np.fromiter(map(read.__getitem__, texts), np.int64, len(texts))


def _spans(sizes: Sequence[int]) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def _largest(dtype: np.dtype[Any]) -> int:
    """Give the whole number up to which the type holds them all."""
    if dtype.kind == "O":
        return _LARGEST_ID
    if dtype.kind in "iu":
        return min(int(np.iinfo(dtype).max), _LARGEST_ID)
    digits = int(ml_dtypes.finfo(dtype).nmant) + 1  # type: ignore[no-untyped-call]
    return min(1 << digits, _LARGEST_ID)
