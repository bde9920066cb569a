"""Parallel branches that do the same become one, with a lane axis. `passes/batching` does the work.

Concat(Gather(A, x[:, 0]), Gather(B, x[:, 1]))  =>  Gather([A; B], x + [0, len(A)])
"""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.walking import node_label
from splitv_onnx.passes.batching.cost.model import Cost
from splitv_onnx.passes.batching.lanes.steps import Style
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops import layers, lookups, shape
from splitv_onnx.passes.batching.program import nodes
from splitv_onnx.passes.batching.program.terms import ABSORBED
from splitv_onnx.passes.batching.search import wording
from splitv_onnx.passes.batching.search.graph_cost import cost_of
from splitv_onnx.passes.batching.search.regions import Reader, Region, find_regions
from splitv_onnx.passes.batching.search.trials import Chooser, Trial
from splitv_onnx.passes.batching.sinks import concat
from splitv_onnx.passes.batching.sinks.joining import FEWEST_STACKED
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import Decline, Plan, Rule

_OLDEST_OPSET = 9
_NOISE = 0.02


class _Survey:
    """A graph's regions, found once for each turn of the rule."""

    def __init__(self, anchor: ir.Node, context: Context) -> None:
        self.view = View(anchor, context)
        self.inputs = {node: node.inputs for node in self.view.nodes}
        self.tried: set[Region] = set()
        self._slack: Cost | None = None
        # Both searches come before any edit, which would leave the view out of date.
        lookups, layers = _fusers(self.view)
        self._found = find_regions(self.view, lookups + layers)
        plain = find_regions(self.view, lookups) if any(map(_has_layers, self._found)) else []
        self._by_sink = [
            {sink.nodes[0]: region for region in regions for sink in region.sinks}
            for regions in (self._found, plain)
        ]

    def slack(self, region: Region) -> Cost:
        """Share out what a model may lose at one batch size, for a gain at another."""
        if self._slack is None:
            steps = sum(len(group.steps) for each in self._found for group in each.groups)
            self._slack = cost_of(self.view.nodes, self.view) * _NOISE / max(steps, 1)
        return self._slack * sum(len(group.steps) for group in region.groups)

    def regions(self, sink: ir.Node) -> list[Region]:
        """Give the sink's region, and if that joins unlike layers, the one that does not."""
        regions = [found[sink] for found in self._by_sink if sink in found]
        return regions if regions and _has_layers(regions[0]) else regions[:1]


def _fusers(view: View) -> tuple[list[Reader], list[Reader]]:
    """Give the readers of lookups of any widths, and those of layers of any shapes."""
    if layers.has_kernels(view):
        return [lookups.read_lookup], [layers.read_layer]
    return [], [layers.read_layer] if GROUP_MATMULS.name in view.context.rule_names else []


def _has_layers(region: Region) -> bool:
    return any(map(layers.has_layers, region.groups))


def _find_layers(node: ir.Node, context: Context) -> Plan | None:
    """Stand in for `batch` where that is skipped."""
    return None if RULE.name in context.rule_names else _find(node, context, needs_layers=True)


def _find(node: ir.Node, context: Context, needs_layers: bool = False) -> Plan | None:
    if not concat.may_be_sink(node) or context.opset(node) < _OLDEST_OPSET:
        return None
    if node.graph not in context.memo:
        context.memo[node.graph] = _Survey(node, context)
    survey: _Survey = context.memo[node.graph]
    regions = [r for r in survey.regions(node) if _has_layers(r) or not needs_layers]
    if not regions or survey.tried.issuperset(regions):
        return None
    survey.tried.update(regions)
    choosers = [
        Chooser(r, survey.view, survey.slack(r))
        for r in regions
        if r.groups or _has_loose_lanes(r, survey.view)
    ]
    if any(survey.inputs[each] != each.inputs for c in choosers for each in c.nodes):
        return None  # A neighbour was rewritten. The next turn will see this region anew.
    trials = [(chooser, trial) for chooser in choosers if (trial := _trial(chooser, survey.view))]
    # A variant overrides the costs, but only to save nodes, or the rule might never end.
    paying = [
        _Batch(chooser.region, survey.view, trial)
        for chooser, trial in trials
        if (trial.nodes_saved > 0 if context.variant else trial.pays(chooser.slack))
    ]
    if paying:
        whole = paying[0].trial.old + 1
        return max(
            paying, key=lambda plan: float(((plan.trial.old - plan.trial.new) / whole).sum())
        )
    if reason := wording.why_not(regions[-1], survey.view):
        raise Decline(reason)
    return None


def _trial(chooser: Chooser, view: View) -> Trial | None:
    if view.context.variant:
        return chooser.everything(Style[str(view.context.variant).upper()])
    best = chooser.best()
    # With every group left out, a sum would only be spelled anew, and lose the runtime's fusions.
    return best if best and (best.styles or _has_loose_lanes(chooser.region, view)) else None


def _has_loose_lanes(region: Region, view: View) -> bool:
    return any(
        _pieces(sink.inputs, view) > 1
        or sum(view.source(value) is not value for value in sink.inputs) >= FEWEST_STACKED
        for sink in region.sinks
    )


def _pieces(values: Sequence[ir.Value], view: View) -> int:
    pieces = filter(None, map(view.piece, {view.source(value) for value in values}))
    return max(Counter(piece.whole for piece in pieces).values(), default=0)


@dataclasses.dataclass
class _Batch(Plan):
    region: Region
    view: View
    trial: Trial

    def __post_init__(self) -> None:
        self._groups = [group for group in self.region.groups if group in self.trial.styles]
        sink = self.region.sinks[0]
        lanes = (
            wording.describe(self._groups, self.view) or f"{len(sink.inputs):,} parts moved at once"
        )
        self._description = f"{lanes}, into '{node_label(sink.nodes[0])}'"

    def apply(self, editor: Editor) -> None:
        anchor = self.region.sinks[0].nodes[0]
        old = [value.producer() for value in self.trial.results]
        b = editor.builder(anchor)
        nodes.write(b, self.trial.results)
        released = []
        for _, dense, columns in self.trial.joins:
            for layer in dense:
                data, weights, *rest = layer.inputs
                axis = layer.attributes.get_int("transB", 0)
                matrix = np.take(np.asarray(facts.constant_of(weights)), np.asarray(columns), axis)
                editor.set_inputs(layer, [data, b.constant(matrix, "weights"), *rest])
                released.append(weights)
        editor.insert(b, anchor)
        editor.prune(old)
        editor.release(released)

    def is_exact(self) -> bool:
        return (
            all(shape.keeps_bits(step) for group in self._groups for step in group.steps)
            and all(sink.axis is not None for sink in self.region.sinks)
            and not any(each.layers or each.term.op == ABSORBED for each in self.trial.joins)
        )

    def description(self) -> str:
        return self._description


RULE = Rule(
    "batch",
    concat.ROOTS,
    _find,
    regroups=True,
    can_lose=True,
    variants=tuple(style.name.lower() for style in Style),
)
GROUP_MATMULS = dataclasses.replace(RULE, name="group-matmuls", find=_find_layers)
"""The part of `batch` that joins small layers of any shapes. Either can be skipped without the other."""
