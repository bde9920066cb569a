"""Choosing the lengths of a model's dynamic dimensions."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.checking.inputs.given import Shapes, check_given, fixed_shapes, numpy_type
from splitv_onnx.checking.inputs.tracing import InputShapes
from splitv_onnx.errors import UsageError
from splitv_onnx.graph import facts
from splitv_onnx.limits import MAX_MADE_UP_BYTES
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.splits.record import Parts, Split

_LENGTHS = (3, 5, 8, 16, 32, 64, 1, 2, 4, 6, 10, 12, 60, 128, 224, 256, 640)
"""Tried in turn. Models ask for multiples, minimums, or a batch of one."""
_LARGEST_BATCH = 8
_LAST_RESORTS = (16, 64, 256, 1024, 4096, 16_384, 65_536)
"""Tried for the batch and for the other dimensions, while the inputs stay small."""
_SMALL_BYTES, _TIMED_BYTES = 2**24, 2**28
_LONGEST_BATCH = 2048
"""A first axis may be a sequence's, whose memory grows with its square."""
_IDS_A_BAG = 3
_MOST_SINGLED_OUT = 4


@dataclasses.dataclass
class _Need:
    """What the splits ask of a dynamic dimension."""

    exactly: int | None = None
    at_least: int = 0
    multiple_of: int = 1

    def beyond(self, wish: int) -> int:
        """Give a length that leaves this much for the rest, or for each equal part."""
        return (wish + -(-self.at_least // self.multiple_of)) * self.multiple_of

    def fit(self, length: int) -> int:
        if self.exactly is not None:
            return self.exactly
        return max(self.beyond(1), -(-length // self.multiple_of) * self.multiple_of)


@dataclasses.dataclass(frozen=True)
class _Free:
    """A dimension that is ours to choose."""

    value: ir.Value
    axis: int
    number: int
    """Equal for dimensions that are likely to go together."""
    is_batch: bool
    is_list: bool
    need: _Need

    def within(self, shapes: InputShapes) -> int:
        return shapes[self.value][self.axis]


class Lengths:
    def __init__(
        self,
        inputs: Sequence[ir.Value],
        splits: Sequence[Split],
        fixed: Mapping[str, tuple[int, ...]],
        named: Mapping[object, int],
        lists: Collection[str | None],
    ) -> None:
        """`lists` names the inputs that offsets cut into bags."""
        self._splits, self._fixed, self._named = splits, fixed, named
        self._needs: dict[object, _Need] = {}
        for split in splits:
            self._note_need(split)
        self.pinned: dict[str, int] = {}
        """The dynamic dimensions for which the splits leave just one length."""
        self._numbers: dict[object, int] = {}
        unlisted = {d for v in inputs if v.name not in lists for d in facts.declared_dims(v) or ()}
        self._dims = {v: self._dims_of(v, v.name in lists, unlisted - {None}) for v in inputs}

    @property
    def is_dynamic(self) -> bool:
        return bool(self._free)

    def ladder(self, is_affordable: Callable[[InputShapes], bool]) -> Iterator[InputShapes]:
        """Yield shapes that a model may accept, the small and likely ones first."""
        _refuse_oversize(self._of_wish(_LENGTHS[0], _LENGTHS[0]))
        usual = [self._of_wish(n, n if n <= _LARGEST_BATCH else 1) for n in _LENGTHS]
        # Not both at once, whose product would be out of all proportion.
        long = [
            self._of_wish(*pair)
            for n in _LAST_RESORTS
            for pair in ((n, 1), (n if n * n <= _LAST_RESORTS[-1] else 1, n))
        ]
        long = [shapes for shapes in long if _bytes(shapes) <= _SMALL_BYTES]
        return _distinct([*usual, *filter(is_affordable, long)])

    def near(self, base: InputShapes) -> Iterator[InputShapes]:
        """Yield other shapes, not far from these. The first tells the dimensions apart."""
        changes: tuple[Callable[[int, _Free], int], ...] = (
            lambda n, dim: n + 2 + dim.number,
            lambda n, dim: n + 2,
            lambda n, dim: n + (1 if dim.is_batch else 32),
            lambda n, dim: n if dim.is_batch else 2 * n,
            lambda n, dim: n + dim.is_batch,
            lambda n, dim: n // 2,
        )
        return _distinct([self._changed(base, change) for change in changes], base)

    def with_ones(self, base: InputShapes) -> Iterator[InputShapes]:
        """Yield the shapes with every dynamic dimension at its least, and then with each one."""

        def singled_out(number: int) -> InputShapes:
            return self._changed(base, lambda n, dim: 1 if dim.number == number else n)

        each = map(singled_out, self._first_numbers)
        return _distinct([self._changed(base, lambda n, dim: 1), *each], base)

    def with_batch(self, base: InputShapes, times: int) -> InputShapes:
        return self._changed(base, lambda n, dim: n * times if dim.is_list or dim.axis == 0 else n)

    def at_batch(self, base: InputShapes, rows: int) -> InputShapes:
        """Set the first axes, or where none is dynamic, each input's only dynamic one."""
        free = self._free
        axes = Counter(dim.value for dim in free)
        has_first = any(dim.axis == 0 for dim in free)

        def change(length: int, dim: _Free) -> int:
            if dim.is_list:
                return rows * _IDS_A_BAG
            return rows if (dim.axis == 0 if has_first else axes[dim.value] == 1) else length

        shapes = self._changed(base, change)
        return shapes if _bytes(shapes) <= _TIMED_BYTES else base

    def batch_growth(self, base: InputShapes, times: int) -> int:
        """Give how many times the batch may grow, up to `times`, with the inputs staying small."""
        longest = max((dim.within(base) for dim in self._free if dim.axis == 0), default=0)
        if self.with_batch(base, 2) == base:
            return 1
        times = min(times, _LONGEST_BATCH // max(longest, 1))
        while times > 1 and _bytes(self.with_batch(base, times)) > _SMALL_BYTES:
            times //= 2
        return max(times, 1)

    def scaled(self, base: InputShapes, times: int) -> InputShapes:
        """Make all but the batch so many times as long, if the inputs stay small."""
        has_more = not all(dim.is_batch for dim in self._free)
        grown = self._changed(base, lambda n, dim: n if dim.is_batch and has_more else n * times)
        return grown if _bytes(grown) <= _SMALL_BYTES else base

    def doubled(self, base: InputShapes) -> Iterator[InputShapes]:
        """Yield the shapes with one dimension twice as long, and then with all but the batch."""

        def singled_out(number: int) -> InputShapes:
            return self._changed(base, lambda n, dim: 2 * n if dim.number == number else n)

        grown = [*map(singled_out, self._first_numbers), self.scaled(base, 2)]
        return _distinct([shapes for shapes in grown if _bytes(shapes) <= _SMALL_BYTES], base)

    def length_cut_by(self, split: Split, shapes: InputShapes) -> int | None:
        axis = split.axis if isinstance(split.axis, int) else 0
        key = _key(split.data, axis)
        known = dict(self._named) | {
            _key(value, at): length
            for value, shape in shapes.items()
            for index, length in enumerate(shape)
            for at in (index, index - len(shape))
        }
        whole = self._fixed.get(str(split.data.name))
        return whole[axis] if whole else key if isinstance(key, int) else known.get(key)

    @property
    def _free(self) -> list[_Free]:
        return [dim for dims in self._dims.values() for dim in dims if isinstance(dim, _Free)]

    @property
    def _first_numbers(self) -> range:
        return range(min(len(self._numbers), _MOST_SINGLED_OUT))

    def _note_need(self, split: Split) -> None:
        axis = split.axis if isinstance(split.axis, int) else 0
        need = self._needs.setdefault(_key(split.data, axis), _Need())
        if isinstance(split.sizes, Parts):
            need.multiple_of = math.lcm(need.multiple_of, len(split.outputs))
        elif isinstance(split.sizes, tuple) and spec.REST in split.sizes:
            need.at_least = max(need.at_least, spec.explicit_total(split.sizes))
        elif isinstance(split.sizes, tuple):
            need.exactly = sum(split.sizes)

    def _dims_of(
        self, value: ir.Value, is_list: bool, unlisted: Collection[object]
    ) -> Sequence[int | _Free]:
        if value.name in self._fixed:
            return self._fixed[str(value.name)]
        declared = facts.declared_dims(value)
        if declared is None:
            axes = [s.axis for s in self._splits if s.data is value and isinstance(s.axis, int)]
            declared = (None,) * max([2, *(max(axis + 1, -axis) for axis in axes)])
        dims: list[int | _Free] = []
        for axis, dim in enumerate(declared):
            need = self._needs.get(_key(value, axis))
            need = need or self._needs.get((value.name, axis - len(declared))) or _Need()
            length = dim if isinstance(dim, int) else self._named.get(dim, need.exactly)
            if length is not None:
                dims.append(length)
                if not isinstance(dim, int) and length == need.exactly:
                    self.pinned[dim or f"{value.name}[{axis}]"] = length
                continue
            is_batch = axis == 0 and len(declared) > 1 and (dim is None or dim not in declared[1:])
            number = self._numbers.setdefault(dim or axis, len(self._numbers))
            dims.append(_Free(value, axis, number, is_batch, is_list and dim not in unlisted, need))
        return dims

    def _shapes(self, choose: Callable[[_Free], int]) -> InputShapes:
        chosen: dict[object, int] = {}

        def length(dim: _Free) -> int:
            # A name stands for one length, even where it is a batch in one input only.
            name = (facts.declared_dims(dim.value) or {dim.axis: None})[dim.axis]
            return chosen.setdefault(name or (dim.value, dim.axis), dim.need.fit(choose(dim)))

        return {
            value: tuple(dim if isinstance(dim, int) else length(dim) for dim in dims)
            for value, dims in self._dims.items()
        }

    def _of_wish(self, wish: int, batch: int) -> InputShapes:
        return self._shapes(
            lambda dim: dim.need.beyond(
                wish * _IDS_A_BAG if dim.is_list else batch if dim.is_batch else wish
            )
        )

    def _changed(self, base: InputShapes, change: Callable[[int, _Free], int]) -> InputShapes:
        return self._shapes(lambda dim: change(dim.within(base), dim))

    def of_arrays(self, shapes: Mapping[str, Sequence[int]]) -> InputShapes:
        """Take the shapes of the inputs that these name, where they have the rank that we chose."""
        chosen = dict(self._of_wish(_LENGTHS[0], _LENGTHS[0]))
        for value, ours in chosen.items():
            if len(given := shapes.get(str(value.name), ours)) == len(ours):
                chosen[value] = tuple(given)
        return chosen


def refuse_oversize_given(model: ir.Model, given: Feeds, shapes: Shapes) -> None:
    """Refuse shapes that the user chose, if they or the inputs that share their names are too large."""
    if shapes:
        inputs = [v for v in model.graph.inputs if v.name in shapes or not v.is_initializer()]
        wanted = [
            value
            for value in inputs
            if value.name not in given
            and value.dtype
            and not isinstance(value.type, ir.SparseTensorType)
        ]
        lengths = Lengths(
            wanted, [], fixed_shapes(given, shapes), check_given(model, given, shapes), ()
        )
        _refuse_oversize(lengths.of_arrays({}))


def _refuse_oversize(shapes: InputShapes) -> None:
    # numpy refuses a huge dimension even beside a 0.
    size = _bytes({value: tuple(max(n, 1) for n in shape) for value, shape in shapes.items()})
    if size > MAX_MADE_UP_BYTES:
        raise UsageError(
            f"made-up inputs would take {min(size, 2**100) / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_MADE_UP_BYTES >> 30} GiB; give smaller shapes, or the inputs themselves"
        )


def _key(value: ir.Value, axis: int) -> object:
    return facts.dim_of(value, axis) or (value.name, facts.front_axis(value, axis))


def _bytes(shapes: InputShapes) -> int:
    types = {value: numpy_type(value) for value in shapes}
    return sum(
        math.prod(shapes[v]) * (64 if t.kind == "O" else t.itemsize) for v, t in types.items()
    )


def _distinct(candidates: Sequence[InputShapes], *seen: InputShapes) -> Iterator[InputShapes]:
    for index, shapes in enumerate(candidates):
        if shapes not in (*seen, *candidates[:index]) and _bytes(shapes) <= MAX_MADE_UP_BYTES:
            yield shapes
