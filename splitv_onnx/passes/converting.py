"""The steps of `convert`, as passes."""

import logging

import onnx_ir as ir

from splitv_onnx.domain import table
from splitv_onnx.errors import UsageError
from splitv_onnx.graph import ir_versions
from splitv_onnx.graph.walking import standard_opset
from splitv_onnx.opsets import moving
from splitv_onnx.passes.results import RewritePass, RewriteResult
from splitv_onnx.repair import survey
from splitv_onnx.repair.mending import repair
from splitv_onnx.repair.survey import Found
from splitv_onnx.runtime.installed import newest_opset
from splitv_onnx.shapes.inference import infer
from splitv_onnx.spec import as_integer
from splitv_onnx.splits import lowering
from splitv_onnx.splits.record import Spelling
from splitv_onnx.targets import changes, emitting
from splitv_onnx.text import counted

logger = logging.getLogger("splitv_onnx")


def check_opset(opset: int) -> int:
    opset = as_integer(opset, "opset")
    if opset < lowering.OLDEST_OPSET or opset > newest_opset(opset):
        raise UsageError(
            f"opset {opset} is outside {lowering.OLDEST_OPSET} to {newest_opset()}, "
            "which the installed onnx and onnxruntime support"
        )
    return opset


class ConvertPass(RewritePass):
    """Repair every split, and write it for a target. Optionally move the model to an opset.

    With `target=None` each split keeps its kind, standard or custom. After a call, `changes`
    says in words what was done. A fault with no single right repair raises ModelError.
    """

    def __init__(self, target: str | None = "auto", opset: int | None = None) -> None:
        super().__init__()
        self._target = None if target is None else emitting.as_target(target)
        self._opset = None if opset is None else check_opset(opset)
        self.changes: list[str] = []

    def call(self, model: ir.Model) -> RewriteResult:
        self.changes = []
        is_moving = self._opset not in (None, standard_opset(model.opset_imports))
        before = changes.Snapshot.of(model)
        with ir_versions.constants_apart_from_inputs(model):
            inlined = emitting.take_out_fused(
                model, self._target, self._opset if is_moving else None
            )
            if inlined:
                self.changes.append(f"wrote {counted(len(inlined), 'fused node')} in standard ops")
            self.changes += emitting.take_out_functions(model, self._target)
            is_portable = self._target is emitting.Target.PORTABLE
            keeps_slices = self._target is None or (is_portable and not is_moving)
            if not keeps_slices and (count := emitting.restore_sliced(model)):
                self.changes.append(f"read {counted(count, 'split')} back from portable Slices")
            mended = repair(model)
            found = mended.found
            self.changes += mended.changes
            custom = emitting.choose_custom([split for split, _ in found], self._target)
            newcomers = [
                (split, scope)
                for split, scope in found
                if split.node in custom and split.spelling is not Spelling.CUSTOM
            ]
            reasons = changes.why_custom(newcomers, self._target)
            if is_moving:
                found, custom = self._move(model, found, custom)
            self.changes += emitting.emit(model, found, self._target, custom) + reasons
        self.changes += before.side_effects(model, is_rewritten=bool(self.changes))
        for change in self.changes:
            logger.info("%s", change)
        # Another opset may mean another kernel for an op, which may round otherwise.
        is_exact = not is_moving and all(map(table.is_exact, [*inlined, *table.our_nodes(model)]))
        return RewriteResult(model, bool(self.changes), mended.repairs, is_exact)

    def _move(
        self, model: ir.Model, found: Found, custom: set[ir.Node]
    ) -> tuple[Found, set[ir.Node]]:
        assert self._opset is not None
        source = standard_opset(model.opset_imports)
        custom_outputs = {split.outputs[0] for split, _ in found if split.node in custom}
        emitting.make_pending(model, found)
        moving.move(model, self._opset)
        self.changes.append(f"moved from opset {source} to {self._opset}")
        infer(model)
        found = survey.read_all(model)
        return found, {split.node for split, _ in found if split.outputs[0] in custom_outputs}


class RepairPass(ConvertPass):
    """Repair every faulty split, and leave the sound ones in their kind."""

    def __init__(self) -> None:
        super().__init__(target=None)
