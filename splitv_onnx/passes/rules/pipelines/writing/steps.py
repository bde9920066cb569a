"""Working out columns level by level, with one node for all that do the same."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.pipelines.columns import (
    FLOAT,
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
_WIDEST_SCALER = 8
"""It takes a remainder for each element, where a Sub and a Mul pay for each row."""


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
                for steps in m.by_range(group, _needs):
                    m.note(steps, _steps(m, steps))
            case Finite():
                lookups.look_up(m, group)
            case Normalized():
                for blocks in m.by_range(group, _needs):
                    m.note((part for each in blocks for part in each.parts), _normalized(m, blocks))
            case RowSum() as total:
                m.note(total.parts, lookups.add_up(m, total.tables))


def _needs(column: Column) -> Sequence[Column]:
    return column.needs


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
    if first.op_type == "Imputer":
        kind = first.settings[0][0].rpartition("_")[2]
        settings[f"imputed_value_{kind}s"] = _listed(others[0], len(steps))
        return op("Imputer", data, **settings)
    if first.op_type in ("Add", "Mul", "Scaler") and first.dtype == FLOAT and len(first.needs) == 1:
        (term,), numbers = _terms_and_numbers([data, *others])
        return _scaled(m, steps, term, numbers)
    return op(first.op_type, data, *others, dtype=first.dtype, **settings)


def _terms_and_numbers(operands: Sequence[Term | Array | None]) -> tuple[list[Term], list[Array]]:
    terms = [each for each in operands if isinstance(each, Term)]
    return terms, [each for each in operands if isinstance(each, np.ndarray)]


def _scaled(m: Matrices, steps: Sequence[Step], data: Term, numbers: list[Array]) -> Term:
    """These spellings all give the same bits. A quantizer leaves a Sub and a Scaler alone."""
    op, op_type, count = m.program.op, steps[0].op_type, len(steps)
    are_alike = m.style.scales.are_alike(step.needs[0] for step in steps)
    if op_type == "Add":
        return op("Add", data, numbers[0]) if are_alike else op("Sub", data, np.array(-numbers[0]))
    offset, scale = numbers if op_type == "Scaler" else (np.zeros((), FLOAT), numbers[0])
    if are_alike and op_type == "Mul" and count > 1:
        return op("Mul", data, scale)
    if are_alike and count > _WIDEST_SCALER and not m.style.is_for_few_rows:
        return op("Mul", op("Sub", data, offset), scale)
    return op("Scaler", data, offset=_listed(offset, count), scale=_listed(scale, count))


def _listed(numbers: Any, count: int) -> Any:
    return np.broadcast_to(numbers, count).tolist()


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
