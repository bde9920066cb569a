"""The Loop that PyTorch writes for each EmbeddingBag becomes loop-free.

Bags of a fixed length become a Gather and a reduction, for `batch` to join. Bags with offsets are
pooled for all their tables at once: see `padded`, and for the target `custom`, `fused`.
"""

import contextlib
import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.walking import is_op, subgraphs
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import Decline, Plan, Rule
from splitv_onnx.passes.rules.bags import fused, padded, reading, sums, writing
from splitv_onnx.passes.rules.bags.record import Bag, Fixed, Offsets
from splitv_onnx.splits.pending import add_split
from splitv_onnx.targets.emitting import Target
from splitv_onnx.text import counted

_OLDEST_OPSET = 11
_FEWEST_BAGS = 3
_MOST_BAGS_PADDED_ALIKE = 200


@dataclasses.dataclass(frozen=True)
class _Unloop(Plan):
    bags: Sequence[Bag]
    is_fused: bool = False
    are_few: bool = False

    def apply(self, editor: Editor) -> None:
        old = [node for bag in self.bags if (node := bag.result.producer())]
        b = editor.builder(old[0])
        pieces = [pooled := self._pooled(b)]
        if len(self.bags) > 1:
            pieces = [b.value("bag") for _ in self.bags]
            add_split(b, pooled, 1, tuple(bag.width for bag in self.bags), pieces)
        editor.insert(b, old[0])
        editor.prune([node for bag in self.bags for node in _identities_beside(bag.loop)])
        editor.forward(dict(zip((bag.result for bag in self.bags), pieces, strict=True)), old[0])
        editor.prune(old)

    def _pooled(self, b: Builder) -> ir.Value:
        bounds = self.bags[0].bounds
        if isinstance(bounds, Fixed):
            return writing.fixed(b, self.bags[0], bounds)
        starts = [bag.bounds.starts for bag in self.bags if isinstance(bag.bounds, Offsets)]
        if self.is_fused:
            return fused.write(b, self.bags, starts, bounds.has_end)
        return padded.write(b, self.bags, starts, bounds.has_end, self.are_few)

    def caveat(self) -> str | None:
        bounds = self.bags[0].bounds
        if isinstance(bounds, Fixed):
            note = "bags: the ids decide the number of bags, not another input of that dimension"
            return note if bounds.trusts_names else None
        if self.is_fused:
            return "bags: offsets that fall, or lie outside the ids, are now an error as in PyTorch"
        return "bags: an id outside its table is an error even where no bag holds it"

    def description(self) -> str | None:
        if isinstance(self.bags[0].bounds, Fixed):
            return None
        form = "one SplitGather" if self.is_fused else "loop-free ops"
        return f"{counted(len(self.bags), 'Loop')} over bags with offsets became {form}"


def _identities_beside(loop: ir.Node) -> Iterator[ir.Node]:
    """One exporter leaves unread Identities of the body's inputs, which would keep them alive."""
    inner = (node for _, body in subgraphs(loop) for node in body.all_nodes())
    for value in {value: None for node in inner for value in node.inputs if value}:
        if value.producer() and facts.stored_tensor(value) is None:
            yield from (reader for reader in value.consumers() if is_op(reader, "Identity"))


def _find(node: ir.Node, context: Context) -> Plan | None:
    bag = reading.read(node)
    if bag is None:
        return None
    if context.opset(node) < _OLDEST_OPSET:
        raise Decline(f"it needs opset {_OLDEST_OPSET}; convert the model with --opset first")
    if isinstance(bag.bounds, Fixed):
        return _Unloop([bag])
    bags = _companions(bag, context)
    if _may_fuse(bag, context) and not fused.copies_a_table(bags):
        return _Unloop(bags, is_fused=True)
    bags = [other for other in bags if _padded_alike(other) == _padded_alike(bag)]
    batch = (context.typical_shape(bag.bounds.starts) or [None])[0]
    count = (batch - bag.bounds.has_end) * len(bags) if isinstance(batch, int) else math.inf
    if count < _FEWEST_BAGS:
        raise Decline(f"the Loop is faster for fewer than {_FEWEST_BAGS} bags")
    return _Unloop(bags, are_few=count <= _MOST_BAGS_PADDED_ALIKE)


def _may_fuse(bag: Bag, context: Context) -> bool:
    return context.target is Target.CUSTOM and fused.suits(bag, context.opset(bag.loop))


def _padded_alike(bag: Bag) -> Hashable:
    return bag.width, bag.dtype, bag.pooling, bag.clears_empty, bag.overruns


def _companions(bag: Bag, context: Context) -> list[Bag]:
    """Give the bags that can be pooled with this one, itself included, in the graph's order."""
    graph = context.scope(bag.loop).graph
    if graph not in context.memo:
        context.memo[graph] = _groups(graph, context)
    group: list[Bag] = context.memo[graph].get(bag.loop, [bag])
    return [other for other in group if context.is_live(other.loop)]


def _groups(graph: ir.Graph, context: Context) -> dict[ir.Node, list[Bag]]:
    bags = []
    for node in graph:
        with contextlib.suppress(Decline):
            if is_op(node, "Loop") and context.is_live(node) and (bag := reading.read(node)):
                bags.append(bag)
    dependent = _downstream([bag.loop for bag in bags], context)
    bounds = {
        b: b.bounds for b in bags if isinstance(b.bounds, Offsets) and b.loop not in dependent
    }
    sharing = Counter(sums.length(offsets.starts) for offsets in bounds.values())
    by_key = defaultdict[Hashable, list[Bag]](list)
    for bag, offsets in bounds.items():
        kind = facts.dtype_of(bag.rows.table) if _may_fuse(bag, context) else _padded_alike(bag)
        batch = sums.length(offsets.starts)
        proof = batch if sharing[batch] > 1 else next(_concats_beside(bag.result), batch)
        by_key[kind, offsets.has_end, proof].append(bag)
    return {bag.loop: group for group in by_key.values() for bag in group}


def _concats_beside(result: ir.Value) -> Iterator[ir.Node]:
    """Yield the Concats that bags enter side by side, which prove that they are as many."""
    for reader in (node for node in result.consumers() if node.graph is result.graph):
        if is_op(reader, "Cast", "Identity") or _adds_later_axis(reader):
            yield from _concats_beside(reader.outputs[0])
        elif is_op(reader, "Concat") and reader.attributes.get_int("axis") in (1, 2, -1):
            yield reader


def _adds_later_axis(node: ir.Node) -> bool:
    return is_op(node, "Unsqueeze") and sums.axes_of(node) in ([1], [2], [-1], [-2])


def _downstream(nodes: Sequence[ir.Node], context: Context) -> set[ir.Node]:
    """Give the nodes that wait for any of these. One bag cannot be pooled with its own source."""
    reached: set[ir.Node] = set()
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        following = [reader for value in node.outputs for reader in value.consumers()]
        if node in reached and (owner := context.scope(node).owner):
            following.append(owner)
        fresh = set(following) - reached
        reached |= fresh
        waiting += fresh
    return reached


RULE = Rule("bags", ("Loop",), _find, regroups=True)
