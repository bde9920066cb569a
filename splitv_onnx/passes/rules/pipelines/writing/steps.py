"""Working out columns level by level, with one node for all that do the same."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.pipelines.columns import (
    Column,
    Finite,
    Normalized,
    Part,
    RowSum,
    Source,
    Step,
    ancestry,
)
from splitv_onnx.passes.rules.pipelines.writing import lookups
from splitv_onnx.passes.rules.pipelines.writing.matrices import Matrices
from splitv_onnx.passes.rules.pipelines.writing.program import Term

_TAKE_SCALARS = ("Clip", "Pow")
"""The one takes nothing else, and the other is far faster so."""


def work_out(m: Matrices, columns: Iterable[Column]) -> None:
    groups: defaultdict[tuple[int, Hashable], list[Any]] = defaultdict(list)
    for column in ancestry(columns, m.places):
        groups[column.depth, _kind(column)].append(column)
    sources: dict[ir.Value, Term] = {}
    for _, group in sorted(groups.items(), key=lambda item: item[0][0]):
        match group[0]:
            case Source():
                for each in group:
                    if each.value not in sources:
                        sources[each.value] = m.program.take(each.value)
                    m.note([each], sources[each.value], each.index)
            case Step():
                m.note(group, _steps(m, group))
            case Finite():
                lookups.look_up(m, group)
            case Normalized():
                m.note((part for each in group for part in each.parts), _normalized(m, group))
            case RowSum() as total:
                m.note(total.parts, lookups.add_up(m, total.tables))


def _kind(column: Column) -> Hashable:
    """Give what columns must have in common for one node to make them."""
    match column:
        case Step():
            is_fixed = column.op_type in _TAKE_SCALARS
            operands = (
                each.dtype.str if isinstance(each, Column) else repr(each) if is_fixed else None
                for each in column.operands
            )
            return column.op_type, column.dtype, repr(column.settings), *operands
        case Finite():
            return column.dtype
        case Normalized():
            return column.norm, len(column.parts), column.needs[0].dtype
    return type(column).__name__ if isinstance(column, Source | Part) else column


def _steps(m: Matrices, steps: Sequence[Step]) -> Term:
    first, op = steps[0], m.program.op
    operands = zip(*(step.operands for step in steps), strict=True)
    data, *others = (_operand(m, each) for each in operands)
    settings = dict(first.settings)
    if first.op_type not in ("Imputer", "Scaler"):
        return op(first.op_type, data, *others, dtype=first.dtype, **settings)
    lists = [np.broadcast_to(np.asarray(each), len(steps)).tolist() for each in others]
    if first.op_type == "Imputer":
        settings[f"imputed_value_{first.settings[0][0].rpartition('_')[2]}s"] = lists[0]
        return op("Imputer", data, **settings)
    if m.style.is_for_few_rows:
        return op("Scaler", data, offset=lists[0], scale=lists[1])
    return op("Mul", op("Sub", data, others[0]), others[1])  # A Scaler divides for each element.


def _operand(m: Matrices, operands: Sequence[Any]) -> Term | Array | None:
    if isinstance(operands[0], Column):
        return m.joined(operands)
    if operands[0] is None:
        return None
    numbers = np.array(operands)
    is_one_number = numbers.tobytes() == numbers[:1].tobytes() * len(numbers)
    return numbers[:1].reshape(()) if is_one_number else numbers


def _normalized(m: Matrices, blocks: Sequence[Normalized]) -> Term:
    p, first = m.program, blocks[0]
    term = m.joined([column for block in blocks for column in block.needs])
    if len(blocks) > 1:
        term = p.reshape(term, -1, len(first.parts))
    term = p.op("Normalizer", term, dtype=first.dtype, norm=first.norm)
    return p.reshape(term, -1, term.width) if len(blocks) > 1 else term
