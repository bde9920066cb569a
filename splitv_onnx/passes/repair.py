"""The steps of `convert`, as passes."""

import logging

import onnx_ir as ir

from splitv_onnx.errors import UsageError
from splitv_onnx.graph import (
    emitting,
    ir_versions,
    lowering,
    opsets,
    run_time_axis,
    sequences,
    survey,
)
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.inference import infer
from splitv_onnx.graph.record import Spelling
from splitv_onnx.graph.survey import Found
from splitv_onnx.graph.walking import standard_opset
from splitv_onnx.runtime.engine import newest_opset
from splitv_onnx.spec import as_integer
from splitv_onnx.text import counted

REPAIRED = "repaired"

logger = logging.getLogger("splitv_onnx")


def check_opset(opset: int) -> int:
    opset = as_integer(opset, "opset")
    if opset < lowering.OLDEST_OPSET or opset > newest_opset(opset):
        raise UsageError(
            f"opset {opset} is outside {lowering.OLDEST_OPSET} to {newest_opset()}, "
            "which the installed onnx and onnxruntime support"
        )
    return opset


def repair(model: ir.Model, changes: list[str]) -> Found:
    """Refuse what has no repair, and read the rest. Their faults vanish when they are emitted."""
    found = survey.analyse(model)
    survey.raise_refusals(found)
    changes += [
        f"{REPAIRED} {survey.describe(split, scope)}: {fault.cause}"
        for split, scope in found
        for fault in split.faults
    ]
    if _restructure(model, found, changes):
        found = survey.analyse(model)
        survey.raise_refusals(found)
    return found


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
    emitting.drop_imports(model, {split.node.domain for split, _ in odd})
    return True


class ConvertPass(ir.passes.InPlacePass):
    """Repair every split, and write it for a target. Optionally move the model to an opset.

    With `target=None` each split keeps its kind, standard or custom. After a call, `changes`
    says in words what was done. A fault with no single right repair raises ModelError.
    """

    def __init__(self, target: str | None = "auto", opset: int | None = None) -> None:
        super().__init__()
        self._target = None if target is None else emitting.as_target(target)
        self._opset = None if opset is None else check_opset(opset)
        self.changes: list[str] = []

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        self.changes = []
        with ir_versions.constants_apart_from_inputs(model):
            found = repair(model, self.changes)
            custom = emitting.choose_custom([split for split, _ in found], self._target)
            if self._opset not in (None, standard_opset(model.opset_imports)):
                found, custom = self._move(model, found, custom)
            rewritten = emitting.emit(model, found, self._target, custom)
        if rewritten:
            self.changes.append(f"rewrote {rewritten:,} of {counted(len(found), 'split')}")
        for change in self.changes:
            logger.info("%s", change)
        return ir.passes.PassResult(model, modified=bool(self.changes))

    def _move(
        self, model: ir.Model, found: Found, custom: set[ir.Node]
    ) -> tuple[Found, set[ir.Node]]:
        assert self._opset is not None
        source = standard_opset(model.opset_imports)
        custom_outputs = {split.outputs[0] for split, _ in found if split.node in custom}
        emitting.make_pending(model, found)
        opsets.move(model, self._opset)
        self.changes.append(f"moved from opset {source} to {self._opset}")
        infer(model)
        found = survey.read_all(model)
        return found, {split.node for split, _ in found if split.outputs[0] in custom_outputs}


class RepairPass(ConvertPass):
    """Repair every faulty split, and leave the sound ones in their kind."""

    def __init__(self) -> None:
        super().__init__(target=None)
