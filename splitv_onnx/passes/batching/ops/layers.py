"""Small layers of any shapes as one step: a SplitMatMul under `custom`, or else `ragged`'s ops."""

from collections.abc import Mapping

import onnx_ir as ir

from splitv_onnx.domain import bodies, split_matmul
from splitv_onnx.domain.split_matmul_body import Activation
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.internals import use_count
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Place, Step
from splitv_onnx.passes.batching.lanes.stretches import along_last_axis, is_readable, side_by_side
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops import buckets, matmul
from splitv_onnx.passes.batching.program.shapes import core
from splitv_onnx.passes.batching.program.terms import Term
from splitv_onnx.passes.patterns.linear import read_linear
from splitv_onnx.passes.rewrite.rule import Decline
from splitv_onnx.targets.emitting import Target

_ACTIVATIONS = {
    ("Relu", None): Activation.RELU,
    ("Sigmoid", None): Activation.SIGMOID,
    ("Tanh", None): Activation.TANH,
    ("LeakyRelu", None): Activation.LEAKY_RELU,
    ("Gelu", None): Activation.GELU,
    ("Gelu", "none"): Activation.GELU,
    ("Gelu", "tanh"): Activation.GELU_TANH,
}


def read_layer(value: ir.Value, view: View) -> Step | None:
    """Read a small MatMul or Gemm with its bias and its activation."""
    node = value.producer()
    if facts.dtype_of(value) != ir.DataType.FLOAT or node is None:
        return None
    activation, nodes, node = _activation(node, view)
    if node and is_readable(node, view, "Add"):
        below = [view.private_source(each) for each in node.inputs]
        nodes, node = [*nodes, node], next((n for n in below if is_op(n, "Gemm", "MatMul")), None)
    plain = node and is_readable(node, view, "Gemm", "MatMul") and matmul.read(node, view)
    stored = facts.stored_tensor(plain.operands[1]) if plain else None
    if not node or not plain or stored is None or len(stored.shape) != 2:
        return None
    depth, width = stored.shape.numpy()[:: -1 if plain.detail else 1]
    if not depth * width or not split_matmul.pays([(depth, width)] * 2):
        return None
    try:
        linear = read_linear(node)
    except Decline:
        return None
    rows = core(view.dims[plain.value][:-1])
    # The Add that the layer takes for its bias must be the one on the way down, if any.
    if linear.nodes[1:] != [each for each in nodes if each.op_type == "Add"]:
        return None
    alpha = nodes[0].attributes.get_float("alpha", 0.01) if nodes else 0.01
    form = (rows, activation, alpha)
    write = _write_kernel if has_kernels(view) else _write_standard
    return Step(value, (*nodes, node), (linear.input,), write, form, (linear, form), None, True)


def has_kernels(view: View) -> bool:
    return view.context.target is Target.CUSTOM and view.opset >= bodies.OLDEST_OPSET


def _activation(node: ir.Node, view: View) -> tuple[Activation, list[ir.Node], ir.Node | None]:
    """Give the activation that the node ends, its nodes, and the node before them."""
    if is_readable(node, view, *(op_type for op_type, _ in _ACTIVATIONS)):
        known = _ACTIVATIONS.get((node.op_type, node.attributes.get_string("approximate")))
        return (
            known or Activation.NONE,
            [node],
            view.private_source(node.inputs[0]) if known else None,
        )
    for data, gate in (node.inputs, node.inputs[::-1]) if is_readable(node, view, "Mul") else ():
        sigmoid = gate and gate.producer()
        is_gated = sigmoid and is_op(sigmoid, "Sigmoid") and sigmoid is view.private_source(gate)
        if data and sigmoid and is_gated and sigmoid.inputs[0] is data:
            is_private = use_count(data) == 2 and not data.is_graph_output()
            if is_private and data.producer() in view.nodes:
                return Activation.SILU, [node, sigmoid], data.producer()
    return Activation.NONE, [], node


def _write_kernel(p: Packer, group: Group) -> Mapping[ir.Value, Place]:
    rows, activation, alpha = group.first.detail[1]
    data, starts = side_by_side(p, group.operand(0), rows)
    linears = [step.detail[0] for step in group.steps]
    layers = [
        split_matmul.Layer(start, linear.matrix, linear.bias)
        for start, linear in zip(starts, linears, strict=True)
    ]

    def write(b: Builder, data: ir.Value) -> ir.Value:
        return split_matmul.write(b, data, layers, activation, alpha)

    sizes = tuple(linear.matrix.shape for linear in linears)
    widths = {step.value: width for step, (_, width) in zip(group.steps, sizes, strict=True)}
    shape = (*data.shape[:-1], sum(widths.values()))
    term = p.program.op("SplitMatMul", [data], shape, write=write, sizes=sizes)
    return along_last_axis(term, widths)


def _write_standard(p: Packer, group: Group) -> Mapping[ir.Value, Place]:
    data, starts = side_by_side(p, group.operand(0), group.first.detail[1][0])
    lanes = [buckets.Lane(k, step.detail[0], starts[k]) for k, step in enumerate(group.steps)]
    term, axis, lanes = buckets.apply_layers(p, data, lanes)
    term, rank = _activated(p, term, group.first), len(term.shape)
    term = p.program.transpose(term, (*range(axis), *range(axis + 1, rank), axis))
    return along_last_axis(term, {group.steps[lane.number].value: lane.width for lane in lanes})


def _activated(p: Packer, term: Term, step: Step) -> Term:
    activation, node = step.detail[1][1], step.nodes[0]
    if activation is Activation.NONE:
        return term
    if activation is Activation.SILU:
        return p.program.elementwise("Mul", [term, p.program.elementwise("Sigmoid", [term])])
    attributes = {name: attribute.value for name, attribute in node.attributes.items()}
    return p.program.elementwise(node.op_type, [term], **attributes)


def has_layers(group: Group) -> bool:
    return group.first.write in (_write_kernel, _write_standard)
