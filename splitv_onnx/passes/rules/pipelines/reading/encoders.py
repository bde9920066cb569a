"""Where a lane becomes finite: at a vocabulary, and in the tables that its numbers then index."""

import dataclasses
import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.ml import ML_DOMAIN
from splitv_onnx.passes.patterns.weights import Array, sharing_of
from splitv_onnx.passes.rules.pipelines.columns import (
    FLOAT,
    INT64,
    TEXT,
    WORD_TYPES,
    Column,
    Dtype,
    Finite,
    Hot,
    Replaced,
    Vocabulary,
)
from splitv_onnx.passes.rules.pipelines.reading.arithmetic import converted
from splitv_onnx.passes.rules.pipelines.reading.moves import gathered
from splitv_onnx.passes.rules.pipelines.reading.state import (
    Grid,
    Reader,
    Site,
    Unread,
    dtype_of,
    grid_of,
    words_of,
)
from splitv_onnx.passes.rules.pipelines.reading.tabulating import FREE_LEVELS, from_table

KINDS = {TEXT: "string", INT64: "int64", FLOAT: "float"}
"""How the encoders' attributes name each type."""
_DEFAULTS = {TEXT: "_Unused", INT64: -1, FLOAT: -0.0}
_NAN_IS_A_KEY = 4
_NEGATIVE_PLACES = 11
_LARGEST_TABLE = 2**23
"""Larger ones are left to `batch`, which never holds them in memory."""


@dataclasses.dataclass
class _Mapping:
    entries: dict[Hashable, Any]
    default: Any
    dtype: Dtype

    def __post_init__(self) -> None:
        self._words = list(self.entries)
        self._levels = np.array([*self.entries.values(), self.default], self.dtype)

    def of_words(self, words: Iterable[Hashable]) -> Array:
        return np.array([self.entries.get(word, self.default) for word in words], self.dtype)

    def of_column(self, column: Column) -> Finite:
        if isinstance(column, Finite):
            return Finite(column.key, self.of_words(words_of(column.levels.tolist())), column.hot)
        if not isinstance(column, Replaced):
            return Finite(Vocabulary(column, self._words), self._levels)
        words = list({**self.entries, **column.changes})
        levels = self.of_words(column.changes.get(word, word) for word in words)
        return Finite(Vocabulary(column.needs[0], words), np.append(levels, self._levels[-1:]))

    def of_grid(self, grid: Grid) -> list[Finite]:
        # Each column would get a table as long as the vocabulary that they share.
        if grid.size > 1 and grid.size * len(self.entries) > FREE_LEVELS:
            raise Unread("encodes all its columns at once already")
        return [self.of_column(column) for column in grid.flat]


def _listed(site: Site, role: str, dtype: Dtype) -> list[Hashable]:
    listed, tensor = site.get(f"{role}_{KINDS[dtype]}s"), site.get(f"{role}_tensor")
    return words_of(listed or ()) if listed or tensor is None else _elements(tensor)


def _elements(tensor: ir.TensorProtocol) -> list[Hashable]:
    if tensor.dtype == ir.DataType.STRING:
        return words_of(ir.serde.serialize_tensor(tensor).string_data)
    return words_of(tensor.numpy().ravel().tolist())


def _mapping(site: Site) -> _Mapping:
    """Of equal keys, the first counts in a LabelEncoder from version 2, and elsewhere the last."""
    source, result = dtype_of(site.node.inputs[0] or ir.Value()), dtype_of(site.node.outputs[0])
    if source not in WORD_TYPES or result not in WORD_TYPES:
        raise Unread("maps a type that is not supported")
    default = site.get(f"default_{KINDS[result]}", _DEFAULTS[result])
    if site.node.op_type == "CategoryMapper":
        keys, values = _listed(site, "cats", source), _listed(site, "cats", result)
    elif site.ml_opset == 1:
        words = _listed(site, "classes", TEXT)
        numbers = list[Hashable](range(len(words)))
        keys, values = (words, numbers) if source == TEXT else (numbers, words)
    else:
        keys, values = _listed(site, "keys", source)[::-1], _listed(site, "values", result)[::-1]
        if (tensor := site.get("default_tensor")) is not None:
            (default,) = _elements(tensor)
    entries = dict(zip(keys, values, strict=True))
    if site.ml_opset < _NAN_IS_A_KEY:
        entries.pop(math.nan, None)
    if not entries:
        raise Unread("has no keys")
    return _Mapping(entries, words_of([default])[0], result)


def _encode(site: Site) -> Grid | list[Grid]:
    mapping, constant = _mapping(site), site.constant(0)
    if constant is not None:
        mapped = mapping.of_words(words_of(constant.ravel().tolist()))
        site.reading.constants[site.node.outputs[0]] = mapped.reshape(constant.shape)
        return []
    grid = site.grid()
    return grid_of(mapping.of_grid(grid), grid.shape)


def _one_hot_of(places: Iterable[Finite], width: int, levels: Array, grid: Grid) -> Grid:
    """Take, for each column, the place that is on in each case. At -1 there is none."""
    columns = (
        Finite(each.key, levels, Hot(chosen, place))
        for each in places
        for chosen in [each.spelled_out()]
        for place in range(width)
    )
    return grid_of(columns, (*grid.shape, width))


def _encode_one_hot(site: Site) -> Grid:
    grid = site.grid()
    dtype = TEXT if grid.flat[0].dtype == TEXT else INT64
    words = _listed(site, "cats", dtype)
    if not words:
        raise Unread("has no categories of its input's type")
    mapping = _Mapping({word: at for at, word in enumerate(words)}, -1, INT64)
    places = mapping.of_grid(converted(grid, dtype))
    for each in () if site.get("zeros", 1) else places:
        site.refuse(each.key, each.spelled_out() < 0)
    return _one_hot_of(places, len(words), np.array([0, 1], FLOAT), grid)


def _as_indices(grid: Grid) -> list[Finite]:
    if not all(isinstance(each, Finite) and each.dtype.kind == "i" for each in grid.flat):
        raise Unread
    return [Finite(each.key, each.spelled_out().astype(INT64)) for each in grid.flat]


def _wrapped(indices: Finite, length: int) -> Finite:
    ids = indices.levels
    return Finite(indices.key, np.where((-length <= ids) & (ids < length), ids % length, -1))


def _one_hot(site: Site) -> Grid:
    grid, depth, levels = site.grid(), site.constant(1), site.constant(2)
    if depth is None or levels is None or site.get("axis", -1) not in (-1, grid.ndim):
        raise Unread
    if (width := int(depth.item())) < 1 or levels.shape != (2,):
        raise Unread
    site.spend(16 * width * grid.size)
    if grid.flat[0].dtype.kind == "i" and not any(isinstance(c, Finite) for c in grid.flat):
        # Plain ids are a vocabulary too, of the numbers that name a place.
        numbers = _Mapping({k: k for k in range(-width, width)}, width, INT64)
        indices = numbers.of_grid(converted(grid, INT64))
    else:
        indices = _as_indices(grid)
    if site.opset < _NEGATIVE_PLACES and any((each.levels < 0).any() for each in indices):
        raise Unread
    return _one_hot_of((_wrapped(each, width) for each in indices), width, levels, grid)


def _gather(site: Site) -> Grid:
    data = site.node.inputs[0]
    stored = facts.stored_tensor(data) if data else None
    if data is None or stored is None:
        return gathered(site)
    indices = _as_indices(grid := site.grid(1))
    table = site.constant(0) if 0 < stored.size <= _LARGEST_TABLE else None
    if table is None or site.get("axis", 0) not in (0, -table.ndim):
        raise Unread
    places = [_wrapped(each, len(table)) for each in indices]
    for each in places:
        site.refuse(each.key, each.levels < 0)
    if _is_identity(table):
        return _one_hot_of(places, len(table), np.array([0, 1], table.dtype), grid)
    size = sum(each.key.cases for each in places) * (table.size // len(table))
    if sharing_of(data) or size > max(FREE_LEVELS, 2 * table.size):
        raise Unread
    site.spend(size)
    rows = np.stack([from_table(each.key, table[each.levels]) for each in places])
    return rows.reshape(*grid.shape, *table.shape[1:])


def _is_identity(table: Array) -> bool:
    """Keras looks its one-hots up in one."""
    if table.shape != (len(table),) * 2 or table.dtype == TEXT:
        return False
    return np.count_nonzero(table) == len(table) and bool((table.diagonal() == 1).all())


READERS: dict[tuple[str, str], Reader] = {
    ("", "Gather"): _gather,
    ("", "OneHot"): _one_hot,
    (ML_DOMAIN, "CategoryMapper"): _encode,
    (ML_DOMAIN, "LabelEncoder"): _encode,
    (ML_DOMAIN, "OneHotEncoder"): _encode_one_hot,
}
