"""SplitMatMul in standard ops: one batched MatMul of the layers, padded to the largest.

The data is transposed, so that each Gather copies whole rows. Padding on both sides of the product
is a zero of its own, never a neighbour's column, so that a NaN stays in its piece.
"""

import enum
import math

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain.bodies import Body, Branch, Expr
from splitv_onnx.graph import facts

_INTS, _FLOAT = ir.AttributeType.INTS, ir.AttributeType.FLOAT
_ALLOW_ZERO_OPSET = 14


class Activation(enum.IntEnum):
    NONE = 0
    RELU = 1
    SIGMOID = 2
    TANH = 3
    LEAKY_RELU = 4
    GELU = 5
    GELU_TANH = 6
    SILU = 7


def meaning(f: Body, data: ir.Value, weights: ir.Value, bias: ir.Value) -> Expr:
    starts, depths, widths = (f.attribute(name, _INTS) for name in ("starts", "depths", "widths"))
    deepest, widest, width = f.largest(depths), f.largest(widths), f.ReduceSum(widths)

    columns = f.Transpose(f.Flatten(data, axis=-1), perm=[1, 0])
    is_read = f.Less(f.indices(deepest), f.Unsqueeze(depths, [1]))
    padded = f.choose(f.any(f.Not(is_read)), lambda f: f.Pad(columns, [0, 0, 1, 0]), columns)
    read = f.Where(is_read, f.Add(f.Unsqueeze(starts, [1]), f.indices(deepest)), -1)
    products = f.MatMul(_matrices(f, f.known(weights), depths, widths), f.Gather(padded, read))

    rows = f.Flatten(products, axis=2)
    layers, places = f.spread(widths)
    kept = f.Add(f.Mul(layers, widest), places)
    joined = f.choose(f.any(f.Less(widths, widest)), lambda f: f.Gather(rows, kept), rows)
    linear = f.Transpose(joined, perm=[1, 0])
    # Of the right length even where there is none.
    addend = f.Slice(f.Concat(f.known(bias), f.Expand(0.0, width), axis=0), [0], width)
    biased = f.choose(f.any(f.Greater(f.shape(bias), 0)), lambda f: f.Add(linear, addend), linear)
    return _with_leading_axes(f, _activate(f, biased), data, width)


def _with_leading_axes(f: Body, matrix: Expr, data: ir.Value, width: Expr) -> Expr:
    if facts.rank_of(data) == 2:
        return matrix
    leading = f.Slice(f.Shape(data), [0], [-1])
    if f.is_function and f.opset >= _ALLOW_ZERO_OPSET:
        return f.Reshape(matrix, f.Concat(leading, width, axis=0), allowzero=1)
    # To Reshape, a 0 would mean the matrix's own dimension, and only one length can be -1.
    is_empty, dims = f.Equal(leading, 0), facts.shape_of(data)
    if dims is not None and sum(not isinstance(dim, int) or not dim for dim in dims[:-1]) < 2:
        return f.Reshape(matrix, f.Concat(f.Where(is_empty, -1, leading), width, axis=0))
    is_first = f.Equal(f.CumSum(f.cast(is_empty, ir.DataType.INT32), 0), np.ones(1, np.int32))
    lengths = f.Where(is_empty, f.Where(is_first, -1, 1), leading)
    shaped = f.Reshape(matrix, f.Concat(lengths, width, axis=0))
    return f.Expand(shaped, f.Concat(leading, width, axis=0))


def _matrices(f: Body, weights: Expr, depths: Expr, widths: Expr) -> Expr:
    """Give [layers, widest, deepest]."""
    sizes = f.Mul(depths, widths)
    first, depth, width = (
        f.Unsqueeze(each, [1, 2]) for each in (f.Sub(f.CumSum(sizes, 0), sizes), depths, widths)
    )
    row, column = f.indices(f.largest(depths)), f.Unsqueeze(f.indices(f.largest(widths)), [1])
    is_inside = f.And(f.Less(row, depth), f.Less(column, width))
    positions = f.Where(is_inside, f.Add(f.Add(first, column), f.Mul(row, width)), -1)
    return f.Gather(f.Concat(weights, np.zeros(1, np.float32), axis=0), positions)


def _activate(f: Body, x: Expr) -> Expr:
    def times_half_step(f: Body, step: Expr) -> Expr:
        return f.Mul(f.Mul(x, 0.5), f.Add(step, 1.0))

    def gelu_tanh(f: Body) -> Expr:
        cubic = f.Add(x, f.Mul(f.Mul(f.Mul(x, x), x), 0.044715))
        return times_half_step(f, f.Tanh(f.Mul(cubic, math.sqrt(2 / math.pi))))

    branches: dict[Activation, Branch] = {
        Activation.RELU: lambda f: f.Relu(x),
        Activation.SIGMOID: lambda f: f.Sigmoid(x),
        Activation.TANH: lambda f: f.Tanh(x),
        Activation.LEAKY_RELU: lambda f: f.LeakyRelu(x, alpha=f.forwarded("alpha", _FLOAT)),
        Activation.GELU: lambda f: times_half_step(f, f.Erf(f.Div(x, math.sqrt(2)))),
        Activation.GELU_TANH: gelu_tanh,
        Activation.SILU: lambda f: f.Mul(x, f.Sigmoid(x)),
    }
    chosen = f.attribute("activation", ir.AttributeType.INT)
    result = x
    for activation, branch in branches.items():
        result = f.choose(f.Equal(chosen, activation), branch, result)
    return result
