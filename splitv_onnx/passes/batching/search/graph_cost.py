"""What the graph's own nodes cost, in the same coin as a program's terms."""

from collections.abc import Hashable, Iterable

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.batching.cost.model import Cost
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.shape import reduced_axes
from splitv_onnx.passes.batching.program.schedule import Cut
from splitv_onnx.passes.batching.program.shapes import core_axes
from splitv_onnx.passes.batching.program.terms import GIVEN, Term
from splitv_onnx.passes.patterns.linear import bias_after


def cost_of(nodes: Iterable[ir.Node], view: View) -> Cost:
    known, total = view.node_costs, view.costs.of_schedule(())
    for node in nodes:
        if node not in known:
            known[node] = view.costs.of_schedule(filter(None, [as_step(node, view)]))
        total += known[node]
    return total


def as_step(node: ir.Node, view: View) -> Term | Cut | None:
    """Give None for a node whose shapes are not proven."""
    piece, split = view.piece(node.outputs[0]), view.context.split(node)
    is_data_only = split or node.domain or has_trait(node, Trait.RESHAPES) or is_op(node, "Slice")
    values = [value for value in node.inputs[: 1 if is_data_only else None] if value]
    if not values or not all(map(view.is_plain, (*values, node.outputs[0]))):
        return None
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        return None
    inputs = tuple(_given(value, view) for value in values)
    if split:
        return Cut(inputs[0], split.axis, list(split.sizes), []) if split.sizes else None
    op, attributes, shape = node.op_type, dict[str, Hashable](), inputs[0].shape
    if node.domain == DOMAIN and shape:
        lists = [node.attributes.get_ints(name, ()) for name in ("lengths", "depths", "widths")]
        attributes = {"reads": sum(lists[0]), "sizes": tuple(zip(*lists[1:], strict=False))}
    elif node.domain or not shape:
        op = "other"
    elif is_op(node, "Concat", "Gather", "Slice"):
        axis = node.attributes.get_int("axis", 0)
        attributes["axis"] = piece.axis if piece else axis % len(shape)
    elif has_trait(node, Trait.RESHAPES):
        op = "Identity" if op == "Identity" else "Squeeze"  # One node, however it is spelled.
    elif op == "Transpose":
        attributes["perm"] = tuple(node.attributes.get_ints("perm") or range(len(shape))[::-1])
    elif has_trait(node, Trait.REDUCES) or is_op(node, "GlobalAveragePool", "GlobalMaxPool"):
        op, labels = "ReduceSum", reduced_axes(node, view)
        attributes["axes"] = tuple(core_axes(shape)[label] for label in labels) or (0,)
    elif _is_fused_into_layer(node, view):
        op, inputs = "epilogue", inputs[:1]
    result = _given(node.outputs[0], view)
    return Term(op, inputs, result.shape, result.dtype, attributes)


def _given(value: ir.Value, view: View) -> Term:
    dtype = facts.dtype_of(value)
    assert dtype is not None
    return Term(GIVEN, (), view.dims[value], dtype, {"value": value})


def _is_fused_into_layer(node: ir.Node, view: View) -> bool:
    """onnxruntime makes one node of a matrix product, its bias and a simple activation.

    At a higher rank that takes the rule `gemms`, which comes after this one.
    """
    below, is_matrix = (
        [view.private_source(v) for v in node.inputs],
        facts.rank_of(node.outputs[0]) == 2,
    )
    if is_op(node, "Add"):
        products = [each for each in below if each and is_op(each, "MatMul")]
        return any(is_matrix or bias_after(each, view.context) for each in products)
    layer = below[0] if is_op(node, "Relu", "LeakyRelu", "Sigmoid", "Tanh") else None
    return layer is not None and (
        is_op(layer, "Gemm") or (is_op(layer, "Add") and _is_fused_into_layer(layer, view))
    )
