"""Work on a repeated row is done once: the repeat moves as late as it can go.

Relu(Gather(table, Expand(ids, n)) @ W) * items  =>  Relu(Gather(table, ids) @ W) * items
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, node_label, producer_of
from splitv_onnx.passes.batching.program import forks
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import EVERY_OP, Finding, OverGraph, Plan, Rule
from splitv_onnx.passes.rules.ranking import costs
from splitv_onnx.passes.rules.ranking.classes import Classes
from splitv_onnx.passes.rules.ranking.repeats import copies
from splitv_onnx.passes.rules.ranking.repeats.copies import Move, Repeats
from splitv_onnx.passes.rules.ranking.repeats.cores import Cores
from splitv_onnx.passes.rules.ranking.repeats.tracking import OLDEST_OPSET, SEEDS, Tracker
from splitv_onnx.text import counted

_KEEPS_BITS = Trait.MOVES_DATA | Trait.BINARY | Trait.LOGICAL


def graph_to_search(nodes: Sequence[ir.Node], context: Context) -> ir.Graph | None:
    """Give the graph of these nodes, unless it is too old or `batch` has priced it already."""
    if not nodes or context.opset(nodes[0]) < OLDEST_OPSET:
        return None
    graph = context.scope(nodes[0]).graph
    return None if forks.is_for_few_rows(graph) else graph


def _search(changed: Sequence[ir.Node], context: Context) -> Iterator[Finding]:
    near = [n for n in changed if any(is_op(m, *SEEDS) for m in (n, *map(producer_of, n.inputs)))]
    if (graph := graph_to_search(near, context)) is None:
        return
    tracker = Tracker(graph, context)
    cores = Cores(tracker)
    for moves in _connected(tracker):
        plan = _Once(tracker, cores, moves)
        is_current = all(context.is_live(move.node) for move in moves) and all(
            tracker.is_current(repeats) for move in moves for repeats in move.results
        )
        if is_current and plan.saving() > costs.node(context) / 2:
            yield moves[0].node, plan


def _connected(tracker: Tracker) -> list[list[Move]]:
    """Group the moves that read each other's cores, and so are made together or not at all."""
    classes, groups = Classes(), defaultdict[object, list[Move]](list)
    for node, move in tracker.moves.items():
        pairs = zip(node.inputs, move.kept, strict=True)
        classes.join([node, *(producer_of(value) for value, kept in pairs if kept)])
    for node, move in tracker.moves.items():
        groups[classes.of(node)].append(move)
    return [moves for moves in groups.values() if moves[1:]]


@dataclasses.dataclass
class _Once(Plan):
    tracker: Tracker
    cores: Cores
    moves: list[Move]

    def __post_init__(self) -> None:
        made = (value for move in self.moves for value in move.node.outputs)
        self._wanted = dict.fromkeys(filter(self._is_wanted_in_full, made))
        self._is_exact = all(map(self._keeps_bits, (move.node for move in self.moves)))
        self._label = node_label(self.moves[0].node)

    def _is_wanted_in_full(self, value: ir.Value) -> bool:
        moves = self.tracker.moves
        return bool(self.tracker.of(value)) and (
            value.is_graph_output()
            or any(node not in moves or not moves[node].kept[at] for node, at in value.uses())
        )

    def _keeps_bits(self, node: ir.Node) -> bool:
        dtype = facts.dtype_of(node.outputs[0])
        if has_trait(node, _KEEPS_BITS) or is_op(node, "Cast", "Relu", "Shape", *SEEDS):
            return dtype != ir.DataType.FLOAT16 or has_trait(node, Trait.MOVES_DATA)
        return bool(self.tracker.context.split(node))

    def saving(self) -> float:
        total = -sum(self._copying(value, {}, self.tracker.of(value)) for value in self._wanted)
        for move in self.moves:
            node = move.node
            pairs = [
                (v, kept) for v, kept in zip(node.inputs, move.kept, strict=True) if v and kept
            ]
            total -= sum(self._copying(v, kept, self.tracker.of(v)) for v, kept in pairs)
            total -= costs.node(self.tracker.context) * is_op(node, "Shape")
            if is_op(node, *SEEDS):
                total += self._copying(node.outputs[0], {}, {0: copies.Copies(1)})
            elif is_op(node, "Concat") and not move.results[0]:
                runs = [run for run in copies.runs_in(node, move.kept) if run[1:]]
                total -= 2 * costs.node(self.tracker.context) * len(runs)
                total -= sum(costs.size(v, self.tracker.context) for v, _ in pairs) * costs.ELEMENT
            elif node.outputs[-1].name:
                total += costs.work(node, self.tracker.context) * (
                    1 - self._share(node.outputs[-1], move.results[-1])
                )
        return total

    def _share(self, value: ir.Value, repeats: Repeats) -> float:
        lengths = costs.lengths(value, self.tracker.context)
        return copies.share_left(repeats, lengths, facts.shape_of(value) or ())

    def _copying(self, value: ir.Value, kept: Repeats, repeats: Repeats) -> float:
        """Price writing out those of the repeats that are not kept."""
        context = self.tracker.context
        nodes = max((3 if c.block else 1 for a, c in repeats.items() if a not in kept), default=0)
        elements = costs.size(value, context) * self._share(value, kept) if nodes else 0
        return nodes * costs.node(context) + elements * costs.ELEMENT

    def apply(self, editor: Editor) -> None:
        first = self.moves[0].node
        b = editor.builder(first)
        # A seed that is still wanted as it is stays, and its core needs no node of its own.
        repeated = [v for v in self._wanted if any(self.tracker.moves[v.producer() or first].kept)]
        for move in self.moves:
            if not any(move.results):
                self.cores.write(b, move)
        cores = [self.cores.core(b, value) for value in repeated]
        for value, core in zip(repeated, cores, strict=True):
            self.cores.repeat(b, core, self.tracker.of(value), facts.shape_of(value) or ())
            b.rename_last(value)
        editor.replace([move.node for move in self.moves], b)

    def is_exact(self) -> bool:
        return self._is_exact

    def description(self) -> str | None:
        count = sum(any(m.results) and not is_op(m.node, *SEEDS) for m in self.moves)
        return (
            f"{counted(count, 'node')} after '{self._label}' now work on one copy"
            if count > 1
            else None
        )


RULE = Rule("repeats", EVERY_OP, OverGraph(_search), regroups=True)
