"""Ops that work element by element take a lane axis wherever their operands have it."""

from collections.abc import Hashable, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import producer_of
from splitv_onnx.passes.batching.lanes.layout import LANE, Order, Pack, arranged, shape_in
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Step
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program.shapes import Shape, core, core_axes, with_length
from splitv_onnx.passes.batching.program.terms import CONSTANT, Term, Unwritable
from splitv_onnx.passes.patterns.weights import Array, sharing_of

_BYTES = (ir.DataType.INT8, ir.DataType.UINT8)


def settings(node: ir.Node, but: str = "") -> tuple[tuple[str, Hashable], ...]:
    return tuple(sorted((a.name, a.value) for a in node.attributes.values() if a.name != but))


def read(node: ir.Node, view: View) -> Step:
    operands = tuple(filter(None, node.inputs))
    form = (node.op_type, settings(node), *map(sharing_of, operands))
    return Step(node.outputs[0], (node,), operands, _write, form)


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


def _write(p: Packer, group: Group) -> Pack:
    terms, shape, order = _operands(p, group)
    op, dtype = group.node.op_type, facts.dtype_of(group.first.value)
    return Pack(broadcast(p, op, terms, shape, order, dtype, **dict(settings(group.node))), order)


def read_clip(node: ir.Node, view: View) -> Step | None:
    if len(node.inputs) == 1:
        return read(node, view)
    bounds = tuple(op for op, value in zip(("Max", "Min"), node.inputs[1:], strict=False) if value)
    operands = tuple(filter(None, node.inputs))
    step = Step(node.outputs[0], (node,), operands, _write_clip, bounds, bounds)
    return None if facts.dtype_of(step.value) in _BYTES else step


def _write_clip(p: Packer, group: Group) -> Pack:
    (term, *bounds), shape, order = _operands(p, group)
    ops = group.first.detail
    if "Max" in ops and all(bound.op == CONSTANT and not core(bound.shape) for bound in bounds):
        return Pack(broadcast(p, "Clip", [term, *bounds], shape, order), order)
    for op, bound in zip(ops, bounds, strict=True):
        term = broadcast(p, op, [term, bound], shape, order)
    return Pack(term, order)


def scale_and_zero(node: ir.Node) -> tuple[Array, Array] | None:
    """Read a DequantizeLinear of bytes to float32: two vectors, of one element or along an axis."""
    data, scale, zero = (*node.inputs, None)[:3]
    scales = facts.constant_of(scale)
    zeros = facts.constant_of(zero) if zero or scales is None else np.zeros(scales.shape)
    if data is None or scales is None or zeros is None or facts.dtype_of(data) not in _BYTES:
        return None
    is_single = scales.dtype == np.float32 and facts.dtype_of(node.outputs[0]) == ir.DataType.FLOAT
    block_size = node.attributes.get_int("block_size", 0)
    if not is_single or scales.size != zeros.size or block_size:
        return None
    return scales.ravel(), zeros.ravel()


def read_dequantize(node: ir.Node, view: View) -> Step | None:
    data, vectors = node.inputs[0], scale_and_zero(node)
    source = producer_of(data)
    # onnxruntime fuses a pair of these, or one on weights, into the ops around them.
    if not data or not vectors or facts.stored_tensor(data) is not None:
        return None
    if source is not None and source.op_type == "QuantizeLinear":
        return None
    axis = facts.front_axis(data, node.attributes.get_int("axis", 1))
    if vectors[0].size > 1 and facts.dim_of(data, axis) != vectors[0].size:
        return None
    form = axis if vectors[0].size > 1 else None
    return Step(node.outputs[0], (node,), (data,), _write_dequantize, form, (form, *vectors))


def _by_vectors(p: Packer, group: Group, pack: Pack, op: str, index: int) -> Pack:
    """Apply an op with a vector of each lane's. A step's detail is their axis, and then vectors."""
    axis, axes = group.first.detail[0], core_axes(p.dims[group.first.value])
    numbers = np.array([step.detail[index] for step in group.steps], np.float32)
    if op == "Sub" and not numbers.any():
        return pack
    if axis in axes:
        vectors = Pack(p.program.constant(numbers), (LANE, axes.index(axis)))
    else:
        vectors = Pack(p.program.constant(numbers[:, 0]), (LANE,))
    operands = [pack.term, arranged(p.program, vectors, pack.order).term]
    return Pack(broadcast(p, op, operands, pack.term.shape, pack.order), pack.order)


def _write_dequantize(p: Packer, group: Group) -> Pack:
    term, order = p.pack(group.operand(0))
    if p.is_portable and term.dtype == ir.DataType.UINT8:
        raise Unwritable  # OpenCV 4 holds such bytes less 128, which only DequantizeLinear undoes.
    term = p.program.elementwise("Cast", [term], ir.DataType.FLOAT, to=int(ir.DataType.FLOAT))
    return _by_vectors(p, group, _by_vectors(p, group, Pack(term, order), "Sub", 2), "Mul", 1)


def read_batch_norm(node: ir.Node, view: View) -> Step | None:
    data, arrays = node.inputs[0], [facts.constant_of(value) for value in node.inputs[1:]]
    vectors = [a.astype(np.float64) for a in arrays if a is not None and a.ndim == 1]
    is_training = node.attributes.get_int("training_mode", 0)
    if not data or len(vectors) != 4 or is_training:
        return None
    if facts.dtype_of(data) != ir.DataType.FLOAT or view.dims[data][1:2] != vectors[0].shape:
        return None
    scale, bias, mean, variance = vectors
    with np.errstate(all="ignore"):
        scale = scale / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
    return Step(node.outputs[0], (node,), (data,), _write_batch_norm, (), (1, mean, scale, bias))


def _write_batch_norm(p: Packer, group: Group) -> Pack:
    pack = p.pack(group.operand(0))
    # Folding the mean into the bias would lose digits on a raw feature that is far from 0.
    for index, op in enumerate(("Sub", "Mul", "Add"), 1):
        pack = _by_vectors(p, group, pack, op, index)
    return pack
