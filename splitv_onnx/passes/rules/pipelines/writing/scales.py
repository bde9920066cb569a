"""Keeping apart the columns that a quantizer, run after us, could not give one scale.

A column is raw until it is scaled. Its range is told by the constants that do that.
"""

import dataclasses
from collections.abc import Hashable, Iterable

import numpy as np

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns import ranges
from splitv_onnx.passes.rules.pipelines.columns import FLOAT, Column, Source, Step, ancestry
from splitv_onnx.passes.rules.pipelines.reading.state import Reading

_KEEP_RANGES = ("Abs", "Cast", "Clip", "Imputer", "Neg", "Relu", "Sub")
_FARTHEST_CENTRE = 3
"""In spreads. Beyond it, a column's values would share a few of the quantizer's levels."""


@dataclasses.dataclass
class _Range:
    centre: float = 0
    spread: float = 0

    def widen(self, step: Step) -> None:
        numbers = [abs(float(each)) for each in step.operands if isinstance(each, np.generic)]
        if len(numbers) != len(step.operands) - 1:
            return
        if step.op_type in ("Add", "Scaler", "Sub"):
            self.centre = max(self.centre, numbers[0])
        if step.op_type in ("Div", "Mul", "Scaler") and 0 < numbers[-1] < np.inf:
            spread = numbers[-1] if step.op_type == "Div" else 1 / numbers[-1]
            self.spread = max(self.spread, spread)

    @property
    def is_known(self) -> bool:
        return self.centre < _FARTHEST_CENTRE * self.spread


class Scales:
    """Of no reading, it keeps nothing apart."""

    def __init__(self, reading: Reading | None = None) -> None:
        self._origins: dict[Column, Column] = {}
        self._classes: dict[Column, Hashable] = {}
        if reading is not None:
            self._survey(reading)

    def is_raw(self, column: Column) -> bool:
        return column.dtype == FLOAT and column in self._origins

    def class_of(self, column: Column) -> Hashable:
        """Give something that is equal for columns that may lie in one tensor."""
        if not self.is_raw(column):
            return None
        return self._classes.get(self._origins[column], self._origins[column])

    def are_alike(self, columns: Iterable[Column]) -> bool:
        return len(set(map(self.class_of, columns))) == 1

    def _survey(self, reading: Reading) -> None:
        origins, found = self._origins, dict[Column, _Range]()
        columns = ancestry(column for grid in reading.grids.values() for column in grid.flat)
        for column in sorted(columns, key=lambda column: column.depth):
            if isinstance(column, Source) and _is_given(column):
                origins[column] = column
            elif isinstance(column, Step) and (origin := origins.get(column.needs[0])):
                found.setdefault(origin, _Range()).widen(column)
                if column.op_type in _KEEP_RANGES:
                    origins[column] = origin
        joins: dict[Column, Hashable] = {}
        for node in (node for node in reading.records if is_op(node, "Concat")):
            # What the source itself joins has one scale there too.
            for column in filter(self.is_raw, reading.grids[node.outputs[0]].flat):
                joins.setdefault(origins[column], node)
        peaks = {
            origin: each.centre + each.spread for origin, each in found.items() if each.is_known
        }
        self._classes = dict(zip(peaks, ranges.classes(list(peaks.values())), strict=True))
        self._classes |= joins


def _is_given(column: Source) -> bool:
    value = column.value
    is_input = value.producer() is None and facts.stored_tensor(value) is None
    return column.dtype.kind in "fi" and (is_input or ranges.is_raw(value))
