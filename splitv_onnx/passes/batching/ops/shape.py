"""How each op takes a lane axis. A reader says what lanes must share, and a writer packs them."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.traits import Trait, has_trait, ops_with
from splitv_onnx.passes.batching.lanes.layout import Pack, arranged, in_order, shape_in
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Step, Style
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops import elementwise, gather, matmul
from splitv_onnx.passes.batching.program.shapes import core, core_axes
from splitv_onnx.passes.patterns.cutting import concat_axis

_SOFTMAX_ON_ONE_AXIS = 13
_GLOBAL_POOLS = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}


def read_step(value: ir.Value, view: View) -> Step | str:
    """Read how a value is made, or say why its lane ends there."""
    node = value.producer()
    assert node is not None
    if piece := view.piece(value):
        form = (piece[1:], view.dims[value])
        return Step(value, (node,), (piece.whole,), _write_piece, form, piece)
    reader = None if node.domain else _READERS.get(node.op_type)
    if reader is None:
        return f"{node.op_type}, which takes no lane axis"
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        return f"{node.op_type}, whose attributes come from a function's caller"
    used = [*filter(None, node.inputs), value]
    if not all(map(view.is_plain, used)):
        return f"{node.op_type}, whose shapes are not proven, or whose types are rare"
    if any(each.is_initializer() and each.is_graph_input() for each in used):
        return f"{node.op_type}, whose weights a caller may override"
    step = reader(node, view) if not any(other.name for other in node.outputs[1:]) else None
    return step or f"{node.op_type}, in a form that takes no lane axis"


def _data_step(node: ir.Node, write: Callable[[Packer, Group], Pack], form: Hashable) -> Step:
    data = node.inputs[0]
    assert data is not None
    return Step(node.outputs[0], (node,), (data,), write, (node.op_type, form), form)


def _real_axes(node: ir.Node, view: View, axes: Sequence[int]) -> tuple[int, ...]:
    """Number some axes of the input as its pack does, leaving out those of length 1."""
    assert node.inputs[0] is not None
    shape = view.dims[node.inputs[0]]
    chosen = {axis % len(shape) for axis in axes} if shape else set()
    return tuple(label for label, axis in enumerate(core_axes(shape)) if axis in chosen)


def _without(pack: Pack, labels: Sequence[int]) -> tuple[int, ...]:
    kept = [axis for axis in pack.order if axis not in labels]
    return tuple(axis - sum(label < axis for label in labels) for axis in kept)


def _write_piece(p: Packer, group: Group) -> Pack:
    whole, axis, start, end = group.first.detail
    pack, shape = p.pack(group.operand(0)), p.dims[whole]
    if shape[axis] == 1:
        return pack
    label = core_axes(shape).index(axis)
    term = p.program.slice(pack.term, pack.order.index(label), start, end)
    order = pack.order if end - start > 1 else _without(pack, [label])
    lane = core(p.dims[group.first.value])
    return Pack(p.program.reshape(term, shape_in(order, lane, pack.count)), order)


def _read_reshape(node: ir.Node, view: View) -> Step:
    return _data_step(node, _write_reshape, view.dims[node.outputs[0]])


def _write_reshape(p: Packer, group: Group) -> Pack:
    old, new = (core(p.dims[value]) for value in (group.first.operands[0], group.first.value))
    pairs = enumerate(zip(old, new, strict=False))
    common = next((index for index, (one, other) in pairs if one != other), 0)
    pack = p.pack(group.operand(0))
    position = pack.axis
    if position > common:
        position = common if p.style() is Style.ROWS else 0
    pack, order = (
        arranged(p.program, pack, in_order(len(old), position)),
        in_order(len(new), position),
    )
    return Pack(p.program.reshape(pack.term, shape_in(order, new, pack.count)), order)


def _read_transpose(node: ir.Node, view: View) -> Step:
    shape = view.dims[node.outputs[0]]
    perm = node.attributes.get_ints("perm") or range(len(shape))[::-1]
    sources = [perm[axis] for axis in core_axes(shape)]
    return _data_step(node, _write_transpose, tuple(np.argsort(sources).tolist()))


def _write_transpose(p: Packer, group: Group) -> Pack:
    return p.pack(group.operand(0)).relabelled(group.first.detail)


def reduced_axes(node: ir.Node, view: View) -> tuple[int, ...]:
    axes: Sequence[int] | None = node.attributes.get_ints("axes")
    if node.op_type in _GLOBAL_POOLS:
        return _real_axes(node, view, range(2, facts.rank_of(node.outputs[0]) or 0))
    if node.inputs[1:] and node.inputs[1] is not None:
        if (listed := constant_integers(node.inputs[1])) is None:
            return ()
        axes = listed.ravel().tolist()
    if not axes and not node.attributes.get_int("noop_with_empty_axes", 0):
        axes = range(facts.rank_of(node.inputs[0] or node.outputs[0]) or 0)
    return _real_axes(node, view, axes or ())


def _read_reduction(node: ir.Node, view: View) -> Step | None:
    labels = reduced_axes(node, view)
    return _data_step(node, _write_reduction, labels) if labels else None


def _write_reduction(p: Packer, group: Group) -> Pack:
    pack, labels = p.pack(group.operand(0)), group.first.detail
    order, axes = _without(pack, labels), tuple(sorted(map(pack.order.index, labels)))
    shape = shape_in(order, core(p.dims[group.first.value]), pack.count)
    op = _GLOBAL_POOLS.get(group.node.op_type, group.node.op_type)
    return Pack(p.program.op(op, [pack.term], shape, axes=axes), order)


def _with_last(p: Packer, group: Group, labels: Sequence[int]) -> Pack:
    pack = p.pack(group.operand(0))
    return arranged(p.program, pack, (*(a for a in pack.order if a not in labels), *labels))


def _read_softmax(node: ir.Node, view: View) -> Step | None:
    is_one_axis, rank = view.opset >= _SOFTMAX_ON_ONE_AXIS, len(view.dims[node.outputs[0]])
    axis = node.attributes.get_int("axis", -1 if is_one_axis else 1) % max(rank, 1)
    labels = _real_axes(node, view, [axis] if is_one_axis else range(axis, rank))
    return _data_step(node, _write_softmax, labels) if labels else None


def _write_softmax(p: Packer, group: Group) -> Pack:
    term, order = _with_last(p, group, group.first.detail)
    axis = len(order) - len(group.first.detail)
    return Pack(p.program.op(group.node.op_type, [term], term.shape, axis=axis), order)


def _read_layer_norm(node: ir.Node, view: View) -> Step | None:
    shape = view.dims[node.outputs[0]]
    axis = node.attributes.get_int("axis", -1) % max(len(shape), 1)
    labels = _real_axes(node, view, range(axis, len(shape)))
    if not labels or not all(isinstance(dim, int) for dim in shape[axis:]):
        return None
    form = (labels, elementwise.settings(node, but="axis"))
    operands = tuple(filter(None, node.inputs))
    return Step(node.outputs[0], (node,), operands, _write_layer_norm, form, form)


def _write_layer_norm(p: Packer, group: Group) -> Pack:
    labels, settings = group.first.detail
    term, order = _with_last(p, group, labels)
    axis, result = len(order) - len(labels), p.dims[group.first.value]
    normalized = tuple(dim for dim in term.shape[axis:] if isinstance(dim, int))
    others = [
        p.aligned(group.operand(at), result, order) for at in range(1, len(group.first.operands))
    ]
    # Only some runtimes broadcast the scale and the bias, so each lane's own follow as ops.
    is_shared = all(other.shape == (1,) * axis + normalized for other in others)
    ones = p.program.constant(np.ones(normalized, term.dtype.numpy()))
    inputs = [p.program.reshape(other, normalized) for other in others] if is_shared else [ones]
    term = p.program.op(
        "LayerNormalization", [term, *inputs], term.shape, axis=axis, **dict(settings)
    )
    for op, other in zip(("Mul", "Add"), [] if is_shared else others, strict=False):
        term = elementwise.broadcast(p, op, [term, other], term.shape, order)
    return Pack(term, order)


def _read_concat(node: ir.Node, view: View) -> Step | None:
    axis, shape = concat_axis(node), view.dims[node.outputs[0]]
    if axis is None or not isinstance(shape[axis], int) or len(node.inputs) < 2:
        return None
    label = core_axes(shape).index(axis)
    return Step(node.outputs[0], (node,), tuple(filter(None, node.inputs)), _write_concat, label)


def _write_concat(p: Packer, group: Group) -> Pack:
    result, order = p.dims[group.first.value], elementwise.common_order(p, group)
    positions = range(len(group.first.operands))
    parts = [p.aligned(group.operand(at), result, order, may_share=False) for at in positions]
    return Pack(p.program.concat(parts, order.index(group.first.form)), order)


_READERS: dict[str, Callable[[ir.Node, View], Step | None]] = {
    **dict.fromkeys(ops_with(Trait.ELEMENTWISE | Trait.LOGICAL | Trait.UNEVEN), elementwise.read),
    **dict.fromkeys({*ops_with(Trait.REDUCES), *_GLOBAL_POOLS}, _read_reduction),
    "BatchNormalization": elementwise.read_batch_norm,
    "Clip": elementwise.read_clip,
    "Concat": _read_concat,
    "DequantizeLinear": elementwise.read_dequantize,
    "Flatten": _read_reshape,
    "Gather": gather.read,
    "Gemm": matmul.read,
    "LayerNormalization": _read_layer_norm,
    "LogSoftmax": _read_softmax,
    "MatMul": matmul.read,
    "Reshape": _read_reshape,
    "Softmax": _read_softmax,
    "Transpose": _read_transpose,
}


def keeps_bits(step: Step) -> bool:
    """Tell whether the step rounds as it did, also after the runtime's own fusions."""
    dtype = facts.dtype_of(step.value)
    exact = Trait.UNARY | Trait.LOGICAL | Trait.UNEVEN | Trait.MOVES_DATA
    return not (dtype and dtype.is_floating_point()) or all(
        (has_trait(node, exact) and not has_trait(node, Trait.APPROXIMATE))
        or node.op_type in ("Clip", "DequantizeLinear", "SplitV")
        for node in step.nodes
    )
