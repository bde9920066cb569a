"""Parallel branches that do the same become one, with a lane axis. `passes/batching` does the work.

Concat(Gather(A, x[:, 0]), Gather(B, x[:, 1]))  =>  Gather([A; B], x + [0, len(A)])
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor, user_label
from splitv_onnx.passes.batching import ops, sinks
from splitv_onnx.passes.batching.cost.model import Cost
from splitv_onnx.passes.batching.lanes.steps import Step, Style
from splitv_onnx.passes.batching.lanes.stretches import FEWEST_STACKED
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.indexing.lookups import Lookups
from splitv_onnx.passes.batching.ops.products.layers import Layers, has_kernels
from splitv_onnx.passes.batching.ops.products.quantized import QuantizedLayer
from splitv_onnx.passes.batching.ops.ragged.steps import Ragged
from splitv_onnx.passes.batching.program import forks, nodes
from splitv_onnx.passes.batching.search import few_rows, scales, wording
from splitv_onnx.passes.batching.search.graph_cost import cost_of, cost_of_call
from splitv_onnx.passes.batching.search.regions import Reader, Region, find_regions
from splitv_onnx.passes.batching.search.trials import Chooser, Trial
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import loses_no_check
from splitv_onnx.passes.rewrite.rule import EVERY_OP, Decline, Finding, OverGraph, Plan, Rule

NAME = "batch"
GROUP_MATMULS = "group-matmuls"
"""The switch for small layers of any shapes. It works where the rest is skipped, too."""

_OLDEST_OPSET = 9
_NOISE = 0.025


def _search(changed: Sequence[ir.Node], context: Context) -> Iterator[Finding]:
    """Find a graph's regions, and try those whose sinks are among the changed nodes."""
    ends = list(filter(sinks.may_be_sink, changed))
    if not ends or forks.is_for_few_rows(context.scope(ends[0]).graph):
        return
    if context.opset(ends[0]) < _OLDEST_OPSET:
        reason = f"its branches are batched only from opset {_OLDEST_OPSET} on; pass --opset 13"
        yield from ((node, Decline(reason)) for node in ends if wording.has_like_inputs(node))
        return
    survey = _Survey(View(ends[0], context, ops.work_of))
    for node in ends:
        if plan := survey.plan_at(node):
            yield node, plan
    yield from survey.declines


class _Survey:
    def __init__(self, view: View) -> None:
        self._view, switches = view, view.context.rule_names
        self._inputs = {node: node.inputs for node in view.nodes}
        self._tried: set[Region] = set()
        self.declines: list[Finding] = []
        always: list[Reader] = [QuantizedLayer.fuse, *[Lookups.fuse] * has_kernels(view)]
        layers = [Layers.fuse] if has_kernels(view) or GROUP_MATMULS in switches else []
        # All searches come before any edit, which would leave the view out of date.
        found = find_regions(view, [*always, *layers], pads=NAME in switches)
        searches = [found]
        if any(_has(region, Ragged) for region in found):
            searches.append(find_regions(view, [*always, *layers]))
        if NAME in switches and any(_has(region, Layers) for region in found):
            searches.append(find_regions(view, always))
        if any(_has_optional_lifts(region, view) for region in found):
            searches.append(find_regions(view, always, lifts=False))
        self._by_anchor = [
            {sink.anchor: region for region in regions for sink in region.sinks}
            for regions in searches
        ]
        steps = sum(map(_count_steps, found))
        self._whole = cost_of(view.nodes if steps else (), view) + cost_of_call(view)
        # A form for many rows has spent that on its If.
        allowed = 0 if forks.is_for_many_rows(view.graph) else _NOISE
        self._slack: Cost = self._whole * allowed / max(steps, 1)
        """What a model may lose for each step at one batch size, for a gain at another."""

    def _regions(self, anchor: ir.Node) -> list[Region]:
        """Give the sink's region, and those that do without its padding, unlike layers or lifts."""
        regions = [found[anchor] for found in self._by_anchor if anchor in found]
        if NAME not in self._view.context.rule_names:
            return [region for region in regions if _has(region, Layers)]
        by_kind = {
            (_has(each, Ragged), _has(each, Layers), _has_optional_lifts(each, self._view)): each
            for each in regions
        }
        return list(by_kind.values())

    def plan_at(self, anchor: ir.Node) -> Plan | None:
        view, regions = self._view, self._regions(anchor)
        if self._tried.issuperset(regions) or not view.context.is_live(anchor):
            return None
        self._tried.update(regions)
        choosers = [
            Chooser(region, view, self._slack * _count_steps(region))
            for region in regions
            if region.groups or _has_loose_lanes(region, view)
        ]
        if any(self._inputs[node] != node.inputs for each in choosers for node in each.nodes):
            return None  # A neighbour was rewritten. The next turn will see this region anew.
        trials = [(chooser, trial) for chooser in choosers if (trial := _trial(chooser, view))]

        def is_safe(trial: Trial) -> bool:
            excused = {node for chooser in choosers for node in chooser.nodes}
            return loses_no_check(view.context, trial.gone, trial.still_read, excused)

        # A variant overrides the costs, but only to save nodes, or the rule might never end.
        paying = [
            trial
            for chooser, trial in trials
            if not trial.is_hungry and is_safe(trial)
            if (trial.nodes_saved > 0 if view.context.variant else trial.pays(chooser.slack))
        ]
        best = max(
            paying, key=lambda t: ((t.old - t.new) / (paying[0].old + 1)).sum(), default=None
        )
        if best and best.results and not best.styles:
            return _Batch(view, best)  # Its last Reshape is free only outside an If.
        if (fork := few_rows.choose(choosers, best, self._whole, view)) and is_safe(fork.trial):
            return _Fork(view, *fork)
        if best and best.results:
            return _Batch(view, best)
        if not forks.is_for_many_rows(view.graph):
            self.declines += [
                (node, Decline(why)) for node, why in wording.why_not(regions[-1], view)
            ]
        return None


def _count_steps(region: Region) -> int:
    return sum(len(group.steps) for group in region.groups)


def _has(region: Region, kind: type[Step]) -> bool:
    return any(isinstance(group.first, kind) for group in region.groups)


def _has_optional_lifts(region: Region, view: View) -> bool:
    return any(scales.may_do_without_lifts(group, view) for group in region.groups)


def _has_loose_lanes(region: Region, view: View) -> bool:
    return any(
        _pieces(sink.inputs, view) > 1
        or sum(view.source(value) is not value for value in sink.inputs) >= FEWEST_STACKED
        for sink in region.sinks
    )


def _pieces(values: Sequence[ir.Value], view: View) -> int:
    pieces = filter(None, map(view.piece, {view.source(value) for value in values}))
    return max(Counter(piece.whole for piece in pieces).values(), default=0)


def _trial(chooser: Chooser, view: View) -> Trial | None:
    if view.context.variant:
        return chooser.everything(Style[str(view.context.variant).upper()])
    best = chooser.best()
    # With every group left out, a sum would only be spelled anew, and lose the runtime's fusions.
    return best if best and (best.styles or _has_loose_lanes(chooser.region, view)) else None


@dataclasses.dataclass
class _Batch(Plan):
    view: View
    trial: Trial

    def __post_init__(self) -> None:
        self._groups = [group for group in self.trial.region.groups if group in self.trial.styles]
        sink = self.trial.region.sinks[0]
        lanes = wording.describe(self._groups, self.view)
        lanes = lanes or f"{len(sink.inputs):,} small copies"
        end = f"'{user_label(sink.anchor)}'" if sink.nodes else "the model's outputs"
        self._description = f"{lanes} now run as one, into {end}"

    def apply(self, editor: Editor) -> None:
        anchor = self.trial.region.sinks[0].anchor
        old = [value.producer() for value in self.trial.results]
        b = editor.builder(anchor)
        nodes.write(b, self.trial.results)
        released = []
        for sink in self.trial.sinks:
            for layer in sink.layers:
                data, weights, *rest = layer.inputs
                axis = layer.attributes.get_int("transB", 0)
                matrix = np.take(
                    np.asarray(facts.constant_of(weights)), np.asarray(sink.columns), axis
                )
                editor.set_inputs(layer, [data, b.constant(matrix, "weights"), *rest])
                released.append(weights)
        editor.insert(b, anchor)
        editor.prune(old)
        editor.release(released)

    def is_exact(self) -> bool:
        steps = (step for group in self._groups for step in group.steps)
        return all(map(_keeps_bits, steps)) and all(sink.is_exact for sink in self.trial.sinks)

    def description(self) -> str:
        return self._description


@dataclasses.dataclass
class _Fork(_Batch):
    measured: ir.Value
    bound: int

    def apply(self, editor: Editor) -> None:
        anchor, results = self.trial.region.sinks[0].anchor, self.trial.results
        makers = [value.producer() for value in results]
        b = editor.builder(anchor)
        old = few_rows.moving(self.trial, self.view)
        forks.write(b, results, old, self.measured, self.bound)
        editor.insert(b, anchor)
        editor.prune(makers)

    def description(self) -> str:
        size = few_rows.doubled_bytes(self.trial)
        weights = f", with {size / 2**20:.1f} MB of weights of its own" if size > 2**17 else ""
        rest = f"large ones take a second form{weights}"
        return f"{super().description()}, for small requests only; {rest}"


def _keeps_bits(step: Step) -> bool:
    dtypes = filter(None, map(facts.dtype_of, step.results))
    return step.is_exact() or not any(dtype.is_floating_point() for dtype in dtypes)


RULE = Rule(
    NAME,
    EVERY_OP,
    OverGraph(_search),
    regroups=True,
    can_lose=True,
    variants=tuple(style.name.lower() for style in Style),
    switches=(GROUP_MATMULS,),
)
