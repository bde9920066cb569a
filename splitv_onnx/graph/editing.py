"""Changing a model in time proportional to the change."""

import graphlib
import itertools
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import TracebackType

import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.files.lossless import is_held
from splitv_onnx.graph.builder import Builder, Names
from splitv_onnx.graph.internals import replace_inputs, set_inputs
from splitv_onnx.graph.walking import (
    Scope,
    is_unused,
    node_label,
    scopes,
    standard_opset,
    subgraphs,
)

_ORIGIN = "splitv.origin"
"""On a node that we made: the name and the op type of the user's node that it stands for."""


class Editor:
    """Places new nodes, and removes those that an edit leaves unused. A context manager.

    Nodes that were unused before an edit are the user's own, and stay. New nodes may be placed
    anywhere in their graph, since it is sorted at the end if need be.
    """

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self._scopes = {scope.graph: scope for scope in scopes(model)}
        self._names = Names(name for graph in self._scopes for name in _names_in(graph))
        self._dead: set[ir.Node] = set()
        self._made: dict[ir.Node, None] = {}
        self._touched: dict[ir.Node, None] = {}
        self._is_changed = False
        self._last_read: dict[ir.Node, int] = {}
        self._positions: dict[ir.Graph, defaultdict[str | None, list[int]]] = {}

    def __enter__(self) -> "Editor":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if kind is not None or not (self._is_changed or self._touched or self._dead):
            return
        # Each call of Graph.remove costs as much as the graph has outputs, so it is called once.
        for graph in self._scopes:
            graph.remove([node for node in graph if node in self._dead])
        for scope in self._scopes.values():
            if scope.owner is None and not _is_in_order(scope.graph, set()):
                scope.graph.sort()
        for root in {scope.root: None for scope in self._scopes.values() if scope.owner}:
            self._unshadow(root, ChainMap())

    def _unshadow(self, graph: ir.Graph, outer: ChainMap[str | None, ir.Value]) -> None:
        """Rename a body's value where its name would hide an outer one that is now read there."""
        visible = outer.new_child(
            {v.name: v for v in (*graph.inputs, *graph.initializers.values())}
        )
        for node in graph:
            for value in filter(None, node.inputs):
                for names in visible.maps:
                    if names.get(value.name, value) is not value:
                        hiding = names.pop(value.name)
                        hiding.name = self._names.fresh(str(hiding.name))
                    elif value.name in names:
                        break
            for _, body in subgraphs(node):
                self._unshadow(body, visible)
            for value in node.outputs:
                if value.name and value.name in outer:
                    value.name = self._names.fresh(value.name)
                visible[value.name] = value

    def nodes(self) -> Iterator[ir.Node]:
        """Yield the live nodes. Those placed after the current one are visited too."""
        for graph in list(self._scopes):
            yield from (node for node in graph if node not in self._dead)

    def in_order(self, graph: ir.Graph) -> list[ir.Node]:
        """Give the live nodes of a graph that holds no others, each after its inputs."""
        nodes = {node: None for node in graph if node not in self._dead}
        earlier = {n: [p for p in n.predecessors() if p in nodes] for n in nodes}
        return list(graphlib.TopologicalSorter(earlier).static_order())

    def is_live(self, node: ir.Node) -> bool:
        return node not in self._dead

    def scope(self, node: ir.Node) -> Scope:
        assert node.graph is not None
        return self._scopes[node.graph]

    def opset(self, node: ir.Node) -> int:
        opset = standard_opset(self.scope(node).opsets) or standard_opset(self.model.opset_imports)
        if opset is None:
            raise ModelError("the model imports no version of the standard opset; add one")
        return opset

    def builder(self, near: ir.Node) -> Builder:
        in_function = self.scope(near).in_function
        return Builder(
            self.opset(near), self._names, user_label(near), initializers=not in_function
        )

    def take_changes(self) -> tuple[dict[ir.Node, None], dict[ir.Node, None]]:
        """Give the live nodes made since the last call, and all whose inputs or readers changed."""
        made, touched = (
            {node: None for node in nodes if node not in self._dead}
            for nodes in (self._made, self._touched)
        )
        self._made, self._touched, self._is_changed = {}, {}, True
        return made, touched

    def set_inputs(self, node: ir.Node, inputs: Sequence[ir.Value | None]) -> None:
        """Rewire a node. The caller releases the values that it read before."""
        set_inputs(node, inputs)
        self._touched[node] = None

    def insert(self, builder: Builder, before: ir.Node) -> None:
        scope = self.scope(before)
        for value in builder.initializers:
            scope.graph.register_initializer(value)
        scope.graph.insert_before(before, builder.nodes)
        for node in builder.nodes:
            node.meta[_ORIGIN] = _origin(before)
            self._made[node] = self._touched[node] = None
            if not node.domain and standard_opset(scope.opsets) is None:
                scope.root.opset_imports[""] = builder.opset
            self._adopt_subgraphs(node, scope)

    def _adopt_subgraphs(self, node: ir.Node, scope: Scope) -> None:
        for _, graph in subgraphs(node):
            self._scopes[graph] = Scope(graph, scope.root, scope.place, scope.in_function, node)
            for inner in graph:
                inner.meta.setdefault(_ORIGIN, _origin(node))
                self._made[inner] = self._touched[inner] = None
                self._adopt_subgraphs(inner, scope)

    def replace(self, old: Sequence[ir.Node], builder: Builder) -> None:
        """Put the builder's nodes where the first old node is, and prune the old ones."""
        self.insert(builder, old[0])
        self.prune(old)

    def forward(self, replacements: Mapping[ir.Value, ir.Value], before: ir.Node) -> None:
        """Make the readers of each key read its value instead. Graph outputs keep their names."""
        changes: defaultdict[ir.Node, dict[int, ir.Value]] = defaultdict(dict)
        for old, new in replacements.items():
            for node, index in old.uses():
                changes[node][index] = new
        for node, changed in changes.items():
            replace_inputs(node, changed)
            self._touched[node] = None
        builder, graph = self.builder(before), self.scope(before).graph
        heirs: dict[ir.Value, ir.Value] = {}
        taken = set()
        for old, new in replacements.items():
            if not old.is_graph_output():
                continue
            if can_succeed(old, new) and new not in taken:
                _succeed(old, new)
                heirs[old] = new
                taken.add(new)
            else:
                builder.node("Identity", [new], [old])
        if heirs:
            for index in self._output_positions(graph, heirs):
                graph.outputs[index] = heirs[graph.outputs[index]]
        self.insert(builder, before)

    def _output_positions(self, graph: ir.Graph, heirs: Mapping[ir.Value, ir.Value]) -> list[int]:
        """Find outputs by name, which their heirs take over, without searching every time."""
        if graph not in self._positions:
            self._positions[graph] = defaultdict(list)
            for index, value in enumerate(graph.outputs):
                self._positions[graph][value.name].append(index)
        return [index for old in heirs for index in self._positions[graph][old.name]]

    def prune(self, nodes: Iterable[ir.Node | None]) -> None:
        """Remove those of the nodes that nothing reads, and then whatever only they read."""
        waiting = list(nodes)
        while waiting:
            node = waiting.pop()
            if node is None or node in self._dead or is_held(node):
                continue
            if self._is_unread(node):
                waiting.extend(self._remove(node))
            else:
                self._touched[node] = None

    def _is_unread(self, node: ir.Node) -> bool:
        # Starting at the output last seen in use keeps a wide split linear as its readers go.
        outputs, start = node.outputs, self._last_read.get(node, 0)
        for index in itertools.chain(range(start, len(outputs)), range(min(start, len(outputs)))):
            if outputs[index].producer() is node and not is_unused(outputs[index]):
                self._last_read[node] = index
                return False
        return True

    def release(self, values: Iterable[ir.Value | None]) -> None:
        """Prune the sources of values that have just lost a reader."""
        self.prune(self._drop_initializers(values))

    def _remove(self, node: ir.Node) -> list[ir.Node | None]:
        self._dead.add(node)
        sources = node.inputs
        set_inputs(node, ())
        producers = self._drop_initializers(sources)
        for _, graph in subgraphs(node):
            for inner in graph:
                if inner not in self._dead:
                    producers += self._remove(inner)
        return producers

    def _drop_initializers(self, values: Iterable[ir.Value | None]) -> list[ir.Node | None]:
        """Drop the unused initializers among the values, and give the others' producers."""
        producers: dict[ir.Node | None, None] = {}
        for value in values:
            if value is None or not is_unused(value):
                continue
            if value.is_initializer() and not value.is_graph_input():
                assert value.graph is not None and value.name is not None
                del value.graph.initializers[value.name]
            producers[value.producer()] = None
        return list(producers)


def can_succeed(old: ir.Value, new: ir.Value) -> bool:
    """Tell whether one value can stand for another with no Identity to keep an output's name."""
    is_free = new.producer() is not None and new.graph is old.graph and not new.is_graph_output()
    return is_free or not old.is_graph_output()


def _is_in_order(graph: ir.Graph, seen: set[ir.Node | None]) -> bool:
    seen.add(None)
    for node in graph:
        if not all(value is None or value.producer() in seen for value in node.inputs):
            return False
        if not all(_is_in_order(body, seen) for _, body in subgraphs(node)):
            return False
        seen.add(node)
    return True


def inherit(new: ir.Node, old: ir.Node) -> None:
    """Carry a node's name and annotations over to its replacement."""
    new.name, new.doc_string = old.name, old.doc_string
    new.metadata_props.update(old.metadata_props)


def is_made(node: ir.Node) -> bool:
    return _ORIGIN in node.meta


def user_label(node: ir.Node) -> str:
    """Name the user's node that this one is or stands for. New nodes are named after it too."""
    return _origin(node)[0]


def user_op(node: ir.Node) -> str:
    return _origin(node)[1]


def stand_for(copy: ir.Node, node: ir.Node) -> None:
    """Have reports speak of a copy in a new subgraph as they would of the node."""
    copy.meta[_ORIGIN] = _origin(node)


def _origin(node: ir.Node) -> tuple[str, str]:
    return node.meta.get(_ORIGIN) or (node_label(node), node.op_type)


def _succeed(old: ir.Value, new: ir.Value) -> None:
    new.name, new.type, new.shape, new.doc_string = old.name, old.type, old.shape, old.doc_string
    new.metadata_props.update(old.metadata_props)


def _names_in(graph: ir.Graph) -> Iterator[str | None]:
    yield from (value.name for value in graph.inputs)
    yield from graph.initializers
    for node in graph:
        yield node.name
        yield from (value.name for value in node.outputs)
