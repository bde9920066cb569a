"""Two forms of a region behind an If: a program for few rows, and the old nodes for many.

The search then meets the second branch as a graph of its own, and plans it for large batches.
"""

from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import stand_for
from splitv_onnx.passes.batching.program import nodes
from splitv_onnx.passes.batching.program.terms import Term

_FEW, _MANY = "few_rows", "many_rows"


def is_for_few_rows(graph: ir.Graph) -> bool:
    return f"/{_FEW}" in (graph.name or "")


def is_for_many_rows(graph: ir.Graph) -> bool:
    return f"/{_MANY}" in (graph.name or "")


def write(
    b: Builder, result: ir.Value, term: Term, old: Sequence[ir.Node], measured: ir.Value, bound: int
) -> None:
    """Let an If take over the result. `term` serves while `measured` has fewer elements than that."""
    few, many = b.nested(), b.nested()
    nodes.write(few, {(made := few.value("result")): term})
    copies: dict[ir.Value | None, ir.Value] = {}
    for node in old:
        inputs = [copies.get(value, value) for value in node.inputs]
        outputs = [many.value(node.op_type) if v.name else ir.Value(name="") for v in node.outputs]
        copy = many.node(node.op_type, inputs, outputs, domain=node.domain)
        copy.name, copy.overload = node.name, node.overload
        copy.attributes.update(node.attributes)
        stand_for(copy, node)
        copies.update(zip(node.outputs, outputs, strict=True))
        for value, output in zip(node.outputs, outputs, strict=True):
            output.meta.update(value.meta)
    facts.undeclare_doubtful([measured])
    is_few = b.op("Less", b.op("Size", measured), b.integers(bound))
    first, second = _branch(few, _FEW, made, result), _branch(many, _MANY, copies[result], result)
    b.node("If", [is_few], [result], then_branch=first, else_branch=second)


def _branch(b: Builder, label: str, output: ir.Value, like: ir.Value) -> ir.Graph:
    dtype = facts.dtype_of(like)
    assert dtype is not None
    output.dtype, output.shape = dtype, ir.Shape([None] * (facts.rank_of(like) or 0))
    return ir.Graph([], [output], nodes=b.nodes, name=b.name(label))
