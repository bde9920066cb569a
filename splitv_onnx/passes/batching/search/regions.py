"""The search: from each sink upward, which steps are alike, and which groups belong together.

Steps form a group when they are alike, play the same part for the same readers, and are equally
far from the graph's outputs. The last ensures that none depends on another, and that groups never
wait for each other.
"""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import onnx_ir as ir

from splitv_onnx.graph import joined
from splitv_onnx.graph.internals import readers
from splitv_onnx.passes.batching.lanes.steps import Group, Sink, Step
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops import read_step
from splitv_onnx.passes.batching.ops.indexing.gather import stored_table
from splitv_onnx.passes.batching.ops.ragged.steps import Ragged
from splitv_onnx.passes.batching.search.scales import by_range
from splitv_onnx.passes.batching.sinks import read_sinks

T = TypeVar("T", bound=Hashable)
Reader = Callable[[ir.Value, View], Step | None]
_FEWEST_PADDED = 4
_UNLIKE = "which differs between them in shape, settings, position or the scale of its numbers"
_UNEQUAL = "whose dynamic lengths may differ; if they never do, stack the branches or their inputs"


@dataclasses.dataclass(eq=False)
class Region:
    groups: list[Group]
    """Each after those that it reads."""
    sinks: list[Sink]
    stops: Mapping[ir.Node, str]
    """The nodes at which lanes went no further, each with the reason."""

    def only_for(self, sink: Sink) -> "Region":
        """Give the part that no other sink needs."""
        own: set[Group | Sink] = {sink}
        for group in reversed(self.groups):
            if own.issuperset(group.readers):
                own.add(group)
        return Region([group for group in self.groups if group in own], [sink], self.stops)


def components(items: Iterable[T], links: Iterable[tuple[T, T]]) -> list[list[T]]:
    """Give the connected parts, each in the order of the items."""
    neighbours: defaultdict[T, list[T]] = defaultdict(list)
    for one, other in links:
        neighbours[one].append(other)
        neighbours[other].append(one)
    leaders: dict[T, T] = {}
    parts: defaultdict[T, list[T]] = defaultdict(list)
    for item in items:
        waiting = [item]
        while waiting:
            if (reached := waiting.pop()) not in leaders:
                leaders[reached] = item
                waiting += neighbours[reached]
        parts[leaders[item]].append(item)
    return list(parts.values())


def find_regions(
    view: View, fusers: Sequence[Reader] = (), pads: bool = False, lifts: bool = True
) -> list[Region]:
    """`fusers` read several nodes as one step, and go before the table of ops.

    With `pads`, lanes that differ only in width form one group, and not one for each width.
    With `lifts`, so do tables that differ in magnitude.
    """
    search = _Search(view, fusers, pads, lifts)
    everything: list[Group | Sink] = [*search.groups[::-1], *search.sinks]
    links = [(group, reader) for group in search.groups for reader in group.readers]
    # Tables that take the same ids share the work on those, and free their split only together.
    by_ids: dict[Hashable, Group] = {}
    for group in (group for group in search.groups if group.first.table is not None):
        links.append((by_ids.setdefault(tuple(map(view.source, group.operand(0))), group), group))
    return [
        Region(
            [each for each in part if isinstance(each, Group)],
            [each for each in part if isinstance(each, Sink)],
            {n: why for each in part for n, why in search.stops.get(each, {}).items()},
        )
        for part in components(everything, links)
    ]


@dataclasses.dataclass(frozen=True, eq=False)
class _Demand:
    """Values that one reader wants packed."""

    reader: Group | Sink
    kind: Hashable
    """Demands of one kind are met by one group."""
    values: list[ir.Value]


class _Search:
    def __init__(self, view: View, fusers: Sequence[Reader], pads: bool, lifts: bool) -> None:
        self._view, self._fusers, self._pads, self._lifts = view, fusers, pads, lifts
        self.groups: list[Group] = []
        self.sinks: list[Sink] = []
        self.stops: defaultdict[Group | Sink, dict[ir.Node, str]] = defaultdict(dict)
        self._demands: defaultdict[int, list[_Demand]] = defaultdict(list)
        sinks = read_sinks(view)
        self._in_sinks = {n for s in sinks if len(s.nodes) > 1 for n in s.nodes}
        self._depths = _depths(view, {node for sink in sinks for node in sink.nodes[1:]})
        sinks_at = defaultdict[int, list[Sink]](list)
        for sink in sinks:
            sinks_at[self._depths[sink.nodes[0]] if sink.nodes else -1].append(sink)
        for depth in range(-1, max(self._depths.values(), default=0) + 1):
            groups = self._form_groups(self._demands.pop(depth, []))
            members = {v for group in groups for step in group.steps for v in step.results}
            for sink in sinks_at[depth]:
                if members.isdisjoint(sink.results):
                    self.sinks.append(sink)
                    self._demand(sink, sink, sink.inputs)
            kin: defaultdict[Hashable, list[Group]] = defaultdict(list)
            for group in groups:
                self.groups.append(group)
                # Tables of several widths still share the way to their ids.
                if group.first.table is not None:
                    group.kin = kin[_first_sink(group), view.kind_of(group.first.operands[0])]
                    group.kin.append(group)
                for position in range(len(group.first.operands)):
                    kind = (group.kin[0] if group.kin else group, position)
                    self._demand(group, kind, group.operand(position))

    def _demand(self, reader: Group | Sink, kind: Hashable, values: Iterable[ir.Value]) -> None:
        at_depth = defaultdict[int, list[ir.Value]](list)
        for source in dict.fromkeys(map(self._view.source, values)):
            node = source.producer()
            if node in self._depths and node is not None and node.op_type != "Constant":
                at_depth[self._depths[node]].append(source)
        for depth, sources in at_depth.items():
            self._demands[depth].append(_Demand(reader, kind, sources))

    def _form_groups(self, demands: list[_Demand]) -> list[Group]:
        # The widest reader decides the order of the lanes.
        demands.sort(key=lambda demand: -len(demand.values))
        wanted = {value: None for demand in demands for value in demand.values}
        steps: dict[ir.Value, Step | str] = {}
        for value in wanted:
            step = steps[value] = steps.get(value) or self._read(value)
            steps |= dict.fromkeys(step.results if isinstance(step, Step) else (), step)
        for demand in demands if self._pads else ():
            steps |= self._padded([v for v in demand.values if not _is_ragged(steps[v])])
        firsts: dict[Hashable, Step] = {}
        links = [
            (firsts.setdefault((demand.kind, signature), step), step)
            for demand in demands
            for signature, alike in self._alike(demand, [steps[v] for v in demand.values])
            for step in alike
        ]
        found = components({step: None for step in steps.values() if isinstance(step, Step)}, links)
        groups = [
            Group(own)
            for part in found
            for own in self._by_table(part)
            if len(own) >= own[0].fewest_lanes
        ]
        group_of = {v: group for group in groups for step in group.steps for v in step.results}
        for demand in demands:
            for group in {group_of[value]: None for value in demand.values if value in group_of}:
                group.readers.append(demand.reader)
            unlike = _UNEQUAL if _differ_in_length(demand.values, self._view) else _UNLIKE
            for value in demand.values:
                node, step = value.producer(), steps[value]
                if node and step and value not in group_of and not self._view.piece(value):
                    self.stops[demand.reader][node] = step if isinstance(step, str) else unlike
        return groups

    def _padded(self, values: Sequence[ir.Value]) -> dict[ir.Value, Step]:
        by_form = defaultdict[Hashable, list[Ragged]](list)
        for value in values if len(values) >= _FEWEST_PADDED else ():
            if value.producer() not in self._in_sinks and (step := Ragged.read(value, self._view)):
                by_form[step.form()].append(step)
        return {
            step.value: step
            for steps in by_form.values()
            if len(steps) >= _FEWEST_PADDED and len({step.width for step in steps}) > 1
            for step in steps
        }

    def _read(self, value: ir.Value) -> Step | str:
        if value.producer() in self._in_sinks:
            return ""
        fused = (step for fuser in self._fusers if (step := fuser(value, self._view)))
        return next(fused, None) or read_step(value, self._view)

    def _signature(self, step: Step) -> Hashable:
        kinds = () if step.is_ragged else tuple(map(self._view.kind_of, step.operands))
        return step.form(), kinds

    def _alike(
        self, demand: _Demand, steps: Sequence[Step | str]
    ) -> Iterator[tuple[Hashable, list[Step]]]:
        alike: defaultdict[Hashable, list[Step]] = defaultdict(list)
        wholes = Counter(p.whole for value in demand.values if (p := self._view.piece(value)))
        for step in steps:
            if isinstance(step, Step):
                alike[self._signature(step)].append(step)
        for signature, part in alike.items():
            # Pieces of one tensor are where lanes start. One piece of each lane is a step.
            pieces = (self._view.piece(step.value) for step in part)
            yield (
                signature,
                [
                    s
                    for s, p in zip(part, pieces, strict=True)
                    if not p or wholes[p.whole] < len(part)
                ],
            )

    def _by_table(self, steps: list[Step]) -> Iterator[list[Step]]:
        """Keep a table that others read out of a joined one, where it would be stored again."""
        nodes = {node for step in steps for node in step.nodes}
        tables = {step.table for step in steps if step.table is not None}
        foreign = {t for t in tables if t.is_graph_output() or not nodes.issuperset(readers(t))}
        parts: defaultdict[Hashable, list[Step]] = defaultdict(list)
        for step in steps:
            if step.table not in foreign:
                parts[None].append(step)
            elif isinstance(plain := read_step(step.value, self._view), Step):
                parts[step.table, self._signature(plain)].append(plain)
        for part in parts.values():
            for alike in by_range(part, self._view, self._lifts):
                yield from _in_reach(alike)


def _differ_in_length(values: Sequence[ir.Value], view: View) -> bool:
    shapes = (view.dims.shape(value) or () for value in values)
    lengths = {
        frozenset(u for dim in shape if not isinstance(dim, int) for u in dim.unknowns)
        for shape in shapes
    }
    return len(lengths) > len(values) / 2 + 1


def _is_ragged(step: Step | str) -> bool:
    return isinstance(step, Step) and step.is_ragged


def _in_reach(steps: list[Step]) -> list[list[Step]]:
    """Share the steps out, so that no joined table has more elements than a Gather can index."""
    sizes = {step.table: stored_table(step.table).size for step in steps if step.table}
    numbers = dict(zip(sizes, joined.shares(list(sizes.values())), strict=True))
    shares: defaultdict[int, list[Step]] = defaultdict(list)
    for step in steps:
        shares[numbers[step.table] if step.table else 0].append(step)
    return list(shares.values())


def _first_sink(reader: Group | Sink) -> Group | Sink:
    while isinstance(reader, Group) and reader.readers:
        reader = reader.readers[0]
    return reader


def _depths(view: View, within_sinks: set[ir.Node]) -> dict[ir.Node, int]:
    """Count the steps on each node's longest way to an output."""
    depths = dict.fromkeys(view.nodes, 0)
    for node, earlier in reversed(view.nodes.items()):
        depth = depths[node] + (node not in within_sinks and view.seen_through(node) is None)
        for producer in earlier:
            depths[producer] = max(depths[producer], depth)
    return depths
