"""Making up inputs for a model, at sizes that its splits can take."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.checking.user_inputs import Array, Shapes, check_given, fixed_shapes, numpy_type
from splitv_onnx.errors import UsageError
from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op
from splitv_onnx.limits import MAX_MADE_UP_BYTES
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.splits.record import Parts, Spelling, Split

_LENGTHS = (3, 5, 8, 16, 32, 64, 1, 2, 4, 6, 10, 12, 60, 128, 224, 256, 640)
"""Tried in turn for dynamic dimensions. Models ask for multiples, minimums, or a batch of one."""
_INTEGER_BOUNDS = ((0, 100), (0, 2), (1, 2))
"""Varied values show misplaced data; small ones are valid indices, masks and lengths."""
_LARGEST_BATCH = 8
_LARGEST_SETTING = 3
"""A float input this small is likelier a scale or a temperature than data."""


@dataclasses.dataclass
class _Need:
    """What the splits ask of a dynamic dimension."""

    exactly: int | None = None
    at_least: int = 0
    multiple_of: int = 1

    def length(self, wish: int) -> int:
        if self.exactly is not None:
            return self.exactly
        return (wish + -(-self.at_least // self.multiple_of)) * self.multiple_of


class FeedMaker:
    """Completes the inputs that a user gave. The model must have been analysed."""

    def __init__(
        self, model: ir.Model, splits: list[Split], given: Feeds | None, shapes: Shapes | None
    ) -> None:
        self._given = dict(given or {})
        every_input = {str(value.name): value for value in model.graph.inputs}
        self._fixed = fixed_shapes(self._given, shapes or {})
        self._named = check_given(model, self._given, shapes or {})
        self._inputs = [
            value
            for name, value in every_input.items()
            if name not in self._given and (name in self._fixed or not value.is_initializer())
        ]
        self._splits = [s for s in splits if s.spelling is not Spelling.SEQUENCE]
        self._needs: dict[object, _Need] = {}
        for split in self._splits:
            self._note_need(split)

    @property
    def makes_any(self) -> bool:
        return bool(self._inputs)

    @property
    def is_dynamic(self) -> bool:
        """Tell whether any shape is left for us to choose."""
        return any(self._shape(value, 1) != self._shape(value, 2) for value in self._inputs)

    def attempts(self) -> Iterator[Iterator[Feeds]]:
        """Yield, for one set of shapes after another, feeds with ever tamer values."""
        seen: list[dict[ir.Value, tuple[int, ...]]] = []
        for wish in _LENGTHS:
            shapes = {value: self._shape(value, wish) for value in self._inputs}
            size = sum(math.prod(s) * _item_bytes(value) for value, s in shapes.items())
            if size > MAX_MADE_UP_BYTES and not seen:
                raise UsageError(
                    f"made-up inputs would take {size / 2**30:,.1f} GiB, and the limit is "
                    f"{MAX_MADE_UP_BYTES >> 30} GiB; give smaller shapes, or the inputs themselves"
                )
            if size <= MAX_MADE_UP_BYTES and shapes not in seen:
                seen.append(shapes)
                levels = range(len(_INTEGER_BOUNDS) if shapes else 1)
                yield (self._fill(seen[-1], level) for level in levels)

    def with_flags_flipped(self, feeds: Feeds) -> Feeds | None:
        """Negate the made-up flags, if there are any, so that the other branches run too."""
        arrays = {str(value.name): feeds[str(value.name)] for value in self._inputs}
        flags = {
            name: np.asarray(~array)
            for name, array in arrays.items()
            if isinstance(array, np.ndarray) and array.dtype == bool and array.size == 1
        }
        return feeds | flags if flags else None

    def _key(self, value: ir.Value, axis: int) -> object:
        return facts.dim_of(value, axis) or (value.name, facts.front_axis(value, axis))

    def _note_need(self, split: Split) -> None:
        axis = split.axis if isinstance(split.axis, int) else 0
        need = self._needs.setdefault(self._key(split.data, axis), _Need())
        if isinstance(split.sizes, Parts):
            need.multiple_of = math.lcm(need.multiple_of, len(split.outputs))
        elif isinstance(split.sizes, tuple) and spec.REST in split.sizes:
            need.at_least = max(need.at_least, spec.explicit_total(split.sizes))
        elif isinstance(split.sizes, tuple):
            need.exactly = sum(split.sizes)

    def _shape(self, value: ir.Value, wish: int) -> tuple[int, ...]:
        if value.name in self._fixed:
            return self._fixed[value.name]
        declared = facts.declared_dims(value)
        if declared is None:
            axes = [s.axis for s in self._splits if s.data is value and isinstance(s.axis, int)]
            declared = (None,) * max([2, *(max(axis + 1, -axis) for axis in axes)])
        lengths = []
        for axis, dim in enumerate(declared):
            need = self._needs.get(self._key(value, axis))
            need = need or self._needs.get((value.name, axis - len(declared))) or _Need()
            is_batch = axis == 0 and len(declared) > 1 and wish > _LARGEST_BATCH
            is_batch = is_batch and (dim is None or dim not in declared[1:])
            free = need.length(1 if is_batch else wish)
            lengths.append(dim if isinstance(dim, int) else self._named.get(dim, free))
        return tuple(lengths)

    def _fill(self, shapes: dict[ir.Value, tuple[int, ...]], level: int) -> Feeds:
        random = np.random.default_rng(level)
        feeds = {str(v.name): _made_up(v, shape, level, random) for v, shape in shapes.items()}
        for split in self._splits:
            sizes, axis = _feeding_input(split.sizes), _feeding_input(split.axis)
            if axis in shapes:
                feeds[str(axis.name)][...] = 0
            if sizes in shapes:
                feeds[str(sizes.name)] = self._sizes_for(split, shapes, numpy_type(sizes))
        return feeds | self._given

    def _sizes_for(
        self, split: Split, shapes: dict[ir.Value, tuple[int, ...]], dtype: np.dtype[Any]
    ) -> Array:
        axis = split.axis if isinstance(split.axis, int) else 0
        key = self._key(split.data, axis)
        known = self._named | {
            self._key(value, at): length
            for value, shape in shapes.items()
            for index, length in enumerate(shape)
            for at in (index, index - len(shape))
        }
        whole = self._fixed.get(str(split.data.name))
        length = whole[axis] if whole else key if isinstance(key, int) else known.get(key)
        sizes = np.zeros(len(split.outputs), dtype)
        if length is None:
            sizes[-1] = spec.REST
        else:
            sizes += length // len(sizes)
            sizes[-1] += length % len(sizes)
        return sizes


def _feeding_input(argument: object) -> ir.Value | None:
    while isinstance(argument, ir.Value):
        node = argument.producer()
        if node is None or not is_op(node, "Cast", "Identity"):
            return argument
        argument = node.inputs[0]
    return None


def _item_bytes(value: ir.Value) -> int:
    dtype = numpy_type(value)
    return 64 if dtype.kind == "O" else dtype.itemsize


def _made_up(
    value: ir.Value, shape: tuple[int, ...], level: int, random: np.random.Generator
) -> Any:
    dtype = numpy_type(value)
    assert value.dtype is not None
    if value.dtype.is_floating_point():
        numbers = random.random(shape, np.float32)
        # Tamer values are positive: scales, and the arguments of Log and Sqrt, must be.
        is_tame = level > 0 or math.prod(shape) <= _LARGEST_SETTING
        numbers *= 0.5 if is_tame else 2
        numbers += 0.5 if is_tame else -1
        array = np.asarray(numbers).astype(dtype, copy=False)
    else:
        low, high = _INTEGER_BOUNDS[max(level, dtype.kind == "b")]
        whole = np.asarray(random.integers(low, high, shape, np.uint8))
        array = (whole.astype(str) if dtype.kind == "O" else whole).astype(dtype, copy=False)
    return [array, array] if isinstance(value.type, ir.SequenceType) else array
