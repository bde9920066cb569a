"""Applying rules until none of them finds anything more."""

import dataclasses

import onnx_ir as ir

from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.walking import node_label
from splitv_onnx.passes.report import Declined, OptimizeReport
from splitv_onnx.passes.rules.base import Choices, Context, Decline, Rule
from splitv_onnx.shapes import workload

_MAX_ROUNDS = 64


@dataclasses.dataclass(frozen=True)
class Recipe:
    rules: tuple[Rule, ...]
    shapes: dict[str, tuple[int, ...]]
    choices: Choices = dataclasses.field(default_factory=Choices)


def sweep(model: ir.Model, recipe: Recipe, report: OptimizeReport) -> bool:
    """Rewrite a model whose shapes are inferred, leave them so, and tell whether it changed."""
    changed = False
    for _ in range(_MAX_ROUNDS):
        report.declined.clear()
        if not _round(model, recipe, report):
            break
        changed = True
        workload.infer_with_hints(model, recipe.shapes)
    return changed


def _round(model: ir.Model, recipe: Recipe, report: OptimizeReport) -> bool:
    fired = False
    with Editor(model) as editor:
        for rule in recipe.rules:
            if fired and rule.can_lose and recipe.shapes:
                break  # New values have no typical shape until inference has run again.
            context = Context(editor, recipe.choices)
            for node in editor.nodes():
                try:
                    if rule.apply(node, context):
                        report.fired[rule.name] += 1
                        fired = True
                except Decline as reason:
                    report.declined.append(Declined(rule.name, node_label(node), str(reason)))
            report.notes += sorted(context.caveats - set(report.notes))
    return fired
