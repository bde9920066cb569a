"""What `x[...]` asks at run time about its subscript, where shapes are dynamic.

MindSpore spells such a subscript out as a grid of positions, for GatherNd or TensorScatterUpdate.
`tuple_index_types` lists the kind of each entry. Integers and lists count as tensors there.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import creation, indexing, layout, scalars
from splitv_onnx.converters._mindir.rules.arithmetic import where
from splitv_onnx.converters._mindir.rules.table import meaning, rule
from splitv_onnx.converters._mindir.tensors import (
    INT64,
    Index,
    Tensor,
    known,
)

_UNUSED, _NONE, _ELLIPSIS, _SLICE, _TENSOR = 0, 7, 9, 15, 17
Kinds: TypeAlias = Sequence[int]
Lengths: TypeAlias = tuple[Index, ...]


def _spelt_out(kinds: Kinds, rank: int) -> list[int]:
    """Give one kind for each axis that is indexed. Those that `...` covers keep its kind."""
    used = [kind for kind in kinds if kind != _UNUSED]
    return [kind for kind in used for _ in range(rank + 1 - len(used) if kind == _ELLIPSIS else 1)]


@rule("NormalizeDimIndex")
def _axis_of(
    g: Builder, x: Tensor, tuple_index_axis: int, tuple_index_types: Kinds, expand_dims_cnt: int = 0
) -> int:
    """Give the axis that an entry addresses, once `x` has an axis for each None."""
    used = [kind for kind in tuple_index_types if kind != _UNUSED]
    if _ELLIPSIS in used[:tuple_index_axis]:
        return x.rank + expand_dims_cnt - (len(used) - tuple_index_axis)
    return tuple_index_axis


def _length_at(g: Builder, x: Tensor, entry: int, kinds: Kinds, new_axes: int) -> Index:
    """`new_axes` has a bit for each entry that is None, and for which `x` has no axis."""
    axis = _axis_of(g, x, entry, kinds, new_axes.bit_count())
    return g.length(x, axis - (new_axes % (1 << entry)).bit_count())


@rule("GetSqueezeSliceShape")
def _without_integer_axes(g: Builder, x: Tensor, *, tuple_index_types: Kinds) -> Lengths:
    kinds = tuple_index_types
    dropped = [_axis_of(g, x, k, kinds) for k, kind in enumerate(kinds) if kind == _TENSOR]
    return tuple(g.length(x, axis) for axis in range(x.rank) if axis not in dropped)


@rule("EllipsisToSlice")
def _spell_out_ellipsis(
    g: Builder,
    x: Tensor,
    *columns: Sequence[Index],
    tuple_index_types: Kinds,
    begin_mask: int,
    end_mask: int,
) -> tuple[tuple[Index | None, ...], ...]:
    """Give the begins, ends and strides of every axis, with None for an open bound."""
    at = tuple_index_types.index(_ELLIPSIS)
    whole_axes = [None] * (x.rank - len(columns[0]))
    opened = [
        # The masks count the ellipsis as an entry, and the columns do not.
        [None if mask >> (k + (k >= at)) & 1 else bound for k, bound in enumerate(column)]
        for column, mask in zip(columns, (begin_mask, end_mask, 0), strict=True)
    ]
    return tuple((*column[:at], *whole_axes, *column[at:]) for column in opened)


@rule("SliceToIndices")
def _positions_of_slice(
    g: Builder,
    x: Tensor,
    *bounds: Index,
    init_by_none: Sequence[int],
    tuple_index_axis: int,
    tuple_index_types: Kinds,
    expand_dims_mask: int,
) -> tuple[Any, ...]:
    """Give them as a column, the shape that they select, the bounds, and whether there are none."""
    length = _length_at(g, x, tuple_index_axis, tuple_index_types, expand_dims_mask)
    pairs = zip(bounds, init_by_none, strict=True)
    start, stop, step = (None if is_open else g.items(bound)[0] for bound, is_open in pairs)
    line = indexing.cut_out(g, creation.count(g, length), {0: slice(start, stop, step)})
    count, step = g.length(line, 0), step or 1
    # At any other step, MindSpore only asks whether the bounds are equal.
    first = _clamped(g, start, length) if start and step == 1 else 0
    shape = (count, *g.lengths(x)[1:])
    column = layout.unsqueeze(g, line, 1)
    column.counts_from = first if step == 1 else None
    # A slice that turns out empty at run time needs no path of its own.
    return column, shape, first, scalars.add(g, count, first), step, int(count == 0)


def _clamped(g: Builder, bound: Index, length: Index) -> Any:
    if isinstance(bound, Tensor):
        bound = _from_start(g, g.cast(bound, INT64), length)
    elif bound < 0:
        bound = scalars.add(g, length, bound)
    return scalars.larger(g, scalars.smaller(g, bound, length), 0)


def _from_start(g: Builder, positions: Tensor, length: Index) -> Tensor:
    if positions.data is not None and (positions.data >= 0).all():
        return positions
    return where(g, g.math("Less", positions, 0), g.math("Add", positions, length), positions)


@rule("NormalizeTupleIndex")
def _positions_of_entry(
    g: Builder,
    x: Tensor,
    entry: Any,
    *,
    origin_index_type: str,
    tuple_index_axis: int,
    tuple_index_types: Kinds,
    expand_dims_mask: int = 0,
) -> Tensor:
    if origin_index_type == "ellipsis_index":  # Then the number counts the axes that it covers.
        kinds = _spelt_out(tuple_index_types, x.rank)
        axes = [axis for axis, kind in enumerate(kinds) if kind == _ELLIPSIS]
        is_spare = tuple_index_axis >= len(axes)
        return creation.count(g, 1 if is_spare else g.length(x, axes[tuple_index_axis]))
    length = _length_at(g, x, tuple_index_axis, tuple_index_types, expand_dims_mask)
    makers = {
        "int_index": lambda: _from_start(g, g.cast(entry, INT64), length),
        "tensor_index_sequence_index": lambda: _from_start(g, g.vector(entry), length),
        "bool_sequence_index": lambda: g.vector(
            [k for k, on in enumerate(entry) if known(on, "a mask")]
        ),
        "none_index": lambda: creation.count(g, length),
    }
    return meaning("origin_index_type", origin_index_type, makers)()


def _in_order(kinds: Kinds, rank: int, lines: Sequence[Any]) -> list[tuple[int, Any]]:
    """Pair each indexed axis's kind with its line. MindSpore lists those of `...` last."""
    spelt = _spelt_out(kinds, rank)
    own, covered = iter(lines), iter(lines[len(spelt) - spelt.count(_ELLIPSIS) :])
    return [(kind, next(covered if kind == _ELLIPSIS else own)) for kind in spelt]


def _common_shape(g: Builder, tensors: Sequence[Tensor]) -> Lengths:
    def merged(a: Index, b: Index) -> Index:
        if a == 1 or b == 1 or g.dims([a]) == g.dims([b]):
            return b if a == 1 else a
        if isinstance(a, int) or isinstance(b, int):
            return a if isinstance(a, int) else b
        return dataclasses.replace(where(g, g.math("Equal", a, 1), b, a), symbol=g.new_dim())

    columns = itertools.zip_longest(*(g.lengths(x)[::-1] for x in tensors), fillvalue=1)
    return tuple(functools.reduce(merged, column) for column in columns)[::-1]


@rule("GetTupleIndexInfo")
def _shapes_of_grid(
    g: Builder,
    x: Tensor,
    position: Index,
    *lines: Tensor,
    tuple_index_types: Kinds,
    expand_dims_cnt: int,
    tuple_index_info_type: str = "",
) -> tuple[Any, ...]:
    """Give where the tensors' axes stand in the grid, their common shape, and that shape among the
    grid's other axes. Then give the grid's shape, and each slice's among the others."""
    uses = ("", "pre_setitem_by_tuple", "setitem_by_tuple", "setitem_by_tuple_with_tensor")
    use = meaning("tuple_index_info_type", tuple_index_info_type, {name: name for name in uses})
    entries = _in_order(tuple_index_types, x.rank + expand_dims_cnt, lines)
    places = [k for k, (kind, _) in enumerate(entries) if kind == _TENSOR]
    common = _common_shape(g, [entries[k][1] for k in places])
    if use.endswith("with_tensor") and len(common) < 2:
        common = (1, *common)
    if not use.startswith("setitem"):  # As in numpy, tensors that stand apart come first.
        position = places[0] if places and places[-1] - places[0] < len(places) else 0
    if use.startswith("pre"):
        return position, common
    slices = [(kind, g.length(line, 0)) for kind, line in entries if kind != _TENSOR]
    at = min(known(position, "a position"), len(slices))

    def around(middle: Sequence[Index], others: Sequence[Index]) -> Lengths:
        return (*others[:at], *middle, *others[at:])

    lengths = [length for _, length in slices]
    own = [
        around([1] * len(common), [n if j == k else 1 for j, n in enumerate(lengths)])
        for k in sorted(range(len(slices)), key=lambda k: slices[k][0] == _ELLIPSIS)
    ]
    spare = [(1,) * (len(common) + len(slices))] * (len(lines) - len(own))
    return at, common, around(common, [1] * len(slices)), around(common, lengths), *own, *spare


@rule("RemakeTupleIndex")
def _grid_of_lines(g: Builder, x: Tensor, *lines: Tensor, tuple_index_types: Kinds) -> Tensor:
    return layout.stack(g, [line for _, line in _in_order(tuple_index_types, x.rank, lines)], -1)


@rule("RemoveExpandedDims")
def _shape_to_assign(
    g: Builder,
    x: Tensor,
    value: Tensor,
    selects_nothing: Index,
    common: Sequence[Index],
    position: Index,
    *,
    tuple_index_types: Kinds,
    expand_dims_cnt: int,
    has_true: bool,
    has_sequence: bool,
    empty_indices_out: bool,
) -> tuple[int, Lengths, int]:
    """An assignment drops each None of its subscript. Give the path to take, the value's shape
    without those axes, and where the tensors' axes then stand."""
    at = known(position, "a position")
    if known(selects_nothing, "an empty subscript"):
        return 0, (), at
    kinds = _spelt_out(tuple_index_types, x.rank + expand_dims_cnt)
    stays = [kind != _NONE for kind in kinds if kind in (_NONE, _SLICE, _ELLIPSIS)]
    at = min(at, len(stays))
    stays[at:at] = [False] if has_true and not has_sequence else [True] * len(g.items(common))
    stays += [True] * (x.rank + expand_dims_cnt - len(kinds))
    pairs = zip(g.lengths(value), stays[len(stays) - value.rank :], strict=True)
    shape = tuple(length for length, is_kept in pairs if is_kept)
    return 1 if empty_indices_out else -1, shape, stays[:at].count(True)
