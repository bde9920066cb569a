"""The columns of many keys as rows of one table: side by side, or added up."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain import split_gather
from splitv_onnx.graph.builder import Builder
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.pipelines.columns import FLOAT, INT64, Finite, Key, Vocabulary
from splitv_onnx.passes.rules.pipelines.writing.keys import Rows, encoded, find_rows, kinds_of
from splitv_onnx.passes.rules.pipelines.writing.matrices import Matrices
from splitv_onnx.passes.rules.pipelines.writing.program import Term

_MOST_WIDTHS = 4
"""Beyond so many, tables of nearly one width are filled up to it."""
_STRICT = "unknown_category"
"""Names a node that fails as the source's encoder did."""


def look_up(m: Matrices, columns: Sequence[Finite]) -> None:
    lanes: defaultdict[Key, list[Finite]] = defaultdict(list)
    for column in columns:
        lanes[column.key].append(column)
    widths = {len(lane) for lane in lanes.values()}
    buckets: defaultdict[int, list[Key]] = defaultdict(list)
    for key, lane in lanes.items():
        buckets[len(lane) if len(widths) <= _MOST_WIDTHS else (len(lane) - 1).bit_length()].append(
            key
        )
    for keys in buckets.values():
        width = max(len(lanes[key]) for key in keys)
        tables = {key: np.zeros((key.cases, width), columns[0].dtype) for key in keys}
        for key in keys:
            for at, column in enumerate(lanes[key]):
                tables[key][:, at] = column.spelled_out()
        if width == 1 and columns[0].dtype in (FLOAT, INT64):
            # An encoder that serves one column can give its number at once.
            for key, *others in kinds_of(m, keys):
                if isinstance(key, Vocabulary) and not others and key not in m.refused:
                    data, levels = m.joined([key.column]), tables.pop(key)[:, 0]
                    m.note(lanes[key], encoded(m, data, key.words, levels))
        if tables:
            rows = find_rows(m, tables)
            term = _side_by_side(m, rows)
            for at, key in enumerate(rows.keys):
                m.note(lanes[key], term, at * width)


def add_up(m: Matrices, tables: Mapping[Key, Array]) -> Term:
    rows = find_rows(m, tables)
    count, width = len(rows.keys), rows.table.shape[1]
    if _has_kernel(m, rows):
        return _fused(m, rows, [split_gather.Lookup(0, 0, len(rows.table), width, count)])

    def spell(b: Builder, data: ir.Value) -> ir.Value:
        return b.reduce("ReduceSum", data, [1])

    return m.program.op("ReduceSum", _gathered(m, rows, rows.table), width=width, spell=spell)


def _side_by_side(m: Matrices, rows: Rows) -> Term:
    count, width = len(rows.keys), rows.table.shape[1]
    if _has_kernel(m, rows):
        fields = [split_gather.Lookup(at, 0, len(rows.table), width) for at in range(count)]
        return _fused(m, rows, fields)
    if width == 1:
        return _gathered(m, rows, rows.table[:, 0])
    return m.program.reshape(_gathered(m, rows, rows.table), -1, count * width)


def _gathered(m: Matrices, rows: Rows, table: Array) -> Term:
    label = _STRICT if any(key in m.refused for key in rows.keys) else None
    width = len(rows.keys) * rows.table.shape[1]
    return m.program.op("Gather", table, rows.ids, width=width, dtype=table.dtype, label=label)


def _has_kernel(m: Matrices, rows: Rows) -> bool:
    return m.style.has_kernels and rows.table.dtype == FLOAT


def _fused(m: Matrices, rows: Rows, fields: Sequence[split_gather.Lookup]) -> Term:
    def spell(b: Builder, ids: ir.Value, table: ir.Value) -> ir.Value:
        return split_gather.write(b, ids, table, fields)

    inputs, width = (rows.ids, rows.table.ravel()), sum(field.width for field in fields)
    return m.program.op(split_gather.NAME, *inputs, width=width, dtype=FLOAT, spell=spell)
