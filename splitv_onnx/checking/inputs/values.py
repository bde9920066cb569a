"""The values of made-up inputs."""

import dataclasses
import math
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.checking.inputs import words
from splitv_onnx.checking.inputs.given import Array, numpy_type
from splitv_onnx.checking.inputs.probing import Offsets, Roles
from splitv_onnx.runtime.running import Feeds

_POSITIVE = (0.5, 1.0)
_SMALL = (1, 5)
_LARGEST_SETTING = 3
"""A float input this small is likelier a scale or a temperature than data."""
_STRIDES = np.array([0.618, 0.414, 0.276, 0.293, 0.382, 0.586, 0.724, 0.707])
"""Steps of such a share of a table spread evenly over it, however few are taken."""


@dataclasses.dataclass(frozen=True)
class Style:
    floats: tuple[float, float] = (-1.0, 1.0)
    integers: tuple[int, int] = (0, 100)
    most_ids: int | None = None
    has_empty_bags: bool = True
    has_negative_ids: bool = False
    has_texts: bool = True
    """Whether strings that cannot be traced are the model's words, or else numerals."""
    turn: int = 0
    """Each turn has other values, and goes on through the tables where the last one stopped."""


WILD = Style()
"""Varied values show misplaced data."""
TAME = Style(_POSITIVE, (0, 2), has_empty_bags=False)
"""Scales and the arguments of Log must be positive; 0 and 1 are valid masks and indices."""
ONES = dataclasses.replace(TAME, integers=(1, 2), has_texts=False)
TIMID = (dataclasses.replace(TAME, most_ids=2), dataclasses.replace(ONES, most_ids=1))
"""For ids that have a further limit, which probing did not see."""
SPREADS = (WILD.floats, (-4.0, 4.0), (0.0, 1.0))
"""Real floats are mostly standardized, or scaled to a unit."""
LOUD = ((-10.0, 10.0), (0.0, 1000.0), (-1000.0, 0.0))
"""Floats that pass the thresholds which leave an output empty, or all NaN."""


def made_up(
    value: ir.Value,
    shape: tuple[int, ...],
    style: Style,
    random: np.random.Generator,
    is_setting: bool,
    is_alone: bool,
) -> Any:
    """A setting decides how much memory a run takes, and so stays small."""
    is_small = math.prod(shape) <= _LARGEST_SETTING and not is_alone
    dtype = numpy_type(value)
    assert value.dtype is not None
    if value.dtype.is_floating_point():
        low, high = style.floats
        if is_setting or (is_small and not style.turn):
            low, high = _POSITIVE
        elif is_small:
            low, high = max(low, -1), min(high, 1)
        numbers = random.random(shape, np.float32)
        numbers *= high - low
        numbers += low
        array = np.asarray(numbers).astype(dtype, copy=False)
    else:
        low, high = _SMALL if is_setting and style.integers[1] > _SMALL[1] else style.integers
        whole = np.asarray(random.integers(low, 2 if dtype.kind == "b" else high, shape, np.uint8))
        array = (whole.astype(str) if dtype.kind == "O" else whole).astype(dtype, copy=False)
    return [array, array] if isinstance(value.type, ir.SequenceType) else array


class IdMaker:
    """Deals out each table's rows, so that all have had their turn before any comes again."""

    def __init__(self, roles: Roles) -> None:
        self.roles = roles
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(roles.count))
        self._elements = shuffled[np.argsort(roles.table[shuffled], kind="stable")]
        _, first, table, members = np.unique(
            roles.table[self._elements], return_index=True, return_inverse=True, return_counts=True
        )
        self._rank, self._members = np.arange(len(table)) - first[table], members[table]
        self._count = roles.count[self._elements]
        self._stride = (self._count * _STRIDES[table % len(_STRIDES)]).round().astype(np.int64)
        while (has_factor := np.gcd(self._stride, self._count) > 1).any():
            self._stride += has_factor
        self.turns = int(np.ceil(self._count / self._members).max(initial=0))
        """How many it takes to reach every row."""

    def put_into(self, feeds: Feeds, style: Style, random: np.random.Generator) -> None:
        steps = (style.turn * self._members + self._rank) % self._count
        ids = (steps * self._stride - 1) % self._count  # The last row comes first.
        if style.most_ids:
            ids %= style.most_ids
        numbers = np.full(len(self.roles.count), np.nan)
        numbers[self._elements] = self.roles.low[self._elements] + ids
        picks = [numbers[each.elements].astype(np.int64) for each in self.roles.words]
        if style.has_negative_ids:
            numbers[self._elements] -= self._count * random.integers(0, 2, len(ids))
        if not style.most_ids:
            # A fraction is cut off by a plain Cast, and picks the bucket where it is scaled first.
            only_zero = self._elements[self._count == 1]
            numbers[only_zero] += random.uniform(0, 0.99, len(only_zero))
        for each, picked in zip(self.roles.words, picks, strict=True):
            numbers[each.elements] = np.nan
            name, index = self.roles.locate(first := int(each.elements[0]))
            if feeds[name].dtype.kind == "U":
                feeds[name] = words.writable(feeds[name])
            feeds[name].flat[each.elements + (index - first)] = each.keys[picked]
        for offsets in self.roles.offsets:
            numbers[offsets.elements] = _ascending(offsets, style, random)
        for name, span in self.roles.spans.items():
            has_role = ~np.isnan(numbers[span])
            array, chosen = feeds[name], numbers[span][has_role]
            array.flat[has_role] = np.abs(chosen) if array.dtype.kind == "u" else chosen


def _ascending(offsets: Offsets, style: Style, random: np.random.Generator) -> Array:
    zeros = int(offsets.starts_at_zero)
    count = len(offsets.elements) - zeros
    if (style.has_empty_bags and count > 1) or count >= offsets.limit:
        drawn = random.integers(min(1, offsets.limit), offsets.limit + 1, count)
    else:
        drawn = 1 + random.choice(max(offsets.limit - 1, 0), count, replace=False)
    return np.concatenate([np.zeros(zeros), np.sort(drawn)])
