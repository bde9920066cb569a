"""Finding each key's case, as the number of a row in one table that all the keys share."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.pipelines.columns import (
    BOOL,
    BYTE,
    FLOAT,
    INT32,
    INT64,
    Bins,
    Key,
    Source,
    Vocabulary,
)
from splitv_onnx.passes.rules.pipelines.reading.encoders import KINDS
from splitv_onnx.passes.rules.pipelines.writing.matrices import Matrices
from splitv_onnx.passes.rules.pipelines.writing.program import Term

_NO_ROW = 2**31 - 1
"""The row of a case that the source refuses. Looking it up fails."""
_LARGEST_CROSSING = 2**16
"""Of a table that has a row for each column and each word of any column."""
GATHER_ELEMENTS, _MATMUL_INTEGER = 11, 10
"""The opsets that brought them."""
_FEW_EDGES = 16
"""Above it, only columns with about as many edges are compared together."""


@dataclasses.dataclass
class Rows:
    ids: Term
    keys: list[Key]
    """One for each column of the ids."""
    tables: list[Array]

    @property
    def width(self) -> int:
        return int(self.tables[0].shape[1])


def encoded(m: Matrices, data: Term, words: Sequence[Hashable], levels: Array) -> Term:
    """Give each word's level, and the last level for all else."""
    *values, default = levels.tolist()
    attributes: dict[str, Any] = {
        f"keys_{KINDS[data.dtype]}s": list(words),
        f"values_{KINDS[levels.dtype]}s": values,
        f"default_{KINDS[levels.dtype]}": default,
    }
    return m.program.op("LabelEncoder", data, dtype=levels.dtype, **attributes)


def kinds_of(m: Matrices, keys: Sequence[Key]) -> list[list[Key]]:
    """Sort keys into those that are found together.

    Joining strings costs more than an encoder for each column, unless there are few rows.
    """
    kinds: defaultdict[Hashable, list[Key]] = defaultdict(list)
    for key in keys:
        column = key.column
        is_alone = isinstance(column, Source) and m.places[column].term.width == 1
        if isinstance(key, Bins):
            size = max(len(key.edges), _FEW_EDGES).bit_length()
            kinds[column.dtype, key.comparison, bool(key.spoiler), size].append(key)
        else:
            kinds[key if is_alone and not m.style.is_for_few_rows else column.dtype].append(key)
    parts = (part for kind in kinds.values() for part in m.by_range(kind, lambda k: [k.column]))
    return [[part[at] for at in m.in_order([key.column for key in part])] for part in parts]


def find_rows(m: Matrices, tables: Mapping[Key, Array], are_stacked: bool = True) -> Rows:
    """The ids count through all the tables if those are stacked, and else start at 0 in each."""
    m.keys.update(tables)
    ids, order, stored, start = [], list[Key](), list[Array](), 0
    for keys in kinds_of(m, list(tables)):
        own = [tables[key] for key in keys]
        starts = (start + np.cumsum([0, *map(len, own[:-1])])) * are_stacked
        if bins := [key for key in keys if isinstance(key, Bins)]:
            ids.append(_shifted(m, _counted(m, bins), starts))
        else:
            term, own = _found(m, [k for k in keys if isinstance(k, Vocabulary)], own, starts)
            ids.append(term)
        order += keys
        stored += own
        start += sum(map(len, own))
    return Rows(m.program.concat(ids), order, stored)


def are_twins(m: Matrices, tables: Mapping[Key, Array]) -> bool:
    """Tell whether one table serves all the keys, as it does the words of a sequence."""
    (first, table), *others = tables.items()
    return all(
        isinstance(first, Vocabulary)
        and isinstance(key, Vocabulary)
        and key.words == first.words
        and own.tobytes() == table.tobytes()
        and np.array_equal(m.refused.get(key, False), m.refused.get(first, False))
        for key, own in others
    )


def _shifted(m: Matrices, ids: Term, starts: Array) -> Term:
    return m.program.op("Add", ids, starts) if starts.any() else ids


def _found(
    m: Matrices, keys: Sequence[Vocabulary], tables: list[Array], starts: Array
) -> tuple[Term, list[Array]]:
    """Vocabularies overlap, so one encoder numbers all words, and the column is added to that."""
    p, data = m.program, m.joined([key.column for key in keys])
    rows = [
        np.where(m.refused.get(key, False), _NO_ROW, start + np.arange(key.cases))
        for key, start in zip(keys, starts, strict=True)
    ]
    are_stacked = starts.any()
    if are_twins(m, dict(zip(keys, tables, strict=True))):
        return encoded(m, data, keys[0].words, rows[0]), tables[:1] if are_stacked else tables
    numbers: dict[Hashable, int] = {}
    known = [np.array([numbers.setdefault(w, len(numbers)) for w in key.words]) for key in keys]
    span = len(numbers) + 1
    offsets = np.arange(len(keys)) * span
    words = encoded(m, data, list(numbers), np.arange(span))
    is_strict = any(key in m.refused for key in keys)
    if not is_strict and len(keys) * span * tables[0].shape[1] <= _LARGEST_CROSSING:
        crossed = [_crossed(*each, span) for each in zip(tables, known, strict=True)]
        return _shifted(m, words, offsets * are_stacked + starts[0]), crossed
    if len(keys) * span <= _LARGEST_CROSSING and m.style.opset >= GATHER_ELEMENTS:
        by_word = np.stack([_crossed(*each, span) for each in zip(rows, known, strict=True)], 1)
        return p.op("GatherElements", by_word, words), tables
    # A second encoder knows only the pairs that exist, and so grows no faster than the model.
    pairs = np.concatenate([own + offset for own, offset in zip(known, offsets, strict=True)])
    unknown = np.array([own[-1] for own in rows])
    is_shared = (unknown == _NO_ROW).all() or (
        are_stacked and not is_strict and len({table[-1].tobytes() for table in tables}) == 1
    )
    shifts = np.zeros_like(unknown) if is_shared else unknown
    shifted = [own[:-1] - shift for own, shift in zip(rows, shifts, strict=True)]
    levels = np.concatenate([*shifted, unknown[:1] - shifts[:1]])
    ids = encoded(m, p.op("Add", words, offsets), pairs.tolist(), levels)
    return _shifted(m, ids, shifts), tables


def _crossed(table: Array, known: Array, span: int) -> Array:
    """Give a row for each word of any column. Those of other columns are unknown in this one."""
    crossed = np.repeat(table[-1:], span, axis=0)
    crossed[known] = table[:-1]
    return crossed


def _counted(m: Matrices, keys: Sequence[Bins]) -> Term:
    """Compare with all edges at once, with the rows last, where each comparison is one long run.

    A product counts far faster than a ReduceSum, and in integers a quantizer leaves it alone.
    """
    p, first, most = m.program, keys[0], max(len(key.edges) for key in keys)
    edges = np.full((most, len(keys), 1), np.nan, first.column.dtype)  # A NaN never counts.
    for at, key in enumerate(keys):
        edges[: len(key.edges), at, 0] = key.edges
    columns = p.transpose(m.joined([key.column for key in keys]))
    holds = p.op(first.comparison, columns, edges, width=edges.size, dtype=BOOL)
    has_integers = m.style.opset >= _MATMUL_INTEGER
    op_type, bit, count = (
        ("MatMulInteger", BYTE, INT32) if has_integers else ("MatMul", FLOAT, FLOAT)
    )
    worth = np.full((1, most), 2 if first.spoiler else 1, bit)
    bits = p.reshape(p.cast(holds, bit), most, -1)
    counts = p.reshape(p.op(op_type, worth, bits, width=len(keys), dtype=count), len(keys), -1)
    if spoilers := [key.spoiler for key in keys if key.spoiler]:
        spoilers = spoilers[:1] if len(set(spoilers)) == 1 else spoilers
        is_spoilt = p.cast(p.op("IsNaN", m.joined(spoilers), dtype=BOOL), count)
        counts = p.op("Add", counts, p.transpose(is_spoilt))
    return p.cast(p.transpose(counts), INT64)
