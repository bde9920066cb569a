"""Where lanes end: Concats, which stacks are too, and sums."""

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.batching.lanes.steps import Sink
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program.shapes import Dim, Shape, core, static_size
from splitv_onnx.passes.patterns.cutting import concat_axis

ROOTS = ("Concat", "Sum", "Add")

_FEWEST_ADDENDS = 4
"""Fewer are more likely a residual within a lane than the end of several."""


def may_be_sink(node: ir.Node) -> bool:
    """Tell cheaply, so that a graph with no sink is never searched."""
    if not is_op(node, "Add"):
        return is_op(node, *ROOTS) and len(node.inputs) > 1
    return any(v and is_op(v.producer(), "Add") and sole_reader(v) for v in node.inputs)


def read_sinks(view: View) -> list[Sink]:
    sinks: list[Sink] = []
    taken: set[ir.Node] = set()
    for node in reversed(view.nodes):
        if node in taken or not may_be_sink(node) or not _is_plain(node, view):
            continue
        if sink := _concat(node, view) if node.op_type == "Concat" else _sum(node, view):
            sinks.append(sink)
            taken.update(sink.nodes)
    return sinks


def _is_plain(node: ir.Node, view: View) -> bool:
    return all(map(view.is_plain, (*node.outputs, *node.inputs)))


def _concat(node: ir.Node, view: View) -> Sink | None:
    axis, shape = concat_axis(node), view.dims[node.outputs[0]]
    # onnxruntime fuses a Concat with the quantization around it.
    if axis is None or any(n.op_type == "QuantizeLinear" for n in node.outputs[0].consumers()):
        return None
    nodes, inputs, lengths = [node], list[ir.Value](), list[Dim]()
    waiting = [(value, view.dims[value][axis]) for value in filter(None, reversed(node.inputs))]
    while waiting:
        value, length = waiting.pop()
        inner = view.private_source(value)
        if inner and (parts := _parts_in(inner, shape, axis, view)):
            nodes.append(inner)
            waiting += reversed(parts)
        else:
            inputs.append(value)
            lengths.append(length)
    return Sink(tuple(nodes), tuple(inputs), axis, tuple(lengths))


def _parts_in(inner: ir.Node, shape: Shape, axis: int, view: View) -> list[tuple[ir.Value, Dim]]:
    """Give an inner Concat's inputs with their lengths in the outer one, if they lie there whole."""
    own_axis = concat_axis(inner) if is_op(inner, "Concat") and _is_plain(inner, view) else None
    if own_axis is None or core(view.dims[inner.outputs[0]][:own_axis]) != core(shape[:axis]):
        return []
    parts: list[tuple[ir.Value, Dim]] = []
    unit = static_size(shape[axis + 1 :])
    for value in filter(None, inner.inputs):
        size = static_size(view.dims[value][own_axis:])
        if size is None or unit is None or size % unit:
            return []
        parts.append((value, size // unit))
    return parts


def _sum(node: ir.Node, view: View) -> Sink | None:
    dtype, shape = facts.dtype_of(node.outputs[0]), view.dims[node.outputs[0]]
    if dtype is None or not dtype.is_floating_point():
        return None
    nodes, inputs = [node], list[ir.Value]()
    waiting = list(filter(None, reversed(node.inputs)))
    while waiting:
        value = waiting.pop()
        inner = value.producer() if sole_reader(value) and view.dims[value] == shape else None
        if inner and inner in view.nodes and is_op(inner, "Add", "Sum") and _is_plain(inner, view):
            nodes.append(inner)
            waiting += filter(None, reversed(inner.inputs))
        else:
            inputs.append(value)
    is_wide = node.op_type == "Sum" or len(inputs) >= _FEWEST_ADDENDS
    return Sink(tuple(nodes), tuple(inputs)) if is_wide else None
