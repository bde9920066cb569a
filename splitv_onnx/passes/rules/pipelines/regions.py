"""The nodes that would go if a value were written anew, and the checks that must not go with them."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph.internals import readers
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rewrite.refusals import going_with
from splitv_onnx.passes.rules.pipelines.columns import (
    Column,
    Finite,
    Key,
    Source,
    ancestry,
    cast,
    constant_beside,
)
from splitv_onnx.passes.rules.pipelines.reading.state import Reading, Record
from splitv_onnx.passes.rules.pipelines.writing.matrices import Matrices
from splitv_onnx.passes.rules.pipelines.writing.program import Term


@dataclasses.dataclass
class Region:
    reading: Reading
    records: dict[ir.Node, Record]
    """Of the nodes that go, from the last one."""
    helpers: set[ir.Node]
    """Nodes that go with those, and work out their shapes and constants."""
    boundary: list[ir.Value]
    """What the nodes read of the rest of the graph. They demand one number of rows of it all."""

    def refused(self) -> dict[Key, Array]:
        merged: dict[Key, Array] = {}
        for record in self.records.values():
            for key, cases in record.refused:
                merged[key] = merged.get(key, False) | cases
        return merged

    def unchecked(self, m: Matrices, result: Term) -> list[Column]:
        """Give columns that the result does not need, but whose making would repeat a check."""
        p, zero = m.program, result.dtype.type(0)
        columns: list[Column] = [
            Finite(key, np.full(key.cases, zero)) for key in m.refused if key not in m.keys
        ]
        watched = (column for record in self.records.values() for column in record.watched)
        columns += [cast(column, result.dtype) for column in watched if column not in m.places]
        for value in self.boundary:
            would_go = value.producer() and value not in p.given and self._is_private(value)
            if would_go or p.rows_of(value) != p.rows_of(result):
                columns.append(constant_beside(self.reading.as_source(value).flat[0], zero))
        return columns

    def _is_private(self, value: ir.Value) -> bool:
        return all(node in self.records or node in self.helpers for node in readers(value))


def region_of(
    lasts: Mapping[ir.Node, Record],
    columns: Sequence[Column],
    kept: Collection[ir.Value],
    also_read: Collection[ir.Value],
    reading: Reading,
) -> Region:
    """`kept` are values that are to be taken as they are, though their columns are known."""
    stay = {column.value for column in ancestry(columns) if isinstance(column, Source)}
    stay.update(also_read)
    while True:
        going = dict.fromkeys(going_with(lasts, stay))
        records, boundary = dict(lasts), dict[ir.Value, None]()
        waiting = list(lasts.values())
        for each in waiting:
            for value in each.operands:
                node = value.producer()
                if node not in going or reading.is_source(value) or value in kept:
                    boundary[value] = None
                elif node is not None and node not in records:
                    records[node] = reading.records[node]
                    waiting.append(records[node])
        if all(value.producer() not in going for value in boundary):
            return Region(reading, records, going.keys() - records, list(boundary))
        stay.update(boundary)
