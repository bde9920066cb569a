"""Short ways to write the nodes that the forms of a bag share, at any opset from 11."""

from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder

END = 2**63 - 1
FLOAT, INT64 = ir.DataType.FLOAT, ir.DataType.INT64
_INTEGER_EXTREMES_OPSET = 12
_SHAPE_RANGE_OPSET = 15

Branch = Callable[[Builder], Sequence[ir.Value]]


def reshape(b: Builder, data: ir.Value, *shape: int) -> ir.Value:
    return b.op("Reshape", data, b.integers(shape))


def transposed(b: Builder, matrix: ir.Value) -> ir.Value:
    return b.op("Transpose", matrix, perm=[1, 0])


def cut(b: Builder, data: ir.Value, start: int, end: int, axis: int = 0) -> ir.Value:
    b.slice(data, axis, start, end, part := b.value("part"))
    return part


def concat(b: Builder, *parts: ir.Value, axis: int = 0) -> ir.Value:
    return b.op("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]


def cast(b: Builder, value: ir.Value, to: ir.DataType) -> ir.Value:
    return value if facts.dtype_of(value) == to else b.op("Cast", value, to=to)


def measured(b: Builder, tensor: ir.Value, axis: int) -> ir.Value:
    """Give a dimension, as a vector of one."""
    facts.undeclare_doubtful([tensor])
    if facts.rank_of(tensor) == 1:
        return b.op("Shape", tensor)
    if b.opset >= _SHAPE_RANGE_OPSET:
        return b.op("Shape", tensor, start=axis, end=axis + 1)
    return cut(b, b.op("Shape", tensor), axis, axis + 1)


def least(b: Builder, one: ir.Value, other: ir.Value) -> ir.Value:
    if b.opset >= _INTEGER_EXTREMES_OPSET:
        return b.op("Min", one, other)
    return b.op("Where", b.op("Less", one, other), one, other)


def greatest(b: Builder, one: ir.Value, other: ir.Value) -> ir.Value:
    if b.opset >= _INTEGER_EXTREMES_OPSET:
        return b.op("Max", one, other)
    return b.op("Where", b.op("Less", one, other), other, one)


def indices(b: Builder, count: ir.Value) -> ir.Value:
    return b.op("Range", b.integers(0), count, b.integers(1))


def total(b: Builder, integers: ir.Value) -> ir.Value:
    """Add up a tensor, which may be empty: older onnxruntimes cannot reduce nothing."""
    return b.op("ReduceSum", concat(b, reshape(b, integers, -1), b.integers([0])), keepdims=0)


def choose(b: Builder, condition: ir.Value, then: Branch, otherwise: Branch) -> Sequence[ir.Value]:
    """Add an If."""
    graphs: dict[str, Any] = {}
    for name, branch in (("then_branch", then), ("else_branch", otherwise)):
        inner = b.nested()
        outputs = [
            value if value.producer() in inner.nodes else inner.op("Identity", value)
            for value in branch(inner)
        ]
        graphs[name] = ir.Graph([], outputs, nodes=inner.nodes, name=b.name(name))
    return b.node("If", [condition], len(outputs), **graphs).outputs
