"""What has been read of a graph so far, and one node as a reader sees it."""

import dataclasses
import math
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.ml import ML_DOMAIN
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rules.pipelines.columns import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    TEXT,
    Column,
    Dtype,
    Key,
    Source,
    Step,
    Vocabulary,
)

Grid = Array
"""A tensor's columns, as objects. It has the tensor's shape, with 1 for the number of rows."""

_DTYPES = {
    **{ir.DataType.from_numpy(each): each for each in (BOOL, DOUBLE, FLOAT, INT32, INT64)},
    ir.DataType.STRING: TEXT,
}
_WIDEST = 2**18
_MOST_LEVELS = 2**26
"""In all the tables of one graph, which are held in memory."""


class Unread(Exception):
    """Why a node is taken as it is, in words that follow its op type."""

    def __init__(self, reason: str = "has a form that is not understood") -> None:
        super().__init__(reason)


@dataclasses.dataclass
class Record:
    """What a node that was read does besides giving its columns."""

    operands: list[ir.Value] = dataclasses.field(default_factory=list)
    refused: list[tuple[Key, Array]] = dataclasses.field(default_factory=list)
    """The cases in which it fails."""
    watched: list[Column] = dataclasses.field(default_factory=list)
    """Columns that may fail when they are worked out."""
    is_exact: bool = True


class Reading:
    def __init__(self, context: Context, cuts: Collection[ir.Value] = ()) -> None:
        self.context = context
        self.cuts = cuts
        """Values that their readers take as they are, since other nodes need them anyway."""
        self.grids: dict[ir.Value, Grid] = {}
        self.constants: dict[ir.Value, Array] = {}
        self.records: dict[ir.Node, Record] = {}
        self.unread: dict[ir.Node, str] = {}
        self.spare_levels = _MOST_LEVELS
        self._steps: dict[tuple[str, Column, Column], Column] = {}
        self._sources: dict[ir.Value, Grid] = {}

    def step(self, op_type: str, one: Column, other: Column) -> Column:
        """Give the same column each time, as for the lower degrees that a polynomial's terms share."""
        key = op_type, one, other
        return self._steps.setdefault(key, Step(one.dtype, op_type, key[1:]))

    def is_source(self, value: ir.Value) -> bool:
        return value not in self.grids or value in self.cuts

    def columns(self, value: ir.Value) -> Grid:
        """Give the value's columns as its readers see them."""
        return self.as_source(value) if self.is_source(value) else self.grids[value]

    def as_source(self, value: ir.Value) -> Grid:
        if value not in self._sources:
            shape, dtype = row_shape(value), dtype_of(value)
            if math.prod(shape) > _WIDEST:
                raise Unread(f"reads more than {_WIDEST:,} columns")
            columns = (Source(dtype, value, index) for index in range(math.prod(shape)))
            self._sources[value] = grid_of(columns, shape)
        return self._sources[value]


class Site:
    def __init__(self, node: ir.Node, reading: Reading) -> None:
        self.node, self.reading, self.record = node, reading, Record()
        self.opset = reading.context.opset(node)
        self.ml_opset = reading.context.scope(node).opsets.get(ML_DOMAIN, 0)

    def get(self, name: str, default: Any = None) -> Any:
        attribute = self.node.attributes.get(name)
        return default if attribute is None else attribute.value

    def constant(self, position: int) -> Array | None:
        value = self.node.inputs[position] if position < len(self.node.inputs) else None
        if value is None:
            return None
        if value in self.reading.constants:
            return self.reading.constants[value]
        array = facts.constant_of(value)
        if array is not None and dtype_of(value) == TEXT:
            stored = ir.serde.serialize_tensor(facts.stored_tensor(value))  # type: ignore[arg-type]
            return grid_of(words_of(stored.string_data), array.shape)
        return array

    def grid(self, position: int = 0) -> Grid:
        return self.grid_at(self.node.inputs[position])

    def grid_at(self, value: ir.Value | None) -> Grid:
        if value is None:
            raise Unread
        self.record.operands.append(value)
        return self.reading.columns(value)

    def axis(self, axis: int, rank: int) -> int:
        if not -rank < axis < rank or axis == 0:
            raise Unread("works across the rows")
        return axis % rank

    def spend(self, levels: int) -> None:
        if levels > self.reading.spare_levels:
            raise Unread(f"would take the tables past {_MOST_LEVELS:,} numbers")
        self.reading.spare_levels -= levels

    def refuse(self, key: Key, cases: Array) -> None:
        if not cases.any():
            return
        # It is a Gather that will fail, and on a card that reports nothing.
        if not isinstance(key, Vocabulary) or self.reading.context.is_on_card:
            raise Unread("refuses some values, which a table would answer")
        self.record.refused.append((key, cases))


Reader = Callable[[Site], Grid | list[Grid]]


def grid_of(columns: Iterable[object], shape: tuple[int, ...]) -> Grid:
    return np.fromiter(columns, object).reshape(shape)


def words_of(stored: Iterable[Any]) -> list[Hashable]:
    """Give keys as Python compares them. All NaNs become one object, which then finds itself."""
    try:
        return [w.decode() if isinstance(w, bytes) else w if w == w else math.nan for w in stored]
    except UnicodeDecodeError:
        raise Unread("has a word that is not UTF-8") from None


def dtype_of(value: ir.Value) -> Dtype:
    dtype = facts.dtype_of(value)
    if dtype not in _DTYPES:
        raise Unread("reads or gives a type that is not supported")
    return _DTYPES[dtype]


def row_shape(value: ir.Value) -> tuple[int, ...]:
    shape = facts.shape_of(value) or ()
    lengths = [dim for dim in shape[1:] if isinstance(dim, int) and dim]
    if len(lengths) != len(shape) - 1:
        raise Unread("has no proven number of columns; give the model's inputs a fixed width")
    return (1, *lengths)
