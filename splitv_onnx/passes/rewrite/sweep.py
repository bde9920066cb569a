"""Applying rules until none of them finds anything more.

Each rule has a list of the nodes that it has yet to try. A rewrite adds only the nodes around it,
so the work is in proportion to the model and its changes. A pattern may reach further than that,
so the sweep ends with a round that starts from every root, on fresh shapes, and changes nothing.
"""

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Mapping

import onnx_ir as ir

from splitv_onnx.errors import SplitVError
from splitv_onnx.graph.editing import Editor, is_made, user_label
from splitv_onnx.graph.internals import readers
from splitv_onnx.graph.walking import all_nodes
from splitv_onnx.passes.rewrite import empty_batches, functions
from splitv_onnx.passes.rewrite.context import Context, Variant
from splitv_onnx.passes.rewrite.report import Declined, OptimizeReport
from splitv_onnx.passes.rewrite.rule import EVERY_OP, SPLITS, Decline, OverGraph, Plan, Rule
from splitv_onnx.repair import inlining
from splitv_onnx.shapes import workload
from splitv_onnx.shapes.refinement import infer_node
from splitv_onnx.targets.emitting import Target
from splitv_onnx.text import counted

_MOST_REWRITES_A_NODE = 50


@dataclasses.dataclass(frozen=True)
class Recipe:
    rules: tuple[Rule, ...]
    """The earlier of two rules goes first."""
    shapes: dict[str, tuple[int, ...]]
    target: Target | None = None
    variants: Mapping[str, Variant] = dataclasses.field(default_factory=dict)
    skipped: frozenset[str] = frozenset()
    """Names of rules and of their switches."""
    is_on_card: bool = False

    def names_of(self, rule: Rule) -> list[str]:
        return [name for name in rule.names if name not in self.skipped]


def sweep(model: ir.Model, recipe: Recipe, report: OptimizeReport) -> bool:
    """Rewrite a model whose shapes are inferred, leave them so, and tell whether it changed."""
    changed = _settle(model, recipe, report)

    def has_lanes(copy: ir.Model) -> bool:
        workload.infer_with_hints(copy, recipe.shapes)
        _settle(copy, recipe, trial := OptimizeReport())
        return bool(trial.regions)

    if recipe.target is None or not (chosen := functions.hiding_lanes(model, has_lanes)):
        return changed
    inlining.inline_chosen(model, chosen.__contains__)
    report.notes.append(f"inlined {counted(len(chosen), 'function')}, to reach their branches")
    workload.infer_with_hints(model, recipe.shapes)
    _settle(model, recipe, report)
    return True


def _settle(model: ir.Model, recipe: Recipe, report: OptimizeReport) -> bool:
    most = _MOST_REWRITES_A_NODE * sum(len(n.inputs) + len(n.outputs) for n in all_nodes(model))
    start, pairs = report.fired.total(), empty_batches.fusing_pairs(model)
    while True:
        before = report.fired.total()
        with Editor(model) as editor:
            _Round(editor, recipe, report, start + most).run()
        if report.fired.total() == before:
            if before > start:
                empty_batches.keep_apart(model, pairs)
            return before > start
        workload.infer_with_hints(model, recipe.shapes)


class _Round:
    def __init__(self, editor: Editor, recipe: Recipe, report: OptimizeReport, most: int) -> None:
        self._editor, self._recipe, self._report, self._most = editor, recipe, report, most
        names = {name for rule in recipe.rules for name in recipe.names_of(rule)}
        self._context = Context(editor, recipe.target, names, recipe.is_on_card)
        self._said: set[tuple[str, str]] = set()
        self._waiting = {rule.name: OrderedDict[ir.Node, None]() for rule in recipe.rules}
        self._lists_by_root = defaultdict[str, list[OrderedDict[ir.Node, None]]](list)
        for rule in filter(recipe.names_of, recipe.rules):
            for op_type in rule.roots:
                self._lists_by_root[op_type].append(self._waiting[rule.name])

    def run(self) -> None:
        self._report.declined.clear()
        self._enlist(self._editor.nodes())
        while rule := next((r for r in self._recipe.rules if self._waiting[r.name]), None):
            self._take_turn(rule)

    def _enlist(self, nodes: Iterable[ir.Node]) -> None:
        for node in nodes:
            for root in (node.op_type, *EVERY_OP):
                for waiting in self._lists_by_root.get(root, ()):
                    waiting[node] = None

    def _take_turn(self, rule: Rule) -> None:
        """Empty the rule's list, so that a wide node is tried once after many small changes."""
        name = self._recipe.names_of(rule)[0]
        self._context.start_turn(self._recipe.variants.get(rule.name))
        uninferred: OrderedDict[ir.Node, None] = OrderedDict()
        for node, found in rule.findings(self._waiting[rule.name], self._context):
            if isinstance(found, Decline):
                self._note(rule, node, found)
            else:
                self._apply(rule, name, found)
                made, touched = self._editor.take_changes()
                for changed in touched:
                    self._context.forget(changed)
                for new in made:
                    infer_node(new, self._editor.scope(new), self._editor.model)
                self._enlist(touched)
                self._enlist(
                    value.producer() or new for new in made for value in new.inputs if value
                )
                uninferred.update(dict.fromkeys(_readers_of(made)))
                uninferred.update((node, None) for node in touched if node not in made)
        self._infer_onward(uninferred)

    def _note(self, rule: Rule, node: ir.Node, reason: Decline) -> None:
        """Give a node one reason a rule, and speak of the user's own nodes. A split that we made was theirs too."""
        entry = Declined(self._recipe.names_of(rule)[0], user_label(node), str(reason))
        is_theirs = not is_made(node) or node.op_type in SPLITS or isinstance(rule.find, OverGraph)
        if is_theirs and (entry.rule, entry.node) not in self._said:
            self._said.add((entry.rule, entry.node))
            self._report.declined.append(entry)

    def _apply(self, rule: Rule, name: str, plan: Plan) -> None:
        if self._report.fired.total() >= self._most:
            raise SplitVError(
                f"the rules keep undoing each other, lately {name}, which is a fault of "
                f"splitv-onnx; pass --skip {name}"
            )
        plan.apply(self._editor)
        self._report.fired[name] += 1
        is_exact = plan.is_exact()
        self._report.is_exact &= not rule.regroups if is_exact is None else is_exact
        if description := plan.description():
            self._report.regions.append(f"{name}: {description}")

    def _infer_onward(self, waiting: OrderedDict[ir.Node, None]) -> None:
        """Carry what the rewrites made clearer downstream, where it may let rules match."""
        self._enlist(waiting)
        while waiting:
            node = waiting.popitem(last=False)[0]
            if self._editor.is_live(node) and infer_node(
                node, self._editor.scope(node), self._editor.model
            ):
                for reader in (node, *_readers_of([node])):
                    self._context.forget(reader)
                    self._enlist([reader])
                waiting.update(dict.fromkeys(_readers_of([node])))


def _readers_of(nodes: Iterable[ir.Node]) -> Iterable[ir.Node]:
    return (reader for node in nodes for value in node.outputs for reader in readers(value))
