"""The columns of many keys as rows of one table: side by side, or added up."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain import split_gather
from splitv_onnx.graph.builder import Builder
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.pipelines.columns import FLOAT, INT64, Finite, Key, Vocabulary
from splitv_onnx.passes.rules.pipelines.reading.tabulating import FREE_LEVELS
from splitv_onnx.passes.rules.pipelines.writing.keys import (
    GATHER_ELEMENTS,
    Rows,
    are_twins,
    encoded,
    find_rows,
    kinds_of,
)
from splitv_onnx.passes.rules.pipelines.writing.matrices import Matrices
from splitv_onnx.passes.rules.pipelines.writing.program import Term

_MOST_WIDTHS = 4
"""Beyond so many, tables of nearly one width are filled up to it."""
_STRICT = "unknown_category"
"""Names a node that fails as the source's encoder did."""

Found = tuple[list[Key], Term]
"""Keys, and the matrix that has their rows in that order."""


def look_up(m: Matrices, columns: Sequence[Finite]) -> None:
    lanes: defaultdict[Key, list[Finite]] = defaultdict(list)
    for column in columns:
        lanes[column.key].append(column)
    are_few = len({len(lane) for lane in lanes.values()}) <= _MOST_WIDTHS
    buckets: defaultdict[int, list[Key]] = defaultdict(list)
    for key, lane in lanes.items():
        buckets[len(lane) if are_few else (len(lane) - 1).bit_length()].append(key)
    for keys in buckets.values():
        width = max(len(lanes[key]) for key in keys)
        tables = {key: np.zeros((key.cases, width), columns[0].dtype) for key in keys}
        for key in keys:
            for at, column in enumerate(lanes[key]):
                tables[key][:, at] = column.spelled_out()
        for order, term in _numbers(m, tables) if width == 1 else [_side_by_side(m, tables)]:
            for at, key in enumerate(order):
                m.note(lanes[key], term, at * width)


def add_up(m: Matrices, tables: Mapping[Key, Array]) -> Term:
    rows = find_rows(m, tables)
    if _has_kernel(m, rows):
        return _fused(m, rows, [0], len(rows.keys))
    if len(rows.keys) == 1:
        return m.program.reshape(_gathered(m, rows), -1, rows.width)

    def spell(b: Builder, data: ir.Value) -> ir.Value:
        return b.reduce("ReduceSum", data, [1])

    return m.program.op("ReduceSum", _gathered(m, rows), width=rows.width, spell=spell)


def _side_by_side(m: Matrices, tables: Mapping[Key, Array]) -> Found:
    rows = find_rows(m, tables)
    count = len(rows.keys)
    if _has_kernel(m, rows):
        return rows.keys, _fused(m, rows, range(count), 1)
    return rows.keys, m.program.reshape(_gathered(m, rows), -1, count * rows.width)


def _numbers(m: Matrices, tables: Mapping[Key, Array]) -> Iterator[Found]:
    """Look up one number for each key. An encoder that needs no second table gives it at once."""
    alone: dict[Key, Array] = {}
    for keys in kinds_of(m, list(tables)):
        own, first = {key: tables[key] for key in keys}, keys[0]
        levels = own[first][:, 0]
        is_plain = first not in m.refused and levels.dtype in (FLOAT, INT64)
        if isinstance(first, Vocabulary) and is_plain and are_twins(m, own):
            yield keys, encoded(m, m.joined([key.column for key in keys]), first.words, levels)
        elif len(keys) == 1:
            alone |= own
        else:
            yield _elements(m, own)
    if alone:
        yield _elements(m, alone)


def _elements(m: Matrices, tables: Mapping[Key, Array]) -> Found:
    """A Gather calls memcpy for each number, and takes eight times as long as a GatherElements."""
    p, cases = m.program, [key.cases for key in tables]
    has_op = m.style.opset >= GATHER_ELEMENTS
    is_even = len(cases) * max(cases) <= max(FREE_LEVELS, 2 * sum(cases))
    rows = find_rows(m, tables, are_stacked=not (has_op and is_even))

    def gather(op_type: str, table: Array, ids: Term) -> Term:
        return p.op(op_type, table, ids, dtype=table.dtype, label=_label(m, rows))

    if has_op and is_even:
        table: Array = np.zeros((max(map(len, rows.tables)), len(cases)), rows.tables[0].dtype)
        for at, own in enumerate(rows.tables):
            table[: len(own), at] = own[:, 0]
        return rows.keys, gather("GatherElements", table, rows.ids)
    table = np.concatenate(rows.tables).ravel()
    if m.style.is_for_few_rows or not has_op:
        return rows.keys, gather("Gather", table, rows.ids)
    flat = gather("GatherElements", table, p.reshape(rows.ids, -1))
    return rows.keys, p.reshape(flat, -1, len(cases))


def _gathered(m: Matrices, rows: Rows) -> Term:
    table, width = np.concatenate(rows.tables), len(rows.keys) * rows.width
    return m.program.op(
        "Gather", table, rows.ids, width=width, dtype=table.dtype, label=_label(m, rows)
    )


def _label(m: Matrices, rows: Rows) -> str | None:
    return _STRICT if any(key in m.refused for key in rows.keys) else None


def _has_kernel(m: Matrices, rows: Rows) -> bool:
    return m.style.has_kernels and rows.tables[0].dtype == FLOAT


def _fused(m: Matrices, rows: Rows, places: Sequence[int], pooled: int) -> Term:
    table = np.concatenate(rows.tables)
    fields = [split_gather.Lookup(at, 0, len(table), rows.width, pooled) for at in places]

    def spell(b: Builder, ids: ir.Value, stored: ir.Value) -> ir.Value:
        return split_gather.write(b, ids, stored, fields)

    width = len(fields) * rows.width
    return m.program.op(
        split_gather.NAME, rows.ids, table.ravel(), width=width, dtype=FLOAT, spell=spell
    )
