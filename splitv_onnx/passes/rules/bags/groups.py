"""Which bags of a graph are written together, and in what form."""

import contextlib
import dataclasses
import enum
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import onnx_ir as ir

from splitv_onnx.graph import facts, joined
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns import ranges
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import Decline
from splitv_onnx.passes.rules.bags import fused, reading, sums, tables
from splitv_onnx.passes.rules.bags.record import Bag, Offsets, Rows
from splitv_onnx.targets.emitting import Target


class Form(enum.Enum):
    FIXED = enum.auto()
    FUSED = enum.auto()
    JOINED = enum.auto()
    """Padded, from tables that are stored as one."""
    APART = enum.auto()
    """Padded, from one table where it lies, or from the rows that the source makes."""


class Group(NamedTuple):
    form: Form
    bags: Sequence[Bag]
    """In the graph's order."""


def group_of(bag: Bag, context: Context) -> Group:
    """Give the bags that can be written with this one, itself included."""
    graph = context.scope(bag.loop).graph
    if graph not in context.memo:
        context.memo[graph] = _groups(graph, context)
    group: Group | None = context.memo[graph].get(bag.loop)
    if group:
        return group
    if not isinstance(bag.bounds, Offsets):
        return Group(Form.FIXED, [bag])
    form, written = _form(bag, tables.held_elsewhere([bag]), context)
    return Group(form, [written])


def _groups(graph: ir.Graph, context: Context) -> dict[ir.Node, Group]:
    """Group the bags that wait for no other, and whose operands no other's rewrite can replace."""
    bags = []
    for node in graph:
        with contextlib.suppress(Decline):
            if is_op(node, "Loop") and context.is_live(node) and (bag := reading.read(node)):
                bags.append(bag)
    dependent = _downstream([bag.loop for bag in bags], context)
    bags = [bag for bag in bags if bag.loop not in dependent]
    shared: set[ir.Value] = set()
    while True:
        groups = _grouped(bags, shared, context)
        joining = (group.bags for group in groups if group.form in (Form.FUSED, Form.JOINED))
        if not (found := set[ir.Value]().union(*map(tables.held_elsewhere, joining))):
            return {bag.loop: group for group in groups for bag in group.bags}
        shared |= found


def _grouped(bags: Sequence[Bag], shared: set[ir.Value], context: Context) -> list[Group]:
    """The `shared` tables stay where they are."""
    sharing = Counter(sums.length(b.bounds.starts) for b in bags if isinstance(b.bounds, Offsets))
    by_key = defaultdict[tuple[Form, Hashable], list[Bag]](list)
    for bag in bags:
        if not isinstance(bag.bounds, Offsets):
            by_key[Form.FIXED, None].append(bag)
            continue
        form, written = _form(bag, shared, context)
        batch = sums.length(bag.bounds.starts)
        proof = batch if sharing[batch] > 1 else next(_concats_beside(bag.result), batch)
        by_key[form, (proof, _kind(written, form))].append(written)
    return [
        Group(form, part)
        for (form, _), members in by_key.items()
        for part in _parts(form, members, context)
    ]


def _parts(form: Form, bags: Sequence[Bag], context: Context) -> Iterable[Sequence[Bag]]:
    """Keep each joined table within what a Gather can index, and what one 8-bit scale can hold."""
    if form is not Form.JOINED:
        return [bags]
    sizes = {bag.rows.table: tables.stored(bag.rows.table).size + bag.width for bag in bags}
    kinds = zip(
        joined.shares(list(sizes.values())),
        ranges.classes(list(map(context.peak_of, sizes))),
        strict=True,
    )
    share_of = dict(zip(sizes, kinds, strict=True))
    shares = dict.fromkeys(share_of.values())
    return [[bag for bag in bags if share_of[bag.rows.table] == share] for share in shares]


def _form(bag: Bag, shared: set[ir.Value], context: Context) -> tuple[Form, Bag]:
    may_join, rows = bag.rows.table not in shared and tables.can_join(bag), bag.rows
    if may_join and context.target is Target.CUSTOM and fused.suits(bag, context.opset(bag.loop)):
        return Form.FUSED, bag
    if rows.whole is not None and (rows.weights is not None or not may_join):
        return Form.APART, dataclasses.replace(bag, rows=Rows(rows.whole))
    return Form.JOINED if may_join else Form.APART, bag


def _kind(bag: Bag, form: Form) -> Hashable:
    """Give what the bags of one group have in common."""
    assert isinstance(bag.bounds, Offsets)
    rows = bag.rows
    reading = (
        bag.bounds.has_end,
        bag.bounds.wraps,
        bag.needs_a_bag,
        rows.whole is None,
        facts.dtype_of(rows.table),
    )
    if form is Form.FUSED:
        return reading
    table = rows.ids and form is Form.APART and rows.table
    pooling = bag.width, bag.dtype, bag.pooling, bag.clears_empty, bag.overruns
    return reading, pooling, table, rows.weights is None


def _concats_beside(result: ir.Value) -> Iterator[ir.Node]:
    """Yield the Concats that bags enter side by side, which prove that they are as many."""
    waiting = [result]
    while waiting:
        for reader in (node for node in waiting.pop().consumers() if node.graph is result.graph):
            if is_op(reader, "Cast", "Identity") or _adds_later_axis(reader):
                waiting.append(reader.outputs[0])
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
