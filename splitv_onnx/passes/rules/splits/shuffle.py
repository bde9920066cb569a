"""A channel shuffle between a Concat and a split is folded into the order of the weights.

a, b = split(shuffle(Concat(p, q))); Conv(b, W)  =>  Conv(Concat(p[h:], q[h:]), reordered W)

A whole run of such units is traced at once, since the half that one unit passes through is cut
by the next. Each channel then goes straight from the layer that makes it to the one that reads it.
"""

import dataclasses
import itertools
import math
from collections import defaultdict

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import checks, facts, guards, symbols
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.guards import Condition
from splitv_onnx.graph.integers import evaluate
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.patterns import channel_order
from splitv_onnx.passes.patterns.cutting import concat_axis, cut, join, value_shaped_as
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import (
    keep_checks,
    worth_guarding,
)
from splitv_onnx.passes.rewrite.rule import Decline, Plan, Rule

_CHANNELS = 1
_MOST_SEGMENTS = 16
_MOST_SHAPE_NODES = 64

_Origin = tuple[int, int]
"""A channel, as the number of the tensor that it comes from and its index there."""


@dataclasses.dataclass
class _Region:
    """Connected Concats, shuffles and splits, and where each of their channels comes from."""

    sources: dict[ir.Value, int] = dataclasses.field(default_factory=dict)
    origins: dict[ir.Value, list[_Origin]] = dataclasses.field(default_factory=dict)
    nodes: set[ir.Node] = dataclasses.field(default_factory=set)
    copied: int = 0

    def channels(self, value: ir.Value) -> list[_Origin]:
        if value in self.origins:
            return self.origins[value]
        source = self.sources.setdefault(value, len(self.sources))
        return [(source, index) for index in range(_width(value))]

    def add(self, nodes: list[ir.Node], origins: dict[ir.Value, list[_Origin]]) -> None:
        self.nodes.update(nodes)
        self.origins |= origins
        self.copied += sum(map(len, origins.values()))


@dataclasses.dataclass
class _Exit:
    """A tensor of the region that other nodes read."""

    value: ir.Value
    place: ir.Node
    readers: list[ir.Node]
    order: list[int]
    """Its channels, sorted by origin."""
    runs: list[tuple[int, int, int]]
    """The source, start and end of each stretch in that order."""
    moves: list[channel_order.Move] | None
    """None if the readers cannot take that order."""


def _find(node: ir.Node, context: Context) -> Plan | None:
    if node in context.memo or not _is_channel_concat(node):
        return None
    if not any(_shuffle(reader) for reader in node.outputs[0].consumers()):
        return None
    region = _trace(node, context)
    context.memo.update(dict.fromkeys(region.nodes, node))
    exits = [_exit(value, region) for value in region.origins]
    exits = [exit_ for exit_ in exits if exit_.readers or exit_.value.is_graph_output()]
    edges: defaultdict[int, set[int]] = defaultdict(set)
    for source, start, end in (run for exit_ in exits for run in exit_.runs):
        edges[source] |= {start, end}
    for value, source in region.sources.items():
        edges[source] |= {0, _width(value)}
    if not any(exit_.moves for exit_ in exits):
        raise Decline("no layer after the shuffle can take the channels in another order")
    copied = sum(max(each) for each in edges.values() if len(each) > 2)
    copied += sum(len(e.order) * ((len(e.runs) > 1) + (e.moves is None)) for e in exits)
    if copied >= region.copied or max(map(len, edges.values())) > _MOST_SEGMENTS:
        raise Decline("the channels are too scattered for any copy to be saved")
    sources = list(region.sources)
    read = [sources[source] for exit_ in exits for source, _, _ in exit_.runs]
    keep_checks(context, region.nodes, read, set(filter(_is_channel_concat, region.nodes)))
    # The Concats held all the sources to one batch and one size of image.
    conditions = worth_guarding(
        context, node, checks.equal_beside(sources, _CHANNELS), node.outputs[0]
    )
    return _Unshuffle(
        region, exits, {source: sorted(each) for source, each in edges.items()}, conditions
    )


def _width(value: ir.Value | None) -> int:
    width = value and facts.dim_of(value, _CHANNELS)
    return width if isinstance(width, int) else 0


def _is_channel_concat(node: ir.Node) -> bool:
    return (
        is_op(node, "Concat") and concat_axis(node) == _CHANNELS and all(map(_width, node.inputs))
    )


def _shuffle(first: ir.Node) -> list[ir.Node]:
    """Match Reshape to [N, groups, C / groups, ...], swap of those two axes, and Reshape back."""
    swap = sole_reader(first.outputs[0]) if is_op(first, "Reshape") else None
    last = sole_reader(swap.outputs[0]) if swap and is_op(swap, "Transpose") else None
    if swap is None or last is None or not is_op(last, "Reshape") or first.inputs[0] is None:
        return []
    values = (first.inputs[0], first.outputs[0], last.outputs[0])
    before, grouped, after = (facts.shape_of(value) or () for value in values)
    perm = swap.attributes.get("perm")
    if len(grouped) < 3 or perm is None or perm.value != (0, 2, 1, *range(3, len(grouped))):
        return []
    # With all other dimensions accounted for, the batch dimension is equal too.
    is_same = _are_same(after[1:], before[1:])
    is_grouping = _product(grouped[1:3]) == _width(values[0]) > 0
    keeps_pixels = (
        _are_same(grouped[3:], before[2:]) or _product(grouped[3:]) == _product(before[2:]) > 0
    )
    return [first, swap, last] if is_same and is_grouping and keeps_pixels else []


def _are_same(one: spec.Shape, other: spec.Shape) -> bool:
    return len(one) == len(other) and all(map(symbols.same, one, other))


def _product(dims: tuple[object, ...]) -> int:
    return math.prod(dim if isinstance(dim, int) else 0 for dim in dims)


def _trace(first: ir.Node, context: Context) -> _Region:
    region = _Region()
    waiting = [first]
    while waiting:
        node = waiting.pop()
        if node in region.nodes or node.graph is not first.graph:
            continue
        inputs = [value for value in node.inputs if value is not None]
        split = context.split(node)
        if _is_channel_concat(node):
            made = {node.outputs[0]: [c for value in inputs for c in region.channels(value)]}
            region.add([node], made)
        elif inputs[0] not in region.origins:
            continue
        elif nodes := _shuffle(node):
            channels, groups = region.origins[inputs[0]], _width(node.outputs[0])
            step = len(channels) // groups
            made = {nodes[-1].outputs[0]: [c for at in range(step) for c in channels[at::step]]}
            region.add(nodes, made)
        elif split and split.axis == _CHANNELS and split.sizes and min(split.sizes) > 0:
            rest = iter(region.origins[split.data])
            made = {
                p: list(itertools.islice(rest, n))
                for p, n in zip(split.outputs, split.sizes, strict=True)
            }
            region.add([node], made)
        else:
            continue
        # A tensor that was taken as a source before its producer was met must stay one.
        if not region.sources.keys().isdisjoint(made):
            raise Decline("the shuffles form a pattern other than a chain of units")
        waiting += [reader for value in made for reader in value.consumers()]
    return region


def _serves_only(reader: ir.Node, region: _Region) -> bool:
    """Tell whether a node is of the region, or starts shape arithmetic that ends there."""
    if not is_op(reader, "Shape"):
        return reader in region.nodes
    waiting, seen = [reader], {reader}
    while waiting and len(seen) <= _MOST_SHAPE_NODES:
        for value in waiting.pop().outputs:
            fresh = set(value.consumers()) - seen - region.nodes
            if value.is_graph_output() or evaluate(value) is None:
                return False
            seen |= fresh
            waiting += fresh
    return not waiting


def _exit(value: ir.Value, region: _Region) -> _Exit:
    origins = region.origins[value]
    readers = [reader for reader in value.consumers() if not _serves_only(reader, region)]
    order = sorted(range(len(origins)), key=origins.__getitem__)
    runs: list[tuple[int, int, int]] = []
    for source, index in sorted(origins):
        if runs and runs[-1][::2] == (source, index):
            runs[-1] = (source, runs[-1][1], index + 1)
        else:
            runs.append((source, index, index + 1))
    try:
        moves = [] if order == sorted(order) else channel_order.plan(value, readers)
    except Decline:
        moves = None
    place = value.producer()
    assert place is not None
    return _Exit(value, place, readers, order, runs, moves)


@dataclasses.dataclass(frozen=True)
class _Unshuffle(Plan):
    region: _Region
    exits: list[_Exit]
    edges: dict[int, list[int]]
    conditions: list[Condition]

    def apply(self, editor: Editor) -> None:
        sources = list(self.region.sources)
        segments: dict[int, list[ir.Value]] = {}
        for exit_ in self.exits:
            b, place = editor.builder(exit_.place), exit_.place
            parts = []
            for source, start, end in exit_.runs:
                cuts, whole = self.edges[source], sources[source]
                if source not in segments:
                    sizes = [right - left for left, right in itertools.pairwise(cuts)]
                    segments[source] = cut(b, whole, _CHANNELS, sizes) if sizes[1:] else [whole]
                parts += segments[source][cuts.index(start) : cuts.index(end)]
            result = join(b, parts, _CHANNELS)
            if exit_.moves is None:
                back = sorted(range(len(exit_.order)), key=exit_.order.__getitem__)
                restored = value_shaped_as(b, exit_.value, {}, "shuffled")
                b.node("Gather", [result, b.integers(back)], [restored], axis=_CHANNELS)
                result = restored
            if exit_ is self.exits[-1]:
                result = guards.require(b, result, self.conditions)
            editor.insert(b, place)
            channel_order.reorder(exit_.moves or [], exit_.order, editor)
            editor.forward({exit_.value: result}, place)
        editor.prune(self.region.nodes)


RULE = Rule("shuffle", ("Concat",), _find, regroups=True, can_lose=True)
