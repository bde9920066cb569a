"""Walks over an IR model's graphs, subgraphs and functions."""

import dataclasses
from collections.abc import Iterator, Mapping

import onnx_ir as ir

from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.internals import use_count


@dataclasses.dataclass(frozen=True)
class Scope:
    """One graph, with the opsets in force there."""

    graph: ir.Graph
    root: ir.Graph
    """The main graph or the function body that holds it."""
    place: str
    in_function: bool
    owner: ir.Node | None = None
    """The If, Loop or Scan whose body this is."""

    @property
    def opsets(self) -> Mapping[str, int]:
        return self.root.opset_imports


def standard_opset(imports: Mapping[str, int]) -> int | None:
    return imports.get("", imports.get("ai.onnx"))


def is_op(node: ir.Node | None, *op_types: str) -> bool:
    return node is not None and node.op_type in op_types and node.domain == ""


def node_label(node: ir.Node) -> str:
    """Name a node for a message, by its first output if it has no name of its own."""
    return node.name or next((value.name for value in node.outputs if value.name), node.op_type)


def subgraphs(node: ir.Node) -> Iterator[tuple[str, ir.Graph]]:
    for attribute in node.attributes.values():
        if attribute.is_ref():
            continue
        if attribute.type == ir.AttributeType.GRAPH:
            yield attribute.name, attribute.as_graph()
        elif attribute.type == ir.AttributeType.GRAPHS:
            yield from ((attribute.name, graph) for graph in attribute.as_graphs())


def user_functions(model: ir.Model) -> list[ir.Function]:
    return [function for function in model.functions.values() if function.domain != DOMAIN]


def scopes(model: ir.Model) -> Iterator[Scope]:
    """Yield every graph but our own fallback functions, each after the one that holds it."""
    yield from _nested(Scope(model.graph, model.graph, "main graph", in_function=False))
    for function in user_functions(model):
        place = f"function {function.domain}::{function.name}"
        yield from _nested(Scope(function.graph, function.graph, place, in_function=True))


def _nested(scope: Scope) -> Iterator[Scope]:
    yield scope
    for node in scope.graph:
        for name, graph in subgraphs(node):
            place = f"{scope.place} > {node.op_type} '{node_label(node)}' > {name}"
            yield from _nested(dataclasses.replace(scope, graph=graph, place=place, owner=node))


def all_nodes(model: ir.Model) -> Iterator[ir.Node]:
    for scope in scopes(model):
        yield from scope.graph


def producer_of(value: ir.Value | None) -> ir.Node | None:
    return None if value is None else value.producer()


def sole_reader(value: ir.Value) -> ir.Node | None:
    """Give the one node that reads the value, if it reads it once and in the same graph."""
    if use_count(value) != 1 or value.is_graph_output():
        return None
    ((reader, _),) = value.uses()
    return reader if reader.graph is value.graph else None


def is_unused(value: ir.Value) -> bool:
    return not use_count(value) and not value.is_graph_output()


def all_reads(node: ir.Node) -> Iterator[ir.Value]:
    """Yield what the node reads, and what its subgraphs read or hand back."""
    yield from filter(None, node.inputs)
    for _, body in subgraphs(node):
        yield from body.outputs
        for inner in body:
            yield from all_reads(inner)


def varying_values(graph: ir.Graph) -> set[ir.Value]:
    """Give the values that depend on what the inputs hold, and not only on their shapes."""
    varying = {value for value in graph.inputs if not value.is_initializer()}
    for node in graph:
        if not is_op(node, "Shape", "Size") and not varying.isdisjoint(all_reads(node)):
            varying.update(node.outputs)
    return varying
