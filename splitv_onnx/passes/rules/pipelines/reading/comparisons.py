"""Comparisons of one column with several numbers are functions of its bin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from splitv_onnx.passes.rules.pipelines.columns import Bins, Column, Finite, Step
from splitv_onnx.passes.rules.pipelines.reading.levels import COMPARISONS
from splitv_onnx.passes.rules.pipelines.reading.state import Reading

_MOST_EDGES = 2**10


def as_bins(columns: Sequence[Column], reading: Reading) -> list[Finite] | None:
    """Read columns that are each `Cast(x < edge)`, of which the last may be `y * 0 + 1` instead.

    That is how skl2onnx writes a 1, and it is NaN wherever `y` is not finite.
    """
    *others, last = columns
    spoiler = _with_number(_with_number(last, "Add", 1), "Mul", 0) if others else None
    is_spoilt = spoiler is not None
    tests = [test for test in map(_comparison, others if is_spoilt else columns) if test]
    if len(tests) + is_spoilt < len(columns) or len(tests) > _MOST_EDGES:
        return None
    (op_type, column), *unlike = {(test.op_type, test.needs[0]) for test in tests}
    numbers = np.array([test.operands[1] for test in tests])
    if unlike or column.dtype.kind != "f" or np.isnan(numbers).any():
        return None
    # In the order in which they come to hold, as the count of those that do grows.
    edges = np.unique(numbers)[:: -1 if op_type.startswith("Less") else 1]
    key = Bins(column, op_type, edges, spoiler and reading.step("Sub", spoiler, spoiler))
    counts = np.arange(key.cases) // (1 + is_spoilt)
    table = counts > (edges == numbers[:, None]).argmax(axis=1)[:, None]
    finite = [Finite(key, levels) for levels in table.astype(last.dtype)]
    if is_spoilt:
        finite.append(Finite(key, np.resize(np.array([1, np.nan], last.dtype), key.cases)))
    return finite


def _comparison(column: Column) -> Step | None:
    test = column.needs[0] if isinstance(column, Step) and column.op_type == "Cast" else None
    is_test = isinstance(test, Step) and test.op_type in COMPARISONS
    return test if isinstance(test, Step) and is_test and _number_of(test) is not None else None


def _number_of(step: Step) -> Any:
    return step.operands[1] if isinstance(step.operands[1], np.generic) else None


def _with_number(column: Column | None, op_type: str, number: int) -> Column | None:
    if isinstance(column, Step) and column.op_type == op_type and column.dtype.kind == "f":
        return column.needs[0] if _number_of(column) == number else None
    return None
