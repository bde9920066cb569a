"""What each column of a tensor is, as an expression in the columns that the model is given.

Columns are compared by identity. `needs` lists what must be worked out before one, and `depth` is
the length of the longest such chain.
"""

import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from splitv_onnx.passes.patterns.weights import Array

Dtype = np.dtype[Any]
BOOL, BYTE, DOUBLE, FLOAT, INT32, INT64, TEXT = map(
    np.dtype, ("?", "u1", "f8", "f4", "i4", "i8", "O")
)
WORD_TYPES = (TEXT, INT64, FLOAT)
"""Those that a LabelEncoder takes and gives."""

Settings = tuple[tuple[str, Any], ...]


class Column:
    __slots__ = ("depth", "dtype", "needs")

    def __init__(self, dtype: Dtype, needs: Sequence["Column"] = ()) -> None:
        self.dtype, self.needs = dtype, needs
        self.depth: int = 1 + max(each.depth for each in needs) if needs else 0


class Source(Column):
    """A column of a tensor that is taken as it is."""

    __slots__ = ("index", "value")

    def __init__(self, dtype: Dtype, value: ir.Value, index: int) -> None:
        super().__init__(dtype)
        self.value, self.index = value, index


Operand = Column | np.generic | None


class Step(Column):
    """An elementwise op on columns and numbers. A Scaler's or an Imputer's lists are numbers too."""

    __slots__ = ("op_type", "operands", "settings")

    def __init__(
        self, dtype: Dtype, op_type: str, operands: Sequence[Operand], settings: Settings = ()
    ) -> None:
        super().__init__(dtype, [each for each in operands if isinstance(each, Column)])
        self.op_type, self.operands, self.settings = op_type, operands, settings


def cast(column: Column, dtype: Dtype) -> Column:
    if column.dtype == dtype:
        return column
    return Step(dtype, "Cast", [column], (("to", int(ir.DataType.from_numpy(dtype))),))


@dataclasses.dataclass(eq=False)
class Vocabulary:
    """Sorts a column's values into cases: one for each word, and a last one for all else."""

    column: Column
    words: Sequence[Hashable]

    @property
    def cases(self) -> int:
        return len(self.words) + 1

    @property
    def needs(self) -> Sequence[Column]:
        return [self.column]


class Rowwise(Vocabulary):
    """All its cases give the same: it only takes a column's number of rows."""


@dataclasses.dataclass(eq=False)
class Bins:
    """The case is the number of edges for which `comparison(column, edge)` holds.

    With a spoiler it is twice that, and one more where the spoiler is NaN.
    """

    column: Column
    comparison: str
    edges: Array
    spoiler: Column | None = None

    @property
    def cases(self) -> int:
        return (len(self.edges) + 1) * (2 if self.spoiler else 1)

    @property
    def needs(self) -> Sequence[Column]:
        return [self.column, *filter(None, [self.spoiler])]


Key = Vocabulary | Bins


class Hot(NamedTuple):
    places: Array
    """For each case, the place of the column that is on. Those of one encoder share it."""
    place: int


class Finite(Column):
    """A column that has one value, or level, for each case of a key.

    A column of a one-hot matrix has only two, off and on, so that its size is not the key's.
    """

    __slots__ = ("hot", "key", "levels")

    def __init__(self, key: Key, levels: Array, hot: Hot | None = None) -> None:
        super().__init__(levels.dtype, key.needs)
        self.key, self.levels, self.hot = key, levels, hot

    def spelled_out(self) -> Array:
        if self.hot is None:
            return self.levels
        return np.where(self.hot.places == self.hot.place, self.levels[1:], self.levels[:1])


def is_one_hot(column: Column, above: int = 0) -> bool:
    """Tell whether it is a column of a one-hot matrix of more than so many categories."""
    return isinstance(column, Finite) and bool(column.hot) and column.key.cases > above + 1


def constant_beside(column: Column, number: np.generic) -> Finite:
    """Give a column that holds one number, in as many rows as another has."""
    column = column if column.dtype in WORD_TYPES else cast(column, FLOAT)
    word = "" if column.dtype == TEXT else column.dtype.type(0).item()
    return Finite(Rowwise(column, [word]), np.array([number, number]))


class Replaced(Column):
    """A column of text, with some words replaced by others. Only encoders can read it."""

    __slots__ = ("changes",)

    def __init__(self, column: Column, changes: Mapping[Hashable, Hashable]) -> None:
        super().__init__(TEXT, [column])
        self.changes = changes


class Block(Column):
    """Several columns that one op makes together. Only its `Part`s stand in a tensor."""

    __slots__ = ("parts",)

    def __init__(self, dtype: Dtype, needs: Sequence[Column], width: int) -> None:
        super().__init__(dtype, needs)
        self.parts = [Part(dtype, [self]) for _ in range(width)]


class Part(Column):
    __slots__ = ()


class Normalized(Block):
    __slots__ = ("norm",)

    def __init__(self, columns: Sequence[Column], norm: str) -> None:
        super().__init__(FLOAT, columns, len(columns))
        self.norm = norm


class RowSum(Block):
    """The sum of one row from each table, which has a row for each case of its key."""

    __slots__ = ("tables",)

    def __init__(self, tables: Mapping[Key, Array]) -> None:
        first = next(iter(tables.values()))
        needs = [column for key in tables for column in key.needs]
        super().__init__(first.dtype, needs, first.shape[1])
        self.tables = tables


def ancestry(columns: Iterable[Column], known: Mapping[Column, object] = {}) -> Iterator[Column]:
    """Yield the columns and all that they need, each once, but for those that are known."""
    seen: set[Column] = set()
    waiting = list(columns)
    for column in waiting:
        if column not in seen and column not in known:
            seen.add(column)
            yield column
            waiting += column.needs


def weighted_sum(columns: Sequence[Finite], weights: Array) -> Array:
    """Give `columns @ weights` for each case of their common key, in doubles."""
    weights = weights.astype(DOUBLE)
    table = np.zeros((columns[0].key.cases, weights.shape[1]))
    plain = [at for at, column in enumerate(columns) if column.hot is None]
    encoders: dict[int, tuple[Array, list[int], list[int]]] = {}
    for at, column in enumerate(columns):
        if column.hot:
            _, rows, places = encoders.setdefault(
                id(column.hot.places), (column.hot.places, [], [])
            )
            rows.append(at)
            places.append(column.hot.place)
    with np.errstate(all="ignore"):
        if plain:
            table += np.array([columns[at].levels for at in plain], DOUBLE).T @ weights[plain]
        for chosen, rows, places in encoders.values():
            off, on = np.array([columns[at].levels for at in rows], DOUBLE).T
            # The last row stays zero, for the cases in which no column is on.
            by_place = np.zeros((max(chosen.max(), *places) + 2, weights.shape[1]))
            np.add.at(by_place, places, (on - off)[:, None] * weights[rows])
            table += by_place[chosen] + off @ weights[rows]
    return table
