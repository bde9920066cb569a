"""What SplitV means: its argument checks, its output shapes and a numpy reference.

The kernels in `ops/` refuse the same sizes in the same words.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Dim: TypeAlias = int | str | None
Shape: TypeAlias = tuple[Dim, ...]

REST = -1
INT64_MAX = 2**63 - 1
_SIZES_SHOWN = 16


def format_sizes(sizes: Sequence[object]) -> str:
    """Write sizes for a message, cutting a long list short."""
    shown = ", ".join(str(size) for size in sizes[:_SIZES_SHOWN])
    if len(sizes) > _SIZES_SHOWN:
        shown += f", ... ({len(sizes)} sizes)"
    return f"[{shown}]"


def format_shape(shape: Shape | None) -> str:
    return "?" if shape is None else format_sizes(["?" if dim is None else dim for dim in shape])


def as_integer(value: object, name: str) -> int:
    """Accept Python and numpy integers, but not bool."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, got {type(value).__name__} {value!r}")
    return int(value)


def check_num_split(num_split: int) -> None:
    if num_split <= 0:
        raise ValueError(f"num_split must be positive, got {num_split}")


def check_sizes(sizes: Sequence[int], num_split: int) -> None:
    """Raise ValueError for sizes that no dimension could satisfy."""
    check_num_split(num_split)
    if len(sizes) != num_split:
        raise ValueError(f"size_splits has {len(sizes)} elements, but num_split is {num_split}")
    for size in sizes:
        if size < REST:
            raise ValueError(
                f"size_splits {format_sizes(sizes)} holds {size}: "
                "a size is 0 or more, or -1 for the rest"
            )
    if sizes.count(REST) > 1:
        raise ValueError(f"size_splits {format_sizes(sizes)} holds more than one -1")
    if explicit_total(sizes) > INT64_MAX:
        raise ValueError(f"size_splits {format_sizes(sizes)} overflows int64 when summed")


def explicit_total(sizes: Sequence[int]) -> int:
    """Sum the sizes other than the -1."""
    return sum(size for size in sizes if size != REST)


def resolve_axis(axis: int, rank: int) -> int:
    """Return the axis counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(
            f"split_dim {axis} is outside [{-rank}, {rank}) for an input of rank {rank}"
        )
    return axis % rank


def resolve_sizes(sizes: Sequence[int], length: int) -> tuple[int, ...]:
    """Replace the -1 of checked sizes by what the others leave of `length`."""
    total = explicit_total(sizes)
    if REST not in sizes and total != length:
        raise ValueError(
            f"size_splits {format_sizes(sizes)} sums to {total}, but the dimension is {length}"
        )
    if total > length:
        raise ValueError(
            f"size_splits {format_sizes(sizes)} needs at least {total}, "
            f"but the dimension is {length}"
        )
    return tuple(length - total if size == REST else size for size in sizes)


def piece_lengths(sizes: Sequence[int], length: Dim) -> tuple[Dim, ...]:
    """Like `resolve_sizes`, for a length that may be symbolic or unknown."""
    if isinstance(length, int):
        return resolve_sizes(sizes, length)
    total = explicit_total(sizes)
    rest = length if length is None or total == 0 else f"{length} - {total}"
    return tuple(rest if size == REST else size for size in sizes)


def as_shape(shape: object) -> Shape:
    """Check a shape of integers, names and None."""
    if not isinstance(shape, tuple | list):
        raise TypeError(f"a shape must be a tuple or list, got {type(shape).__name__}")
    dims: list[Dim] = []
    for dim in shape:
        if dim is None or isinstance(dim, str):
            dims.append(dim or None)
            continue
        length = as_integer(dim, "a dimension that is not a name or None")
        if not 0 <= length <= INT64_MAX:
            raise ValueError(
                f"shape {format_sizes(shape)} holds {length}: "
                "a dimension is 0 or more within int64, or a name or None if it is dynamic"
            )
        dims.append(length)
    return tuple(dims)


class SplitSpec:
    """The checked arguments of a SplitV."""

    def __init__(self, size_splits: Sequence[int], split_dim: int, num_split: int) -> None:
        if not isinstance(size_splits, tuple | list):
            raise TypeError(
                f"size_splits must be a tuple or list, got {type(size_splits).__name__}"
            )
        self._sizes = tuple(as_integer(size, "an element of size_splits") for size in size_splits)
        self._axis = as_integer(split_dim, "split_dim")
        check_sizes(self._sizes, as_integer(num_split, "num_split"))
        if abs(self._axis) > INT64_MAX:
            raise ValueError(f"split_dim {self._axis} is outside the rank of any input")

    @property
    def size_splits(self) -> tuple[int, ...]:
        return self._sizes

    @property
    def split_dim(self) -> int:
        return self._axis

    @property
    def num_split(self) -> int:
        return len(self._sizes)

    def __call__(self, x: npt.NDArray[Any]) -> list[npt.NDArray[Any]]:
        """Cut `x` into views."""
        if not isinstance(x, np.ndarray):
            raise TypeError(f"the input must be a numpy array, got {type(x).__name__}")
        axis = resolve_axis(self._axis, x.ndim)
        edges = itertools.accumulate(resolve_sizes(self._sizes, x.shape[axis]), initial=0)
        leading = (slice(None),) * axis
        return [x[(*leading, slice(start, stop))] for start, stop in itertools.pairwise(edges)]

    def output_shapes(self, shape: Sequence[Dim]) -> list[Shape]:
        """Give each piece's shape. The rest of a dimension `n` is named like `"n - 5"`."""
        dims = as_shape(shape)
        axis = resolve_axis(self._axis, len(dims))
        return [
            (*dims[:axis], length, *dims[axis + 1 :])
            for length in piece_lengths(self._sizes, dims[axis])
        ]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SplitSpec):
            return NotImplemented
        return (self._sizes, self._axis) == (other._sizes, other._axis)

    def __hash__(self) -> int:
        return hash((self._sizes, self._axis))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self._sizes)}, {self._axis}, {self.num_split})"
