"""Ops that work element by element take a lane axis wherever their operands have it."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.traits import Trait, has_trait, ops_with
from splitv_onnx.graph.walking import is_op, producer_of
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.layout import LANE, Order, Pack, shape_in
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Step
from splitv_onnx.passes.batching.lanes.view import PLAIN_TYPES, View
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
from splitv_onnx.passes.batching.program.shapes import Shape, core, with_length
from splitv_onnx.passes.batching.program.terms import CONSTANT, Term
from splitv_onnx.passes.patterns.linear import bias_after
from splitv_onnx.passes.patterns.weights import sharing_of

_CLIPS_HALVES = 12
BYTES = frozenset((ir.DataType.INT8, ir.DataType.UINT8))


@entry(*ops_with(Trait.ELEMENTWISE | Trait.LOGICAL | Trait.UNEVEN) - {"Clip"})
@dataclasses.dataclass(frozen=True, eq=False)
class Elementwise(LaneOp):
    op_type: str
    settings: Settings
    shared: tuple[ir.Value | None, ...]
    """For each operand, the large weights that must stay one tensor, if it is such."""

    @property
    def fewest_lanes(self) -> int:
        """The many inputs of a few Sums are lanes of their own."""
        return len(self.operands) + 1 if self.op_type == "Sum" else 2

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        shared = tuple(map(sharing_of, operands_of(node)))
        return cls(*parts_of(node), node.op_type, settings(node), shared)

    def write(self, p: Packer, group: Group) -> Pack:
        terms, shape, order = _operands(p, group)
        if self.op_type == "PRelu" and terms[0].shape != shape:  # Only its slope broadcasts.
            terms[0] = p.aligned(group.operand(0), p.dims[self.value], order, may_share=False)
        dtype, attributes = facts.dtype_of(self.value), dict(self.settings)
        return Pack(broadcast(p, self.op_type, terms, shape, order, dtype, **attributes), order)

    def is_exact(self) -> bool:
        return gives_same_bits(self.nodes[0])

    @classmethod
    def work(cls, load: Load) -> Work:
        if "is_epilogue" in load.attributes:
            return {"bias row": math.prod(load.output[:-1])}
        work = {"node": 1.0, **load.written()}
        if len(load.inputs) > 1 and load.op != "Clip":
            work |= {"broadcasting node": 1, "span": load.size / _span(load)}
        if load.op in ("Mod", "Pow") or (load.op == "Div" and load.dtype.is_integer()):
            is_square = load.op == "Pow" and math.prod(load.inputs[1]) == 1
            work["scalar element" if is_square else "slow element"] = load.size
        elif load.op == "Div":
            work["divided element"] = load.size
        elif load.op == "Round":
            work["slow element"] = load.size
        elif load.op == "Where":
            work |= {"node": 3, "broadcasting node": 3}
            work["selected element"] = load.size * (1 if load.dtype == ir.DataType.FLOAT else 4)
        elif load.op in ops_with(Trait.APPROXIMATE):
            work["curved element"] = load.size
        elif load.dtype != ir.DataType.FLOAT or load.op == "Cast":
            work["scalar element"] = load.size
        return work

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        if _is_fused_into_layer(node, view):
            return cls.term_of(node, view, operands_of(node)[:1], is_epilogue=True)
        return cls.term_of(node, view, operands_of(node))


@entry("BiasGelu", "FastGelu", "Gelu", "QuickGelu", domain=RUNTIME)
@dataclasses.dataclass(frozen=True, eq=False)
class FusedActivation(Elementwise):
    """These of onnxruntime's own take a bias only as a vector, so the lanes' are added first."""

    def write(self, p: Packer, group: Group) -> Pack:
        terms, shape, order = _operands(p, group)
        data = broadcast(p, "Add", terms, shape, order) if terms[1:] else terms[0]
        op, attributes = self.op_type.removeprefix("Bias"), dict(self.settings)
        return Pack(
            p.program.add(Term(op, (data,), data.shape, data.dtype, attributes, None, RUNTIME)),
            order,
        )

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        return {"node": 1, "curved element": 2 * load.size, **load.written()}


@entry("Clip")
@dataclasses.dataclass(frozen=True, eq=False)
class Clip(LaneOp):
    """It takes only scalars for bounds, so those of each lane's own become a Max and a Min."""

    ops: tuple[str, ...]

    types = PLAIN_TYPES - BYTES

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Step:
        if len(node.inputs) == 1:
            return Elementwise.match(node, view)
        if view.may_refuse(node):
            raise Stop
        ops = tuple(op for op, value in zip(("Max", "Min"), node.inputs[1:], strict=False) if value)
        return cls(*parts_of(node), ops) if ops else Elementwise.match(node, view)

    def write(self, p: Packer, group: Group) -> Pack:
        (term, *bounds), shape, order = _operands(p, group)
        ops, dtype = self.ops, term.dtype.numpy()
        is_widened = term.dtype == ir.DataType.FLOAT16 and p.view.opset < _CLIPS_HALVES
        if len(ops) == 1 and term.dtype in FLOATS and not is_widened:
            # The bound that is left out is the largest finite number, which an infinity becomes.
            largest = np.full((1,) * len(shape), np.finfo(dtype).max, dtype)
            low, high = (p.program.constant(each) for each in (-largest, largest))
            ops, bounds = ("Max", "Min"), [*bounds, high] if "Max" in ops else [low, *bounds]
        if "Max" in ops and all(b.op == CONSTANT and not core(b.shape) for b in bounds):
            return Pack(broadcast(p, "Clip", [term, *bounds], shape, order), order)
        for op, bound in zip(ops, bounds, strict=True):
            term = broadcast(p, op, [term, bound], shape, order)
        return Pack(term, order)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        return Elementwise.work(load)


def gives_same_bits(node: ir.Node) -> bool:
    """onnxruntime fuses arithmetic into the products around it.

    Its older releases also give a Ceil of -0.5 either zero, by the element's place.
    """
    return not has_trait(node, Trait.BINARY | Trait.APPROXIMATE) and node.op_type != "Ceil"


def common_order(p: Packer, group: Group) -> Order:
    """Follow the operand that would cost most to move."""
    rank, best = len(core(p.dims[group.first.value])), (1, 0)
    for position, operand in enumerate(group.first.operands):
        if len(core(p.dims[operand])) == rank and facts.stored_tensor(operand) is None:
            best = max(best, (len(set(group.operand(position))), -position))
    return p.pack(group.operand(-best[1])).order if best[0] > 1 else p.styled_order(rank)


def broadcast(
    p: Packer,
    op: str,
    operands: Sequence[Term],
    shape: Shape,
    order: Order,
    dtype: ir.DataType | None = None,
    /,
    **attributes: Hashable,
) -> Term:
    """Apply an op whose result has this shape, but for the lane axis, which any operand may bring."""
    axis = order.index(LANE)
    count = max(Pack(term, order).count for term in operands)
    return p.program.elementwise(op, operands, dtype, with_length(shape, axis, count), **attributes)


def _operands(p: Packer, group: Group) -> tuple[list[Term], Shape, Order]:
    result, order = p.dims[group.first.value], common_order(p, group)
    positions = range(len(group.first.operands))
    terms = [p.aligned(group.operand(position), result, order) for position in positions]
    return terms, shape_in(order, core(result), len(group.steps)), order


def _span(load: Load) -> int:
    """Give the length of the inner loop: the last axes, as far as they broadcast alike."""
    length, pattern = 1, None
    for back, dim in enumerate(reversed(load.output), 1):
        varies = [back <= len(shape) and shape[-back] != 1 for shape in load.inputs]
        if dim != 1 and varies != (pattern := pattern or varies):
            break
        length *= dim
    return length


def _is_fused_into_layer(node: ir.Node, view: View) -> bool:
    """onnxruntime makes one node of a matrix product, its bias and a simple activation.

    At a higher rank that takes the rule `gemms`, which comes after this one.
    """
    below, is_matrix = (
        [view.private_source(v) for v in node.inputs],
        facts.rank_of(node.outputs[0]) == 2,
    )
    if is_op(node, "Cast", "Mul"):
        return any(map(_is_in_quantized_layer, below))
    if is_op(node, "Add"):
        products = [each for each in below if each and is_op(each, "MatMul")]
        return any(is_matrix or bias_after(each, view.context) for each in products)
    layer = below[0] if is_op(node, "Relu", "LeakyRelu", "Sigmoid", "Tanh") else None
    return layer is not None and (
        is_op(layer, "Gemm") or (is_op(layer, "Add") and _is_fused_into_layer(layer, view))
    )


def _is_in_quantized_layer(node: ir.Node | None) -> bool:
    if node and is_op(node, "Cast"):
        node = producer_of(node.inputs[0])
    return is_op(node, "MatMulInteger", "DynamicQuantizeLinear")
