"""MatMul and Gemm with a lane axis. No zeros are multiplied, so a NaN stays in its own lane."""

import dataclasses
import math
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.batching.cost.work import VECTOR, Load, Work, traffic
from splitv_onnx.passes.batching.lanes.layout import LANE, Pack, arranged, in_order, shape_in
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Style
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.elementwise import broadcast
from splitv_onnx.passes.batching.ops.products.safe_matmul import matmul
from splitv_onnx.passes.batching.ops.registry import (
    FLOATS,
    RUNTIME,
    LaneOp,
    Settings,
    Stop,
    entry,
    operands_of,
    parts_of,
    settings,
)
from splitv_onnx.passes.batching.program.shapes import Dim, Shape, core, product
from splitv_onnx.passes.batching.program.terms import Term
from splitv_onnx.passes.patterns.weights import sharing_of


@entry("MatMul", "Gemm")
@entry("FusedMatMul", "FusedGemm", domain=RUNTIME)
@dataclasses.dataclass(frozen=True, eq=False)
class MatMul(LaneOp):
    has_weights: bool
    """Whether the right operand is a constant matrix, and not a tensor that the lane computes."""
    flips: tuple[bool, bool]
    """Whether each of the two operands is read transposed."""
    alpha: float
    beta: float
    shared: tuple[ir.Value | None, ...]
    activation: Settings
    """A FusedGemm's."""

    is_heavy = True

    @property
    def stacked_weights(self) -> ir.Value | None:
        return self.operands[1] if self.has_weights else None

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        operands, attributes = operands_of(node), node.attributes
        scales = attributes.get_float("alpha", 1.0), attributes.get_float("beta", 1.0)
        left, right = (view.dims[value] for value in operands[:2])
        moves_batch = attributes.get_int("transBatchA", 0) or attributes.get_int("transBatchB", 0)
        if moves_batch or not left or len(right) < 2:
            raise Stop
        # With a beta of 0, Gemm does not read its bias, whatever that holds.
        if scales != (1.0, 1.0) and not (all(scales) and facts.dtype_of(operands[0]) in FLOATS):
            raise Stop
        flips = bool(attributes.get_int("transA", 0)), bool(attributes.get_int("transB", 0))
        has_weights = len(right) == 2 and facts.stored_tensor(operands[1]) is not None
        if has_weights and flips[0]:
            raise Stop("which reads its input transposed")
        if has_weights and left[-1] != right[flips[1]]:
            raise Stop("whose input has a dynamic width")
        if not has_weights and (len(left) < 2 or node.op_type.endswith("Gemm")):
            raise Stop
        for bias in operands[2:]:  # An Add would let it broadcast the product too.
            pairs = zip(view.dims[bias][::-1], view.dims[node.outputs[0]][::-1], strict=False)
            if any(own not in (1, wanted) for own, wanted in pairs):
                raise Stop
        shared = tuple(map(sharing_of, operands))
        activation = tuple(pair for pair in settings(node) if pair[0].startswith("activation"))
        if dict(activation).get("activation", "Relu") not in ops_with(Trait.UNARY):
            raise Stop
        return cls(*parts_of(node), has_weights, flips, *scales, shared, activation)

    def write(self, p: Packer, group: Group) -> Pack:
        return self._write_layers(p, group) if self.has_weights else self._write_pairs(p, group)

    def _write_pairs(self, p: Packer, group: Group) -> Pack:
        """Multiply two tensors of each lane, as attention does."""
        result, terms = p.dims[self.value], []
        for position in (0, 1):
            shape = p.dims[self.operands[position]]
            order = in_order(len(core(shape)), 0)
            if self.flips[position]:
                order = order if 1 in shape[-2:] else (*order[:-2], order[-1], order[-2])
                shape = (*shape[:-2], shape[-1], shape[-2])
            pack = p.pack(group.operand(position), order)
            padding = (1,) * (len(result) - len(shape))
            terms.append(p.program.reshape(pack.term, (pack.count, *padding, *shape)))
        count = len(group.steps) if any(term.shape[0] != 1 for term in terms) else 1
        term = _scaled(p, matmul(p, terms[0], terms[1], (count, *result)), self.alpha)
        return Pack(p.program.reshape(term, (count, *core(result))), in_order(len(core(result)), 0))

    def _write_layers(self, p: Packer, group: Group) -> Pack:
        result, depth = p.dims[self.value], p.dims[self.operands[0]][-1]
        rows, width = core(result[:-1]), result[-1]
        stored = p.pack(group.operand(1), in_order(len(core((depth, width))), 0))
        if self.flips[1]:
            flipped = p.program.reshape(stored.term, (stored.count, width, depth))
            weights = p.program.transpose(flipped, (0, 2, 1))
        else:
            weights = p.program.reshape(stored.term, (stored.count, depth, width))
        pack = _multiply(p, group.operand(0), weights, rows)
        later = (each.first for each in group.later())
        is_last = not any(isinstance(step, MatMul) and step.has_weights for step in later)
        if pack.order == in_order(len(core(result)), 0) and is_last and p.style() is Style.ROWS:
            # Back in the rows, a bias for all lanes is one long inner loop.
            pack = arranged(p.program, pack, in_order(len(core(result)), len(rows)))
        term, order = pack
        term = _scaled(p, term, self.alpha)
        if len(self.operands) > 2:
            bias = p.aligned(group.operand(2), result, order)
            bias = _scaled(p, bias, self.beta)
            term = broadcast(p, "Add", [term, bias], term.shape, order)
        if own := {name.removeprefix("activation_"): value for name, value in self.activation}:
            term = p.program.elementwise(str(own.pop("activation")), [term], **own)
        return Pack(term, order)

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        left, right = load.inputs[:2]
        depth = left[-1] if left else 1
        width = load.output[-1] if len(right) > 1 else 1
        count = 1 if len(right) <= 2 else math.prod(load.output[:-2])
        padded = -(-width // VECTOR) * VECTOR
        rows = load.size // width
        work = {"product node": 1.0, "product": count, **load.written()}
        work["multiplication"] = rows * depth * padded
        work["product row"] = rows * padded / VECTOR
        is_packed = load.are_constant[1] and len(right) == 2
        work["weight" if is_packed or rows == count else "packed element"] = count * depth * padded
        if "sliced" in load.attributes:
            copied = math.prod(load.inputs[load.attributes["sliced"]])
            work |= {
                "node": 2,
                "slice node": 1,
                **traffic((load.size + copied) * load.dtype.itemsize),
            }
        return work | ({"bias row": rows} if len(load.inputs) > 2 else {})


def _scaled(p: Packer, term: Term, factor: float) -> Term:
    if factor == 1:
        return term
    number = p.program.constant(np.array(factor, term.dtype.numpy()))
    return p.program.op("Mul", [term, number], term.shape)


def _multiply(p: Packer, inputs: list[ir.Value], weights: Term, rows: Shape) -> Pack:
    program, (count, depth, width) = p.program, weights.shape
    row_axes, inner, outer = tuple(range(len(rows))), _axis(rows, depth), _axis(rows, width)

    def finished(term: Term, order: tuple[int, ...], lanes: Dim) -> Pack:
        return Pack(program.reshape(term, shape_in(order, (*rows, width), lanes)), order)

    data = p.pack(inputs)
    if data.count == 1:
        wide = program.reshape(
            program.transpose(weights, (1, 0, 2)), (depth, product([count, width]))
        )
        data = arranged(program, data, (LANE, *row_axes, *inner))
        term = _by_matrix(p, data.term, rows, wide)
        return finished(term, (*row_axes, LANE, *outer), count)
    if count == 1:
        leading = tuple(axis for axis in data.order if axis not in inner)
        data = arranged(program, data, (*leading, *inner))
        matrix = program.reshape(weights, (depth, width))
        term = _by_matrix(p, data.term, data.term.shape[: len(leading)], matrix)
        return finished(term, (*leading, *outer), data.count)
    if depth == 1 and p.style() is Style.ROWS:
        order = (*data.order, *outer)
        factors = Pack(program.reshape(weights, (count, *core([width]))), (LANE, *outer))
        operands = [arranged(program, pack, order).term for pack in (data, factors)]
        shape = shape_in(order, (*rows, width), count)
        return Pack(program.elementwise("Mul", operands, None, shape), order)
    if p.style() is Style.COLUMNS:
        term = p.pack(inputs, (LANE, *inner, *row_axes)).term
        operands = [
            program.transpose(weights, (0, 2, 1)),
            program.reshape(term, (count, depth, product(rows))),
        ]
        term = program.op("MatMul", operands, (count, width, product(rows)))
        return finished(term, (LANE, *outer, *row_axes), count)
    # No constant Reshape tells two dynamic lengths apart again, so those are left to `matmul`.
    flat = (product(rows),) if sum(not isinstance(dim, int) for dim in rows) < 2 else rows
    term = program.reshape(p.pack(inputs, (LANE, *row_axes, *inner)).term, (count, *flat, depth))
    weights = program.reshape(weights, (count, *(1,) * (len(flat) - 1), depth, width))
    term = matmul(p, term, weights, (count, *flat, width))
    return finished(term, (LANE, *row_axes, *outer), count)


def _axis(rows: Shape, length: Dim) -> tuple[int, ...]:
    return () if length == 1 else (len(rows),)


def _by_matrix(p: Packer, data: Term, rows: Shape, matrix: Term) -> Term:
    data = p.program.reshape(data, (*(rows or (1,)), matrix.shape[0]))
    return matmul(p, data, matrix, (*data.shape[:-1], matrix.shape[1]))
