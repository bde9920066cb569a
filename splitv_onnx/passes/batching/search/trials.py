"""Trying a region in several styles, and with some groups left out, for the cheapest program."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph.internals import readers
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.batching.cost.model import Cost, Lean, total
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Style, Written
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program.schedule import schedule
from splitv_onnx.passes.batching.program.shapes import static_size
from splitv_onnx.passes.batching.program.terms import GIVEN, Term, Unwritable
from splitv_onnx.passes.batching.search import narrow_tables, transposes
from splitv_onnx.passes.batching.search.graph_cost import as_output, bill_of, cost_of
from splitv_onnx.passes.batching.search.regions import Region, components

Styles = Mapping[Group, Style]
"""A group that is absent stays as it is."""

_LEAST_GAIN = 0.05
"""Of the time of the nodes that go. The costs are no more exact than that."""
_DOUBT = 0.2
"""How far each rate may be off on a user's machine. Work that both forms do cancels out."""
_STEPS_TO_TRY = 40_000
_FEWEST_TRIALS, _FINALISTS = 5, 3
_HELD_AT_ONCE = _MOST_GROWTH = 3
_SPARE_BYTES = 2**26
"""About what a process with onnxruntime takes before its first run."""
_PIECE_SHARE = 0.7
"""A split that keeps some pieces still copies the bytes of the others."""


@dataclasses.dataclass(frozen=True)
class Trial:
    region: Region
    styles: Styles
    results: dict[ir.Value, Term]
    sinks: list[Written]
    old: Cost
    new: Cost
    doubt: Cost
    nodes_saved: int
    styled: set[Group]
    gone: set[ir.Node]
    still_read: set[ir.Value]
    terms: list[Term]
    is_hungry: bool
    """Whether a huge batch would take several times the memory that it took."""

    def excess(self, slack: Cost) -> Cost:
        """Give what each run loses beyond the slack, or risks beyond three times that."""
        loss = self.new - self.old
        return np.maximum(loss - slack, loss + self.doubt - 3 * slack).clip(0)

    def pays(self, slack: Cost) -> bool:
        """Lose no more than the slack in any run, and gain clearly, and more than that, in one."""
        shares = (self.old - self.new) / (self.old + 1)
        return not self.is_hungry and bool(
            not self.excess(slack).any() and shares.max() > max(_LEAST_GAIN, -shares.min())
        )


class Chooser:
    def __init__(self, region: Region, view: View, slack: Cost) -> None:
        self.region, self._view, self.slack = region, view, slack
        owned = [node for sink in region.sinks for node in sink.nodes]
        owned += [node for group in region.groups for step in group.steps for node in step.nodes]
        self._passive = _passive_nodes(owned, view)
        self.nodes = list(dict.fromkeys([*owned, *self._passive]))
        links = [(g, r) for g in region.groups for r in g.readers if isinstance(r, Group)]
        self.tried: list[Trial] = []
        self.chains = components(region.groups, links)

    def cost_of(self, nodes: Sequence[ir.Node]) -> Cost:
        return cost_of(nodes, self._view)

    def everything(self, style: Style) -> Trial | None:
        return self._try(dict.fromkeys(self.region.groups, style))

    def best(self) -> Trial | None:
        whole = self.cost_of(self.nodes) + 1

        def score(trial: Trial | None) -> float:
            if trial is None or trial.is_hungry:
                return np.inf
            change = (trial.new - trial.old) / whole
            losses = 2 * change.clip(0) + 8 * trial.excess(self.slack) / whole
            return float((change + losses).sum())

        best = self._search(score)
        if best and best.styles and best.excess(self.slack)[-1]:
            best = min(best, self._try(best.styles, Lean.MANY_ROWS), key=score)
        if best and not best.pays(self.slack):
            paying = (each for each in self.tried if each.styles and each.pays(self.slack))
            best = min(paying, key=score, default=best)
        return best

    def _search(self, score: Callable[[Trial | None], float]) -> Trial | None:
        best = self.everything(Style.ROWS)
        if best is None or best.styled:
            best = min([best, *map(self.everything, (Style.LANES, Style.COLUMNS))], key=score)
        best = best or self._try({})
        left = max(_FEWEST_TRIALS, _STEPS_TO_TRY // len(self.nodes))
        weights = {
            id(c): self.cost_of([n for g in c for s in g.steps for n in s.nodes])[-1]
            for c in self.chains
        }
        for chain in sorted(self.chains, key=lambda chain: -weights[id(chain)]):
            for styles in _variations(chain, best) if best else ():
                if (left := left - 1) < 0:
                    return best
                others = {g: s for g, s in best.styles.items() if g not in chain} if best else {}
                best = min(best, self._try({**others, **styles}), key=score)
        return best

    def for_few_rows(self) -> Iterator[Trial]:
        """Write the trials that were quickest on few rows again, with no regard to many."""
        tried = sorted((t for t in self.tried if t.styles), key=lambda t: (t.new - t.old)[0])
        return filter(None, (self._try(each.styles, Lean.FEW_ROWS) for each in tried[:_FINALISTS]))

    def costliest_part(self) -> "Chooser | None":
        """Of several sinks, give the one whose own nodes take longest on few rows."""
        if len(self.region.sinks) == 1:
            return None
        parts = map(self.region.only_for, self.region.sinks)
        choosers = (Chooser(part, self._view, self.slack) for part in parts if part.groups)
        return max(choosers, key=lambda each: each.cost_of(each.nodes)[0], default=None)

    def _try(self, styles: Styles, lean: Lean = Lean.NONE) -> Trial | None:
        try:
            self.tried.append(self._trial(styles, self._view.leaning(lean)))
        except Unwritable:
            return None
        return self.tried[-1]

    def _trial(self, styles: Styles, view: View) -> Trial:
        p = Packer(view, styles)
        groups = [group for group in self.region.groups if group in styles]
        for group in groups:
            p.add(group)
        steps = [step for group in groups for step in group.steps]
        members = {value: None for step in steps for value in step.results}
        gone = {node for step in steps for node in step.nodes if len(node.outputs) == 1}
        gone |= {node for sink in self.region.sinks for node in sink.nodes}
        sinks = [sink.write(p, gone) for sink in self.region.sinks]
        results = {value: term for each in sinks for value, term in each.terms.items()}
        packs = {place.term: None for place in p.placed.values()}
        used = {
            step.attributes["value"]
            for step in schedule([*results.values(), *packs])
            if isinstance(step, Term) and step.op == GIVEN
        }

        def is_needed(value: ir.Value) -> bool:
            return value in used or value.is_graph_output() or not gone.issuperset(readers(value))

        old = self._view.costs.nothing()
        for node in self._passive:
            kept = sum(value not in members and is_needed(value) for value in node.outputs)
            if not kept:
                gone.add(node)
            elif kept < len(node.outputs):
                freed = sum(
                    v in members or (not is_needed(v) and bool(v.uses())) for v in node.outputs
                )
                old += bill_of([node], view) * _PIECE_SHARE * freed / len(node.outputs)
        results |= {value: p.taken_out(value) for value in members if is_needed(value)}
        old += bill_of([node for node in self.nodes if node in gone], view)
        if not p.is_portable and not self._view.context.is_on_card:
            results = narrow_tables.quickest(p.program, view.costs, results)
            results = transposes.quickest(p.program, view.costs, results)
        outputs = {
            v: p.program.without_last_view(t) for v, t in results.items() if v.is_graph_output()
        }
        results |= outputs
        written, copied = schedule(results.values()), set(outputs.values())
        new = view.costs.bill_of_schedule(
            as_output(step) if isinstance(step, Term) and step in copied else step
            for step in written
        )
        count = sum(not isinstance(step, Term) or bool(step.inputs) for step in written)
        terms = [step for step in written if isinstance(step, Term)]
        saved, is_hungry = len(gone) - count, self._is_hungry(terms)
        return Trial(
            self.region,
            styles,
            results,
            sinks,
            total(old),
            total(new),
            _DOUBT * total(abs(new - old)),
            saved,
            p.styled,
            gone,
            used,
            terms,
            is_hungry,
        )

    def _is_hungry(self, terms: list[Term]) -> bool:
        """Lanes held their inner values one after the other, and a pack holds them all at once."""
        if self._view.context.is_on_card:
            return False
        dims = self._view.dims
        made = (t for t in terms if t.inputs and static_size(t.shape) is None)
        largest = max((dims.huge_size(t.shape) * t.dtype.itemsize for t in made), default=0)
        return _HELD_AT_ONCE * largest > _MOST_GROWTH * self._old_bytes + _SPARE_BYTES

    @functools.cached_property
    def _old_bytes(self) -> float:
        """What lanes are cut from, a sink's inputs and its result are all in memory at once."""
        view = self._view
        ends = {v for sink in self.region.sinks for v in (*sink.inputs, *sink.results)}
        starts = (view.piece(value) for node in self._passive for value in node.outputs)
        ends |= {piece.whole for piece in starts if piece}
        terms = (view.given(value) for value in ends if view.is_plain(value))
        return sum(view.dims.huge_size(term.shape) * term.dtype.itemsize for term in terms)


def _passive_nodes(owned: list[ir.Node], view: View) -> list[ir.Node]:
    """Give the nodes that lanes look through, which go if nothing reads them, readers first."""
    found = {node for node in owned if len(node.outputs) > 1}
    waiting = list(dict.fromkeys(owned))
    while waiting:
        for value in filter(None, waiting.pop().inputs):
            node = value.producer()
            if node is None or node in found or node not in view.nodes:
                continue
            if has_trait(node, Trait.RESHAPES) or is_op(node, "Cast") or view.piece(value):
                found.add(node)
                waiting.append(node)
    return sorted(found, key=view.position, reverse=True)


def _variations(chain: list[Group], best: Trial) -> Iterator[Styles]:
    """Give other ways to write some groups that read each other."""
    current = next((best.styles[group] for group in chain if group in best.styles), Style.ROWS)
    if best.styled.intersection(chain):
        yield from (dict.fromkeys(chain, style) for style in Style if style is not current)
    yield {}
    for group in chain:
        if group.first.is_heavy or len(group.readers) > 1:
            later = group.later()
            for left_out in ({group, *later}, later):
                if 0 < len(left_out) < len(chain):
                    yield {each: current for each in chain if each not in left_out}
            if later:
                yield dict.fromkeys(later, current)
