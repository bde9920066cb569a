"""Finding each key's case, as the number of a row in one table that all the keys share."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.pipelines.columns import (
    BOOL,
    FLOAT,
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


@dataclasses.dataclass
class Rows:
    ids: Term
    keys: list[Key]
    """One for each column of the ids."""
    table: Array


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
            kinds[column.dtype, key.comparison, key.spoiler].append(key)
        else:
            kinds[key if is_alone and not m.style.is_for_few_rows else column.dtype].append(key)
    return [[kind[at] for at in m.in_order([k.column for k in kind])] for kind in kinds.values()]


def find_rows(m: Matrices, tables: Mapping[Key, Array]) -> Rows:
    m.keys.update(tables)
    ids, order, stored, start = [], list[Key](), list[Array](), 0
    for keys in kinds_of(m, list(tables)):
        own = [tables[key] for key in keys]
        starts = start + np.cumsum([0, *map(len, own[:-1])])
        if bins := [key for key in keys if isinstance(key, Bins)]:
            ids.append(_counted(m, bins, starts))
        else:
            term, own = _found(m, [k for k in keys if isinstance(k, Vocabulary)], own, starts)
            ids.append(term)
        order += keys
        stored += own
        start += sum(map(len, own))
    return Rows(m.program.concat(ids), order, np.concatenate(stored))


def _found(
    m: Matrices, keys: Sequence[Vocabulary], tables: list[Array], starts: Array
) -> tuple[Term, list[Array]]:
    """Vocabularies overlap, so one encoder numbers all words, and the column is added to that."""
    p, data = m.program, m.joined([key.column for key in keys])
    rows = [
        np.where(m.refused.get(key, False), _NO_ROW, start + np.arange(key.cases))
        for key, start in zip(keys, starts, strict=True)
    ]
    if len(keys) == 1:
        return encoded(m, data, keys[0].words, rows[0]), tables
    numbers: dict[Hashable, int] = {}
    known = [np.array([numbers.setdefault(w, len(numbers)) for w in key.words]) for key in keys]
    span = len(numbers) + 1
    offsets = np.arange(len(keys)) * span
    words = encoded(m, data, list(numbers), np.arange(span))
    is_strict = any(key in m.refused for key in keys)
    if not is_strict and len(keys) * span * tables[0].shape[1] <= _LARGEST_CROSSING:
        crossed = [np.repeat(table[-1:], span, axis=0) for table in tables]
        for wide, table, own in zip(crossed, tables, known, strict=True):
            wide[own] = table[:-1]
        return p.op("Add", words, offsets + starts[0]), crossed
    # A second encoder knows only the pairs that exist, and so grows no faster than the model.
    pairs = np.concatenate([own + offset for own, offset in zip(known, offsets, strict=True)])
    unknown = np.array([own[-1] for own in rows])
    is_shared = (unknown == _NO_ROW).all() or (
        not is_strict and len({table[-1].tobytes() for table in tables}) == 1
    )
    shifts = np.zeros_like(unknown) if is_shared else unknown
    shifted = [own[:-1] - shift for own, shift in zip(rows, shifts, strict=True)]
    levels = np.concatenate([*shifted, unknown[:1] - shifts[:1]])
    ids = encoded(m, p.op("Add", words, offsets), pairs.tolist(), levels)
    return ids if is_shared else p.op("Add", ids, shifts), tables


def _counted(m: Matrices, keys: Sequence[Bins], starts: Array) -> Term:
    """Compare with all edges at once, with the rows last, where each comparison is one long run."""
    p, first, most = m.program, keys[0], max(len(key.edges) for key in keys)
    edges = np.full((most, len(keys), 1), np.nan, first.column.dtype)  # A NaN never counts.
    for at, key in enumerate(keys):
        edges[: len(key.edges), at, 0] = key.edges
    columns = p.op("Transpose", m.joined([key.column for key in keys]), perm=[1, 0])
    holds = p.cast(p.op(first.comparison, columns, edges, width=edges.size, dtype=BOOL), FLOAT)
    worth = np.full((1, most), 2 if first.spoiler else 1, FLOAT)
    counts = p.op("MatMul", worth, p.reshape(holds, most, -1), width=len(keys))
    counts = p.reshape(counts, len(keys), -1)
    if first.spoiler:
        is_spoilt = p.op("IsNaN", m.joined([first.spoiler]), dtype=BOOL)
        counts = p.op("Add", counts, p.reshape(p.cast(is_spoilt, FLOAT), 1, -1))
    return p.op("Add", p.cast(p.op("Transpose", counts, perm=[1, 0]), INT64), starts)
