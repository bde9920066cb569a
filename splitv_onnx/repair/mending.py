"""Refusing what has no repair, and bringing every other split into a form that can be written."""

import dataclasses
import itertools

import onnx_ir as ir

from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.imports import drop_imports
from splitv_onnx.repair import (
    declarations,
    listed,
    run_time_axis,
    sequence_plans,
    sequences,
    survey,
)
from splitv_onnx.repair.sequence_plans import AsSplit
from splitv_onnx.repair.survey import Found
from splitv_onnx.splits.reading import SEQUENCE_SIZES
from splitv_onnx.splits.record import Fault, Spelling

_PATIENT_TURNS = 4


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
    repairs: dict[Repair, None] = {}
    changes: list[str] = []

    def analyse() -> Found:
        found = survey.analyse(model)
        survey.raise_refusals(found)
        for split, scope in found:
            repairs.update({Repair(survey.describe(split, scope), f): None for f in split.faults})
        if stale := [split for split, _ in found if split.has_fault(declarations.STALE)]:
            declarations.correct_stale(stale, model)
        return found

    found = analyse()
    if sized := [split for split, _ in found if split.has_fault(SEQUENCE_SIZES)]:
        with Editor(model) as editor:
            for split in sized:
                sequences.join_sizes(split, editor)
        found = analyse()
    for turn in itertools.count():
        if not _restructure(model, found, changes, may_wait=turn < _PATIENT_TURNS):
            break
        found = analyse()
    return Mended(found, tuple(repairs), (*map(str, repairs), *changes))


def _restructure(model: ir.Model, found: Found, changes: list[str], may_wait: bool) -> bool:
    """Turn what is not yet a split on a fixed axis into one."""
    if said := listed.take_out(model):
        changes += said
        return True
    steered = [split for split, _ in found if isinstance(split.axis, ir.Value)]
    plans = [
        (split, scope, sequence_plans.plan(split))
        for split, scope in found
        if split.spelling is Spelling.SEQUENCE and not sequence_plans.reason_to_stay(split)
    ]
    # A length that is unknown after one sequence may be known once that has become a split.
    plain = [each for each in plans if isinstance(each[2], AsSplit) and each[2].unit is None]
    plans = plain if plain and may_wait else plans
    if not steered and not plans:
        return False
    with Editor(model) as editor:
        for split in steered:
            run_time_axis.branch_on_axis(split, editor)
        for split, scope, plan in plans:
            result = "a split" if isinstance(plan, AsSplit) else "Slices"
            changes.append(f"turned {survey.describe(split, scope)} and its readers into {result}")
            sequences.replace_sequence(split, plan, editor)
    drop_imports(model, {split.node.domain for split in steered})
    return True
