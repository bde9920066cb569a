"""Dynamically quantized layers. Each lane keeps a scale of its own, found from all of its input.

MatMulInteger takes no zero point for each lane, so the same whole numbers are multiplied as floats.
Signed weights keep it: without VNNI its sums saturate, and the result has to answer as its source.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import producer_of
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.layout import (
    Pack,
)
from splitv_onnx.passes.batching.lanes.own_axes import (
    as_pack,
    with_lane_axis,
)
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Own, Step
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.products.matmul import MatMul
from splitv_onnx.passes.batching.ops.registry import (
    RUNTIME,
    LaneOp,
    Op,
    Stop,
    entry,
    operands_of,
)
from splitv_onnx.passes.batching.program.shapes import (
    Shape,
    product,
)
from splitv_onnx.passes.batching.program.terms import Program, Term
from splitv_onnx.passes.patterns.weights import Array, sharing_of
from splitv_onnx.targets.emitting import Target

_LEVELS = 255
_MOST_WEIGHTS = 2**16
"""Of one layer. Larger ones gain more from their bytes than from sharing a node."""


@entry("DynamicQuantizeMatMul", "MatMulIntegerToFloat", domain=RUNTIME)
@dataclasses.dataclass(frozen=True, eq=False)
class QuantizedLayer(LaneOp):
    """onnxruntime's own op, or the five standard nodes that it stands for."""

    weights: Own[ir.Value]
    zeros: Own[Array]
    scales: Own[Array]
    """Like `zeros` and `bias`, a vector with an element for each column."""
    bias: Own[Array]
    size: Shape
    dtype: ir.DataType | None

    is_heavy = True
    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        if node.op_type == "DynamicQuantizeMatMul":
            data, weights, scales, zeros, bias = (*node.inputs, None, None)[:5]
            return cls._of([node], data, weights, scales, zeros, bias, view)
        ids, weights, scale, scales, zero, zeros, bias = (*node.inputs, None, None, None)[:7]
        source = _quantizer(ids, scale, zero, view)
        return cls._of([node, source], source.inputs[0], weights, scales, zeros, bias, view)

    @classmethod
    def fuse(cls, value: ir.Value, view: View) -> Self | None:
        """Read Cast(MatMulInteger(q, W, zero, ...)) * (scale * scales)."""
        last = value.producer()
        if not last or not view.is_readable(last, "Mul") or view.context.target is Target.PORTABLE:
            return None
        below = {n.op_type: n for n in map(view.private_source, last.inputs) if n and not n.domain}
        cast, both = below.get("Cast"), below.get("Mul")
        layer = cast and view.private_source(cast.inputs[0])
        if not cast or not both or not layer or not view.is_readable(layer, "MatMulInteger"):
            return None
        ids, weights, zero, zeros = (*layer.inputs, None, None)[:4]
        scale, scales = sorted(operands_of(both), key=lambda v: facts.constant_of(v) is not None)
        try:
            source = _quantizer(ids, scale, zero, view)
            nodes = [last, both, cast, layer, source]
            return cls._of(nodes, source.inputs[0], weights, scales, zeros, None, view)
        except Stop:
            return None

    @classmethod
    def _of(
        cls,
        nodes: Sequence[ir.Node],
        data: ir.Value | None,
        weights: ir.Value | None,
        scales: ir.Value | None,
        zeros: ir.Value | None,
        bias: ir.Value | None,
        view: View,
    ) -> Self:
        stored, result = weights and facts.stored_tensor(weights), nodes[0].outputs[0]
        if not data or not weights or not stored or len(stored.shape) != 2:
            raise Stop("whose weights are not a constant matrix")
        if stored.size > _MOST_WEIGHTS or sharing_of(weights):
            raise Stop("whose weights are so many that a node of their own is faster")
        depth, width = size = view.dims[weights]
        shape = view.dims[data]
        if shape[-1:] != (depth,) or view.dims[result] != (*shape[:-1], width):
            raise Stop
        vectors = []
        for value in (zeros, scales, bias):
            array = facts.constant_of(value) if value else np.zeros(1)
            if array is None or array.ndim > 1 or array.size not in (1, width):
                raise Stop
            vectors.append(np.broadcast_to(array, stored.shape.numpy()[1:]).astype(np.float32))
        if facts.dtype_of(result) != ir.DataType.FLOAT:
            raise Stop
        return cls(
            (result,),
            tuple(nodes),
            (data,),
            weights,
            vectors[0],
            vectors[1],
            vectors[2],
            size,
            stored.dtype,
        )

    def named_nodes(self) -> Sequence[ir.Node]:
        return [node for node in self.nodes if "MatMul" in node.op_type]

    def write(self, p: Packer, group: Group) -> Pack:
        program, steps, (depth, width) = p.program, self.peers(group), self.size
        data, result = with_lane_axis(p, group.operand(0), 0, may_share=False), p.dims[self.value]
        count, rows = len(steps), product(result[:-1])
        levels, lowest, scale = _quantized(program, program.reshape(data, (count, rows, depth)))

        def stacked(vectors: Sequence[Array]) -> Term:
            return program.constant(np.array(vectors)[:, None])

        # The runtime widens the weights once, at load, and the file keeps their bytes.
        weights = with_lane_axis(p, [step.weights for step in steps], 0, may_share=False)
        shape, wide = (count, rows, width), _cast(program, weights, ir.DataType.FLOAT)
        if self.dtype == ir.DataType.INT8 and not p.view.context.is_on_card:
            ids = _cast(
                program, program.op("Sub", [levels, lowest], levels.shape), ir.DataType.UINT8
            )
            term = program.op("MatMulInteger", [ids, weights], shape, ir.DataType.INT32)
            sums = stacked(
                [np.asarray(facts.constant_of(s.weights), np.float32).sum(0) for s in steps]
            )
            shift = program.op("Mul", [lowest, sums], (count, 1, width))
            term = program.op("Add", [_cast(program, term, ir.DataType.FLOAT), shift], shape)
            if any(step.zeros.any() for step in steps):
                total = program.op("ReduceSum", [levels], (count, rows), axes=(2,))
                total, zeros = program.reshape(total, (count, rows, 1)), [s.zeros for s in steps]
                term = program.op(
                    "Sub", [term, program.op("Mul", [total, stacked(zeros)], shape)], shape
                )
        else:
            if any(step.zeros.any() for step in steps):
                wide = program.op("Sub", [wide, stacked([s.zeros for s in steps])], wide.shape)
            term = program.op("MatMul", [levels, wide], shape)
        factors = program.op("Mul", [scale, stacked([s.scales for s in steps])], (count, 1, width))
        term = program.op("Mul", [term, factors], term.shape)
        if any(step.bias.any() for step in steps):
            term = program.op("Add", [term, stacked([s.bias for s in steps])], term.shape)
        return as_pack(p, program.reshape(term, (count, *result)), 0)

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        """A product of bytes is about twice as fast, and the input is measured and rounded first."""
        work = MatMul.work(load._replace(inputs=load.inputs[:2]))
        work["multiplication"] /= 2
        return work | {"node": 2, "curved element": math.prod(load.inputs[0]) + load.size}


@entry("MatMulInteger")
class MatMulInteger(Op):
    """It takes a lane axis only as a part of a `QuantizedLayer`."""

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Step:
        raise Stop("which is batched only in a small, dynamically quantized layer")

    @classmethod
    def work(cls, load: Load) -> Work:
        return QuantizedLayer.work(load)


def _quantizer(
    ids: ir.Value | None, scale: ir.Value | None, zero: ir.Value | None, view: View
) -> ir.Node:
    node = producer_of(ids)
    if not node or node not in view.nodes or not view.is_readable(node, "DynamicQuantizeLinear"):
        raise Stop("whose input is not quantized dynamically")
    if tuple(node.outputs) != (ids, scale, zero):
        raise Stop
    return node


def _cast(program: Program, term: Term, to: ir.DataType) -> Term:
    return program.op("Cast", [term], term.shape, to, to=int(to))


def _quantized(program: Program, data: Term) -> tuple[Term, Term, Term]:
    """Give DynamicQuantizeLinear's bytes less their zero point, the lowest of those, and its scale."""
    lanes = (data.shape[0], 1, 1)

    def apply(op: str, first: Term, *others: Term | float) -> Term:
        terms = (
            t if isinstance(t, Term) else program.constant(np.array(t, np.float32)) for t in others
        )
        return program.op(op, [first, *terms], first.shape)

    # The range holds 0 in any case. As an element, it lets older runtimes reduce an empty batch.
    flat = program.reshape(data, (lanes[0], length := product(data.shape[1:])))
    pads = program.constant(np.array([0, 0, 0, 1], np.int64))
    longer = length + 1 if isinstance(length, int) else length  # Only its cost is taken from that.
    flat = program.op("Pad", [flat, pads], (lanes[0], longer))

    def extreme(op: str) -> Term:
        return program.reshape(program.op(f"Reduce{op}", [flat], lanes[:1], axes=(1,)), lanes)

    least = extreme("Min")
    scale = apply("Div", apply("Sub", extreme("Max"), least), _LEVELS)
    scale = apply("Max", scale, float(np.finfo(np.float32).tiny))
    lowest = apply("Round", apply("Div", least, scale))
    highest = apply("Add", lowest, _LEVELS)
    return apply("Min", apply("Round", apply("Div", data, scale)), highest), lowest, scale
