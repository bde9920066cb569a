"""Refusing what has no repair, and bringing every other split into a form that can be written."""

import dataclasses

import onnx_ir as ir

from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.imports import drop_imports
from splitv_onnx.repair import run_time_axis, sequences, survey
from splitv_onnx.repair.survey import Found
from splitv_onnx.splits.record import Fault, Spelling


@dataclasses.dataclass(frozen=True)
class Repair:
    split: str
    """The split in words: its op, its name and its place."""
    fault: Fault

    def __str__(self) -> str:
        return f"repaired {self.split}: {self.fault.cause}"


@dataclasses.dataclass(frozen=True)
class Mended:
    found: Found
    """Every split, on a fixed axis. Their faults vanish when they are emitted."""
    repairs: tuple[Repair, ...]
    changes: tuple[str, ...]
    """The repairs in words, and what else was restructured."""


def repair(model: ir.Model) -> Mended:
    found = survey.analyse(model)
    survey.raise_refusals(found)
    repairs = tuple(
        Repair(survey.describe(split, scope), fault)
        for split, scope in found
        for fault in split.faults
    )
    changes = list(map(str, repairs))
    if _restructure(model, found, changes):
        found = survey.analyse(model)
        survey.raise_refusals(found)
    return Mended(found, repairs, tuple(changes))


def _restructure(model: ir.Model, found: Found, changes: list[str]) -> bool:
    """Turn what is not yet a split on a fixed axis into one."""
    odd = [
        (split, scope)
        for split, scope in found
        if isinstance(split.axis, ir.Value) or split.spelling is Spelling.SEQUENCE
    ]
    if not odd:
        return False
    with Editor(model) as editor:
        for split, scope in odd:
            if isinstance(split.axis, ir.Value):
                run_time_axis.branch_on_axis(split, editor)
                continue
            name = survey.describe(split, scope)
            try:
                sequences.replace_sequence(split, sequences.plan(split), editor)
            except sequences.StaysSequence:
                continue
            changes.append(f"turned {name} and its SequenceAts into a split")
    drop_imports(model, {split.node.domain for split, _ in odd})
    return True
