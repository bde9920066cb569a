"""What the graph's own nodes cost, in the same coin as a program's terms."""

import dataclasses
from collections.abc import Iterable

import onnx_ir as ir

from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.batching.cost import rates
from splitv_onnx.passes.batching.cost.model import Bill, Cost, total
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops import ENTRIES
from splitv_onnx.passes.batching.ops.pieces import Piece
from splitv_onnx.passes.batching.program.terms import Term


def cost_of(nodes: Iterable[ir.Node], view: View) -> Cost:
    return total(bill_of(nodes, view))


def cost_of_call(view: View) -> float:
    return rates.CALL + rates.INPUT * len(view.graph.inputs)


def bill_of(nodes: Iterable[ir.Node], view: View) -> Bill:
    """A node that cannot be priced counts for nothing, and so never speaks for a rewrite."""
    known, bill = view.node_bills, view.costs.nothing()
    for node in nodes:
        if node not in known:
            term = as_term(node, view)
            known[node] = view.costs.bill(term) if term else view.costs.nothing()
        bill += known[node]
    return bill


def as_term(node: ir.Node, view: View) -> Term | None:
    op = ENTRIES.get((node.domain, node.op_type))
    if op is None or any(attribute.is_ref() for attribute in node.attributes.values()):
        return None
    if view.tiles_with(node):
        return Piece.as_tile(node, view)
    term = op.as_term(node, view)
    return as_output(term) if term and node.outputs[0].is_graph_output() else term


def as_output(term: Term) -> Term:
    """A Reshape or one of its kin is free, unless it gives an output of its graph."""
    is_view = term.op in ops_with(Trait.RESHAPES) - {"Identity"}
    return dataclasses.replace(term, attributes={"copies": True}) if is_view else term
