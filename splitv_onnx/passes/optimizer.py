"""The steps of `optimize`, as passes."""

import dataclasses
import functools
import warnings
from collections.abc import Iterable

import onnx_ir as ir

from splitv_onnx.checking.inputs.feeds import FeedMaker
from splitv_onnx.checking.inputs.given import Shapes, complete_shapes
from splitv_onnx.domain import table
from splitv_onnx.errors import ModelError, SplitVWarning, UsageError
from splitv_onnx.files.lossless import has_training_info
from splitv_onnx.graph import ir_versions
from splitv_onnx.graph.walking import is_op
from splitv_onnx.opsets import schemas
from splitv_onnx.passes import kernel_choice, measuring
from splitv_onnx.passes.converting import logger
from splitv_onnx.passes.results import RewritePass, RewriteResult
from splitv_onnx.passes.rewrite import refusals
from splitv_onnx.passes.rewrite.context import Variant
from splitv_onnx.passes.rewrite.report import Counts, OptimizeReport
from splitv_onnx.passes.rewrite.sweep import Recipe, sweep
from splitv_onnx.passes.rules import RULES
from splitv_onnx.passes.rules.ranking.per_request import PerRequest
from splitv_onnx.repair import survey
from splitv_onnx.repair.mending import repair
from splitv_onnx.repair.survey import Found
from splitv_onnx.runtime.other_libraries import Libraries, paths_of
from splitv_onnx.runtime.sessions import CUDA, PROVIDERS
from splitv_onnx.shapes import workload
from splitv_onnx.splits.record import Parts, Spelling
from splitv_onnx.targets import emitting
from splitv_onnx.targets.emitting import Target

RULE_NAMES = (*(name for rule in RULES for name in rule.names), kernel_choice.NAME)
_ESTIMATED = "planned for a card by estimated rates; on one, --measure times the choices"


def _as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _known_rules(names: Iterable[str]) -> set[str]:
    chosen = set(_as_list(names))
    if unknown := sorted(chosen - set(RULE_NAMES)):
        raise UsageError(f"there is no rule {unknown[0]!r}; the rules are {', '.join(RULE_NAMES)}")
    return chosen


class OptimizePass(RewritePass):
    """Repair the model, apply every rule not in `skip`, and write the splits for the target.

    `shapes` gives the input shapes to tune for; the model still takes all that it took.
    `measure` times the rules that can lose, instead of judging by the shapes, with any other
    custom-op `libraries` that the model needs. `provider` is "cpu" or "cuda".
    The inputs that `per_request` names, or matches as globs, then take one row for all candidates.
    With `target=None` each split keeps its kind. After a call, `report` says what was done.
    """

    def __init__(
        self,
        target: str | None = "auto",
        *,
        skip: Iterable[str] = (),
        shapes: Shapes | None = None,
        measure: bool = False,
        provider: str = "cpu",
        per_request: Iterable[str] = (),
        libraries: Libraries = (),
    ) -> None:
        super().__init__()
        self._target = None if target is None else emitting.as_target(target)
        self._skip = _known_rules(skip)
        self._per_request = _as_list(per_request)
        self._shapes = dict(shapes or {})
        self._measure = measure
        self._libraries = paths_of(libraries)
        if provider not in PROVIDERS:
            raise UsageError(f"unknown provider {provider!r}; choose from {', '.join(PROVIDERS)}")
        self._provider = PROVIDERS[provider]
        self._variants: dict[str, Variant] = {}
        self.report = OptimizeReport()

    def call(self, model: ir.Model) -> RewriteResult:
        if has_training_info(model):
            raise ModelError("the model's training info names values that rules replace; strip it")
        report = self.report = OptimizeReport()
        with ir_versions.constants_apart_from_inputs(model):
            is_on_card = self._provider == CUDA
            per_request = PerRequest.find(model, self._per_request)
            shapes = complete_shapes(model, per_request.for_the_source(self._shapes))
            recipe = Recipe(
                RULES,
                shapes,
                self._target_for(model),
                self._variants,
                frozenset(self._skip),
                is_on_card,
            )
            inlined = emitting.take_out_fused(model, self._target)
            report.notes += emitting.take_out_functions(model, self._target)
            mended = repair(model)
            found = mended.found
            report.notes += mended.changes
            schemas.check_nodes(model)
            changed = bool(report.notes or inlined)
            if any(split.faults for split, _ in found):
                emitting.make_pending(model, [pair for pair in found if pair[0].faults])
            if changed or recipe.shapes:
                workload.infer_with_hints(model, recipe.shapes)
            report.before = Counts.of(model)
            if per_request.rows:
                report.notes.append(per_request.apply(model))
                recipe = dataclasses.replace(recipe, shapes=per_request.with_one_row(shapes))
                workload.infer_with_hints(model, recipe.shapes)
                changed = True
            if self._measure:
                splits = [split for split, _ in survey.read_all(model)]
                maker = FeedMaker(model, splits, None, recipe.shapes)
                build = functools.partial(self._trial, model)
                recipe = measuring.choose(
                    recipe, build, maker, self._provider, report.notes, self._libraries
                )
            elif is_on_card:
                report.notes.append(_ESTIMATED)
            changed |= self._rewrite(model, recipe, report)
        logger.info("%s", report)
        report.is_exact &= all(map(table.is_exact, [*inlined, *table.our_nodes(model)]))
        return RewriteResult(model, changed, mended.repairs, report.is_exact)

    def _target_for(self, model: ir.Model) -> Target | None:
        """Keep our domain out of a model that has none: without the library it is slower."""
        is_standard = self._target is Target.AUTO and not table.our_nodes(model)
        return Target.STANDARD if is_standard else self._target

    def _trial(self, model: ir.Model, recipe: Recipe) -> tuple[ir.Model, object]:
        copy, report = model.clone(), OptimizeReport()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SplitVWarning)
            self._rewrite(copy, recipe, report)
        perms = (
            node.attributes.get_ints("perm") for node in copy.graph if is_op(node, "Transpose")
        )
        return copy, (report.after, *report.fired.items(), *perms)

    def _rewrite(self, model: ir.Model, recipe: Recipe, report: OptimizeReport) -> bool:
        found = survey.read_all(model)
        was_custom = any(split.spelling is Spelling.CUSTOM for split, _ in found)
        changed = _sweep_whole_splits(model, found, recipe, report)
        found = survey.read_all(model)
        survey.raise_refusals(found)
        target = recipe.target
        found = [pair for pair in found if not refusals.only_split_checks(pair[0])]
        splits = [split for split, _ in found]
        custom = emitting.choose_custom(splits, target)
        if target is Target.CUSTOM and kernel_choice.NAME in self._skip:
            custom = emitting.choose_custom(splits, None)
        elif target is Target.CUSTOM:
            custom -= kernel_choice.left_to_split(model, found, custom, report)
        elif target is None and was_custom:
            custom |= {split.node for split, _ in found if split.spelling is Spelling.PENDING}
        changed |= bool(emitting.emit(model, found, target, custom))
        report.after = Counts.of(model)
        return changed


def _sweep_whole_splits(
    model: ir.Model, found: Found, recipe: Recipe, report: OptimizeReport
) -> bool:
    """Sweep with each split as one node, without the shape nodes that we wrote for it.

    Those are taken out only if some rule then fires, so that a second run leaves the same file.
    """
    if _with_shape_nodes(found):
        copy, trial = model.clone(), OptimizeReport()
        emitting.make_pending(copy, _with_shape_nodes(survey.read_all(copy)))
        if not sweep(copy, recipe, trial):
            report.declined = trial.declined
            return False
        emitting.make_pending(model, _with_shape_nodes(found))
    return sweep(model, recipe, report)


def _with_shape_nodes(found: Found) -> Found:
    return [
        (split, scope)
        for split, scope in found
        if split.spelling is Spelling.EXPANDED
        or (split.spelling is Spelling.CUSTOM and isinstance(split.sizes, Parts))
    ]


class RulePass(OptimizePass):
    """Apply one rule, by the name that `--skip` takes, wherever it holds."""

    def __init__(self, rule: str, *, shapes: Shapes | None = None) -> None:
        others = set(RULE_NAMES) - _known_rules([rule])
        super().__init__(
            "custom" if rule == kernel_choice.NAME else None, skip=others, shapes=shapes
        )
