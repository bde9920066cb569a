"""One walk over a graph, which finds the axes along which each value is only a repeat."""

import graphlib
from collections import defaultdict
from collections.abc import Iterator

import onnx_ir as ir

from splitv_onnx.graph import checks, facts, guards, symbols
from splitv_onnx.graph.elements import Length, as_dim
from splitv_onnx.graph.folding import Folder
from splitv_onnx.graph.integers import dims_in
from splitv_onnx.graph.internals import readers
from splitv_onnx.graph.symbols import Product
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import all_reads, is_op, producer_of
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import may_refuse
from splitv_onnx.passes.rules.ranking.classes import Classes
from splitv_onnx.passes.rules.ranking.repeats import copies
from splitv_onnx.passes.rules.ranking.repeats.axes import RECURRENT, axes_of
from splitv_onnx.passes.rules.ranking.repeats.copies import Copies, Move, Repeats
from splitv_onnx.spec import Dim
from splitv_onnx.targets.emitting import Target

SEEDS = ("ConstantOfShape", "Expand", "Tile")
OLDEST_OPSET = 9
_IDS = (ir.DataType.INT32, ir.DataType.INT64)
_MOST_SHAPE_NODES = 200


class Tracker:
    def __init__(self, graph: ir.Graph, context: Context) -> None:
        self.context = context
        self.nodes = _needed_nodes(graph)
        self.repeats: dict[ir.Value, Repeats] = {}
        self.moves: dict[ir.Node, Move] = {}
        """In the order of the graph."""
        self.lengths: dict[Product, Length] = {}
        """Where each dynamic count can be measured."""
        self.zeroed = defaultdict[ir.Value, set[Product]](set)
        """Ids that must be 0 if one of these counts is: nothing looks at a bad id in no rows."""
        self._equal = _lengths_joined(self.nodes)
        for value in graph.inputs:
            for axis, dim in enumerate(facts.shape_of(value) or ()):
                if isinstance(dim, symbols.Symbol):
                    self.lengths.setdefault(dim.product, Length(value, axis))
        for node in self.nodes:
            if (move := self._move(node)) and self._note(move) and is_op(node, "Gather"):
                self._note_ids(move)

    def of(self, value: ir.Value | None) -> Repeats:
        return self.repeats.get(value, {}) if value else {}

    def class_of(self, dim: Dim) -> object:
        """Give what is one for lengths that are proven equal, or that some node holds to be."""
        return object() if (known := symbols.identity(dim)) is None else self._equal.of(known)

    def is_current(self, repeats: Repeats) -> bool:
        """Tell whether the counts can still be measured, after an edit."""
        places = (self.lengths[c.times] for c in repeats.values() if isinstance(c.times, Product))
        return all(map(self.context.is_live, filter(None, (p.tensor.producer() for p in places))))

    def _note(self, move: Move) -> bool:
        pairs = list(zip(move.node.outputs, move.results, strict=False))
        inputs = zip(move.node.inputs, move.kept, strict=True)
        is_useful = any(move.kept) or any(move.results)
        if not is_useful or not all(copies.can_write(*pair) for pair in pairs if pair[0].name):
            return False
        if not all(copies.can_write(value, kept) for value, kept in inputs if value):
            return False
        self.moves[move.node] = move
        self.repeats.update(pair for pair in pairs if pair[1] and pair[0].name)
        return True

    def _move(self, node: ir.Node) -> Move | None:
        given = list(map(self.of, node.inputs))
        if not (any(given) or is_op(node, *SEEDS)):
            return None
        if any(attribute.is_ref() for attribute in node.attributes.values()):
            return None
        if is_op(node, *SEEDS):
            return self._seed(node, given[0])
        if is_op(node, "Shape"):
            return Move(node, given, [{}])
        if is_op(node, "Flatten", "Reshape") and not guards.is_guard(node):
            return copies.through_reshape(node, given[0]) if self._is_plain(node) else None
        if is_op(node, *RECURRENT) and self.context.target is Target.PORTABLE:
            return None  # It takes a guard.
        if (axes := axes_of(node, self.context)) is None:
            return None
        move = copies.by_labels(node, axes, given, self.class_of)
        if is_op(node, "Concat") and not any(move.results):
            return _with_runs(node, given, axes.outputs[0].index(None))
        return move

    def _seed(self, node: ir.Node, given: Repeats) -> Move | None:
        shape, folded = facts.shape_of(node.outputs[0]), Folder().fold(node.inputs[-1])
        is_fill = is_op(node, "ConstantOfShape")
        source = () if is_fill else facts.shape_of(node.inputs[0] or ir.Value())
        if not shape or source is None or folded is None or not self._is_plain(node):
            return None
        added = len(shape) - len(source)
        found = {axis + added: each for axis, each in given.items()}
        for axis, element in enumerate(folded.elements.flat, len(shape) - folded.elements.size):
            own, count = ((1,) * added + source)[axis], symbols.identity(as_dim(element))
            if count == 1 or (own != 1 and not is_op(node, "Tile")):
                continue
            if (
                isinstance(count, Product)
                and isinstance(element, Length)
                and not self.of(element.tensor)
            ):
                self.lengths.setdefault(count, element)
            is_known = count in self.lengths or (isinstance(count, int) and count > 0)
            if count is None or not is_known or axis in found or not isinstance(own, int):
                return None
            found[axis] = Copies(count, None if own == 1 else own)
        if is_fill and all(isinstance(dim, int) for dim in shape):
            return None  # A constant, to any runtime.
        kept: list[Repeats] = [{}] if is_fill else [given, {}]
        return Move(node, kept, [found]) if 0 not in source else None

    def _is_plain(self, node: ir.Node) -> bool:
        """Tell whether the node and those that work out its shape can go, and take no check along."""
        if may_refuse(node, self.context) and not (
            is_op(node, "Tile") and checks.is_shape(node.inputs[1] or ir.Value())
        ):
            return False
        waiting, seen = [] if is_op(node, "Flatten") else [node.inputs[-1]], set[ir.Node]()
        while waiting and len(seen) < _MOST_SHAPE_NODES:
            source = producer_of(waiting.pop())
            if source is None or source in seen:
                continue
            seen.add(source)
            if is_op(source, "Shape", "Size"):
                if not _has_other_use(source.inputs[0]):
                    return False
            elif may_refuse(source, self.context):
                return False
            else:
                waiting += source.inputs
        return not waiting

    def _note_ids(self, move: Move) -> None:
        """Go back as far as a 0 stays one, since fields often start as columns of one tensor."""
        for count in {each.times for each in move.kept[1].values()}:
            ids = move.node.inputs[1]
            if isinstance(count, Product) and ids:
                while earlier := self._moved_from(ids, count):
                    ids = earlier
                self.zeroed[ids].add(count)

    def _moved_from(self, ids: ir.Value, count: Product) -> ir.Value | None:
        node = ids.producer()
        if node is None or node not in self.moves or is_op(node, "Concat", "ConstantOfShape"):
            return None
        if not (
            has_trait(node, Trait.MOVES_DATA) or is_op(node, "Cast") or self.context.split(node)
        ):
            return None
        source, kept = node.inputs[0], self.moves[node].kept[0].values()
        is_alike = source and facts.dtype_of(source) in _IDS
        return source if is_alike and any(each.times == count for each in kept) else None


def _with_runs(concat: ir.Node, given: list[Repeats], axis: int) -> Move:
    """Where only some inputs repeat, neighbours among them are joined first, and repeated once."""
    kept = [{at: c for at, c in each.items() if at != axis and not c.block} for each in given]
    for run in copies.runs_in(concat, kept):
        if not run[1:]:
            kept[run[0]] = {}
    return Move(concat, kept, [{}])


def _has_other_use(value: ir.Value | None) -> bool:
    if value is None or value.producer() is None or value.is_graph_output():
        return True
    return not all(is_op(reader, "Shape", "Size") for reader in readers(value))


def _sources(node: ir.Node) -> Iterator[ir.Node]:
    producers = (value.producer() for value in all_reads(node))
    return (each for each in producers if each is not None and each.graph is node.graph)


def _needed_nodes(graph: ir.Graph) -> list[ir.Node]:
    """Give the nodes that the outputs depend on, each after its sources."""
    sources: dict[ir.Node, list[ir.Node]] = {}
    waiting = [node for node in map(producer_of, graph.outputs) if node and node.graph is graph]
    while waiting:
        if (node := waiting.pop()) not in sources:
            sources[node] = list(_sources(node))
            waiting += sources[node]
    return list(graphlib.TopologicalSorter(sources).static_order())


def _lengths_joined(nodes: list[ir.Node]) -> Classes:
    """Join the lengths that guards and Concats demand to be equal. Only those Concats count that no repeat reaches.

    The others may be taken apart, and must not be the reason why their own checks can go.
    """
    reached, running, equal = set[ir.Node](), set[ir.Node](), Classes()
    for node in nodes:
        if is_op(node, *SEEDS) or not reached.isdisjoint(_sources(node)):
            reached.add(node)
    for node in reversed(nodes):
        is_run = node in running or any(value.is_graph_output() for value in node.outputs)
        if is_run and not is_op(node, "Shape", "Size"):
            running.update(_sources(node))
        if is_run and is_op(node, "Concat") and node not in reached:
            for condition in checks.conditions_of(node) or ():
                sides = (side for side in condition if isinstance(side, Length))
                known = (symbols.identity(facts.dim_of(side.tensor, side.axis)) for side in sides)
                equal.join(each for each in known if each is not None)
        if is_run:
            equal.join(_held_equal(node))
    return equal


def _held_equal(node: ir.Node) -> list[int | Product]:
    """Give the two lengths that a guard compares, if it compares nothing else."""
    miss: ir.Node | None = node
    for position in (1, 0, 0) if guards.is_guard(node) else ():  # Past the Mul and the Abs.
        miss = miss and producer_of(miss.inputs[position])
    if miss is None or not is_op(miss, "Sub") or miss is node:
        return []
    sides = [symbols.identity(dim) for side in miss.inputs for dim in dims_in(side) or [None]]
    return [side for side in sides if side is not None] if len(sides) == 2 else []
