"""Ops that shift and scale by vectors of their own, which become plain arithmetic."""

import dataclasses
import math
from collections.abc import (
    Sequence,
)
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import producer_of
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.layout import LANE, Pack, arranged
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Own
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.elementwise import BYTES, Elementwise, broadcast
from splitv_onnx.passes.batching.ops.registry import LaneOp, Stop, entry, parts_of
from splitv_onnx.passes.batching.program.terms import CONSTANT, Unwritable
from splitv_onnx.passes.patterns import ranges
from splitv_onnx.passes.patterns.weights import Array


def _by_vectors(
    p: Packer, pack: Pack, op: str, label: int | None, vectors: Sequence[Array]
) -> Pack:
    """Apply an op with a vector of each lane's: along the axis of that label, or of one element."""
    numbers = np.array(vectors, np.float32)
    if op == "Sub" and not numbers.any():
        return pack
    if label is None:
        other = Pack(p.program.constant(numbers[:, 0]), (LANE,))
    else:
        other = Pack(p.program.constant(numbers), (LANE, label))
    operands = [pack.term, arranged(p.program, other, pack.order).term]
    return Pack(broadcast(p, op, operands, pack.term.shape, pack.order), pack.order)


@entry("DequantizeLinear")
@dataclasses.dataclass(frozen=True, eq=False)
class Dequantize(LaneOp):
    label: int | None
    scales: Own[Array]
    zeros: Own[Array]

    types = (ir.DataType.FLOAT,)

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        data, vectors = node.inputs[0], scale_and_zero(node)
        source = producer_of(data)
        # onnxruntime fuses a pair of these, or one on weights, into the ops around them.
        if not data or not vectors or facts.stored_tensor(data) is not None:
            raise Stop
        if source is not None and source.op_type == "QuantizeLinear":
            raise Stop("which onnxruntime fuses with the QuantizeLinear before it")
        axis = node.attributes.get_int("axis", 1)
        if vectors[0].size > 1 and facts.dim_of(data, axis) != vectors[0].size:
            raise Stop
        label = view.labels(data, [axis])[0] if vectors[0].size > 1 else None
        return cls(*parts_of(node, 1), label, *vectors)

    def write(self, p: Packer, group: Group) -> Pack:
        (term, order), steps = p.pack(group.operand(0)), self.peers(group)
        if p.is_portable and term.dtype == ir.DataType.UINT8:
            raise Unwritable  # OpenCV 4 holds such bytes less 128, which only DequantizeLinear undoes.
        term = p.program.elementwise("Cast", [term], ir.DataType.FLOAT, to=int(ir.DataType.FLOAT))
        pack = _by_vectors(p, Pack(term, order), "Sub", self.label, [s.zeros for s in steps])
        return _by_vectors(p, pack, "Mul", self.label, [s.scales for s in steps])

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        return Elementwise.work(load) | {"scalar element": load.size}


def scale_and_zero(node: ir.Node) -> tuple[Array, Array] | None:
    """Read a DequantizeLinear of bytes to float32: two vectors, of one element or along an axis."""
    data, scale, zero = (*node.inputs, None)[:3]
    scales = facts.constant_of(scale)
    zeros = facts.constant_of(zero) if zero or scales is None else np.zeros(scales.shape)
    if data is None or scales is None or zeros is None or facts.dtype_of(data) not in BYTES:
        return None
    is_single = scales.dtype == np.float32 and facts.dtype_of(node.outputs[0]) == ir.DataType.FLOAT
    block_size = node.attributes.get_int("block_size", 0)
    if not is_single or scales.size != zeros.size or block_size:
        return None
    return scales.ravel(), zeros.ravel()


@entry("BatchNormalization")
@dataclasses.dataclass(frozen=True, eq=False)
class BatchNormalization(LaneOp):
    label: int | None
    vectors: Own[tuple[Array, Array, Array]]
    """To subtract, to multiply by, and to add."""
    gain: Own[float]
    """The largest deviation that it gives a channel."""

    types = (ir.DataType.FLOAT,)

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        data, arrays = node.inputs[0], [facts.constant_of(value) for value in node.inputs[1:]]
        vectors = [a.astype(np.float64) for a in arrays if a is not None and a.ndim == 1]
        is_training = node.attributes.get_int("training_mode", 0)
        if not data or len(vectors) != 4 or is_training or view.dims[data][1:2] != vectors[0].shape:
            raise Stop
        gains, bias, mean, variance = vectors
        with np.errstate(all="ignore"):
            scale = gains / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
        label = next(iter(view.labels(data, [1])), None)
        return cls(*parts_of(node, 1), label, (mean, scale, bias), np.abs(gains).max())

    def write(self, p: Packer, group: Group) -> Pack:
        pack, steps = p.pack(group.operand(0)), self.peers(group)
        if self.label is not None and (folded := _after_layer(p, pack, self.label, steps)):
            return folded
        # Folding the mean into the bias would lose digits on a raw feature that is far from 0.
        for index, op in enumerate(("Sub", "Mul", "Add")):
            pack = _by_vectors(p, pack, op, self.label, [step.vectors[index] for step in steps])
        return pack

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        length = math.prod(load.output[2:] or load.output[1:])
        return {"node": 3, "run": load.size / length, **load.written()}


def _after_layer(
    p: Packer, pack: Pack, label: int, steps: Sequence[BatchNormalization]
) -> Pack | None:
    """Take a layer's bias in, so that two passes are left of four."""
    term, order = pack
    if term.op != "Add" or [each.op for each in term.inputs] != ["MatMul", CONSTANT]:
        return None
    product, bias = term.inputs
    if product.shape != term.shape:
        return None
    mean, scale, shift = (
        arranged(p.program, Pack(p.program.constant(each), (LANE, label)), order).term.array()
        for each in np.array([step.vectors for step in steps]).swapaxes(0, 1)
    )
    with np.errstate(all="ignore"):
        offset = (bias.array() - mean) * scale
    # The Mul's result is not centred, and a quantizer would spend its bits on the offsets.
    is_near = np.abs(offset).max() <= ranges.MOST_RATIO * max(step.gain for step in steps)
    if not is_near:
        return None
    for op, numbers in (("Mul", scale), ("Add", offset + shift)):
        constant = p.program.constant(numbers.astype(np.float32))
        product = broadcast(p, op, [product, constant], term.shape, order)
    return Pack(product, order)
