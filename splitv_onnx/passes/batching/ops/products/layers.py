"""Small layers of any shapes as one step: a SplitMatMul under `custom`, or else `buckets`' ops."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import onnx_ir as ir

from splitv_onnx.domain import bodies, split_matmul
from splitv_onnx.domain.split_matmul_body import Activation
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.internals import use_count
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Own, Packed
from splitv_onnx.passes.batching.lanes.stretches import along_last_axis, side_by_side
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.products import buckets
from splitv_onnx.passes.batching.ops.products.matmul import MatMul
from splitv_onnx.passes.batching.ops.registry import LaneOp, Stop, entry, operands_of, settings
from splitv_onnx.passes.batching.program.shapes import Shape, core, static_size
from splitv_onnx.passes.batching.program.terms import Program, Term
from splitv_onnx.passes.patterns.linear import Linear, read_linear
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


@entry(split_matmul.NAME, domain=DOMAIN)
@dataclasses.dataclass(frozen=True, eq=False)
class Layers(LaneOp):
    """A small MatMul or Gemm, with its bias and its activation."""

    linear: Own[Linear]
    rows: Shape
    activation: Activation
    alpha: float

    is_ragged = is_heavy = True

    @property
    def stacked_weights(self) -> ir.Value | None:
        return self.nodes[-1].inputs[1]

    @classmethod
    def fuse(cls, value: ir.Value, view: View) -> Self | None:
        node = value.producer()
        if facts.dtype_of(value) != ir.DataType.FLOAT or node is None:
            return None
        activation, nodes, node = _activation(node, view)
        if node and view.is_readable(node, "Add"):
            below = [view.private_source(each) for each in node.inputs]
            nodes, node = (
                [*nodes, node],
                next((n for n in below if is_op(n, "Gemm", "MatMul")), None),
            )
        if node is None or not view.is_readable(node, "Gemm", "MatMul"):
            return None
        try:
            plain = MatMul.match(node, view)
            size = static_size(view.dims[plain.operands[1]]) if plain.has_weights else None
            if not size or not split_matmul.pays([(size, 1)] * 2):
                return None
            linear = read_linear(node)
        except (Decline, Stop):
            return None
        # The Add that the layer takes for its bias must be the one on the way down, if any.
        if linear.nodes[1:] != [each for each in nodes if each.op_type == "Add"]:
            return None
        alpha = nodes[0].attributes.get_float("alpha", 0.01) if nodes else 0.01
        rows = core(view.dims[plain.value][:-1])
        return cls((value,), (*nodes, node), (linear.input,), linear, rows, activation, alpha)

    def write(self, p: Packer, group: Group) -> Packed:
        data, starts = side_by_side(p, group.operand(0), self.rows)
        write = self._write_kernel if has_kernels(p.view) else self._write_standard
        return write(p, self.peers(group), data, starts)

    def _write_kernel(
        self, p: Packer, steps: Sequence["Layers"], data: Term, starts: list[int]
    ) -> Packed:
        layers = [
            split_matmul.Layer(start, step.linear.matrix, step.linear.bias)
            for start, step in zip(starts, steps, strict=True)
        ]
        widths = {step.value: step.linear.matrix.shape[1] for step in steps}
        return along_last_axis(on_kernel(p, data, layers, self.activation, self.alpha), widths)

    def _write_standard(
        self, p: Packer, steps: Sequence["Layers"], data: Term, starts: list[int]
    ) -> Packed:
        lanes = [buckets.Lane(k, step.linear, starts[k]) for k, step in enumerate(steps)]
        term, axis, lanes = buckets.apply_layers(p, data, lanes)
        term, rank = self._activated(p.program, term), len(term.shape)
        term = p.program.transpose(term, (*range(axis), *range(axis + 1, rank), axis))
        return along_last_axis(term, {steps[lane.number].value: lane.width for lane in lanes})

    def _activated(self, program: Program, term: Term) -> Term:
        if self.activation is Activation.NONE:
            return term
        if self.activation is Activation.SILU:
            return program.elementwise("Mul", [term, program.elementwise("Sigmoid", [term])])
        return program.elementwise(self.nodes[0].op_type, [term], **dict(settings(self.nodes[0])))

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        rows, sizes = math.prod(load.output[:-1]), load.attributes["sizes"]
        weights = sum(depth * -(-width // 8) * 8 for depth, width in sizes)
        work = {"kernel node": 1, "kernel row": rows * len(sizes), "kernel product": rows * weights}
        return work | load.written()

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        lists = (node.attributes.get_ints(name, ()) for name in ("depths", "widths"))
        return cls.term_of(
            node, view, operands_of(node)[:1], sizes=tuple(zip(*lists, strict=False))
        )


def on_kernel(
    p: Packer,
    data: Term,
    layers: Sequence[split_matmul.Layer],
    activation: Activation = Activation.NONE,
    alpha: float = 0.01,
) -> Term:
    def write(b: Builder, data: ir.Value) -> ir.Value:
        return split_matmul.write(b, data, layers, activation, alpha)

    sizes = tuple(layer.matrix.shape for layer in layers)
    shape = (*data.shape[:-1], sum(width for _, width in sizes))
    term = Term(split_matmul.NAME, (data,), shape, data.dtype, {"sizes": sizes}, write, DOMAIN)
    return p.program.add(term)


def has_kernels(view: View) -> bool:
    return view.context.target is Target.CUSTOM and view.opset >= bodies.OLDEST_OPSET


def _activation(node: ir.Node, view: View) -> tuple[Activation, list[ir.Node], ir.Node | None]:
    """Give the activation that the node ends, its nodes, and the node before them."""
    if view.is_readable(node, *(op_type for op_type, _ in _ACTIVATIONS)):
        known = _ACTIVATIONS.get((node.op_type, node.attributes.get_string("approximate")))
        return (
            known or Activation.NONE,
            [node],
            view.private_source(node.inputs[0]) if known else None,
        )
    for data, gate in (node.inputs, node.inputs[::-1]) if view.is_readable(node, "Mul") else ():
        sigmoid = gate and gate.producer()
        is_gated = sigmoid and is_op(sigmoid, "Sigmoid") and sigmoid is view.private_source(gate)
        if data and sigmoid and is_gated and sigmoid.inputs[0] is data:
            is_private = use_count(data) == 2 and not data.is_graph_output()
            if is_private and data.producer() in view.nodes:
                return Activation.SILU, [node, sigmoid], data.producer()
    return Activation.NONE, [], node
