"""Two forms of a region behind an If: a program for few rows, and the old nodes for many.

The search then meets the second branch as a graph of its own, and plans it for large batches.
"""

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import stand_for
from splitv_onnx.passes.batching.program import nodes
from splitv_onnx.passes.batching.program.terms import Term

_FEW, _MANY = "few_rows", "many_rows"
_LARGEST_COPY = 2**12


def is_for_few_rows(graph: ir.Graph) -> bool:
    return f"/{_FEW}" in (graph.name or "")


def is_for_many_rows(graph: ir.Graph) -> bool:
    return f"/{_MANY}" in (graph.name or "")


def write(
    b: Builder,
    results: Mapping[ir.Value, Term],
    old: Sequence[ir.Node],
    measured: ir.Value,
    bound: int,
) -> None:
    """Let an If take over the results. The terms serve while `measured` is smaller than the bound."""
    few, many = b.nested(), b.nested()
    made = {few.value("result"): term for term in results.values()}
    nodes.write(few, made)
    copies = _constants_in(many, old)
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
    first = _branch(few, _FEW, list(made), list(results))
    second = _branch(many, _MANY, [copies[result] for result in results], list(results))
    b.node("If", [is_few], list(results), then_branch=first, else_branch=second)


def _constants_in(b: Builder, old: Sequence[ir.Node]) -> dict[ir.Value | None, ir.Value]:
    """Give the branch its own constants, but for large ones that others read.

    With those of the outer graph, onnxruntime's branch ran up to an eighth slower.
    """
    inside, copies = set(old), dict[ir.Value | None, ir.Value]()
    for value in {value: None for node in old for value in node.inputs if value}:
        tensor = facts.stored_tensor(value)
        is_own = inside.issuperset(value.consumers()) and not value.is_graph_output()
        if tensor is not None and (is_own or tensor.nbytes <= _LARGEST_COPY):
            copies[value] = b.stored(tensor)
    return copies


def _branch(b: Builder, label: str, outputs: list[ir.Value], results: list[ir.Value]) -> ir.Graph:
    for output, result in zip(outputs, results, strict=True):
        dtype = facts.dtype_of(result)
        assert dtype is not None
        output.dtype, output.shape = dtype, ir.Shape([None] * (facts.rank_of(result) or 0))
    return ir.Graph([], outputs, nodes=b.nodes, name=b.name(label))
