"""Matrix products that are spelled so that a runtime does them piecemeal.

ReduceSum(a[n, 5, 1, 8] * b[n, 1, 7, 8], 3)  =>  a[n, 5, 8] @ b[n, 7, 8]^T
W[32, 400] @ x[n, 400, 1]                    =>  x[n, 400] @ W^T
Einsum("ni,ihe->nhe", x, experts)            =>  x @ experts[i, h * e]
"""

import dataclasses
import math

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.passes.patterns.weights import Array, own_weights
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import Plan
from splitv_onnx.passes.rules.ranking.dots.reading import Dots
from splitv_onnx.shapes.einsum import read_equation

_NO_BIAS_OPSET = 11
_FEWEST_PRODUCTS = 1024
"""For each row."""


def every_pair(dots: Dots) -> Plan | None:
    for left, right in (dots.operands, dots.operands[::-1]):
        one, other = (facts.shape_of(value) or () for value in (left, right))
        if dots.axis != 3 or {len(one), len(other)} != {4} or (one[2], other[1]) != (1, 1):
            continue
        sizes = [dim if isinstance(dim, int) else 0 for dim in (one[1], other[2], one[3])]
        is_proven = facts.same_dim(left, 0, right, 0) and one[3] == other[3]
        if is_proven and min(sizes) > 1 and math.prod(sizes) >= _FEWEST_PRODUCTS:
            return _EveryPair(dots.total, left, right)
    return None


@dataclasses.dataclass(frozen=True)
class _EveryPair(Plan):
    total: ir.Node
    left: ir.Value
    right: ir.Value

    def apply(self, editor: Editor) -> None:
        b, output = editor.builder(self.total), self.total.outputs[0]
        flipped = b.op("Transpose", b.with_axes("Squeeze", self.right, [1]), perm=[0, 2, 1])
        result = b.op("MatMul", b.with_axes("Squeeze", self.left, [2]), flipped)
        if facts.rank_of(output) == 4:
            b.with_axes("Unsqueeze", result, [3])
        b.rename_last(output)
        inherit(b.nodes[-1], self.total)
        editor.replace([self.total], b)


def by_column(product: ir.Node, context: Context) -> Plan | None:
    weights, columns = product.inputs
    stored = facts.stored_tensor(weights) if weights else None
    if stored is None or columns is None or context.opset(product) < _NO_BIAS_OPSET:
        return None
    if stored.dtype != ir.DataType.FLOAT or len(stored.shape) != 2:
        return None
    rows, *others = facts.shape_of(columns) or (1,)
    is_fit = rows != 1 and others == [stored.shape[1], 1] and stored.size >= _FEWEST_PRODUCTS
    return _ByRow(product, columns) if is_fit else None


@dataclasses.dataclass(frozen=True)
class _ByRow(Plan):
    product: ir.Node
    columns: ir.Value

    def apply(self, editor: Editor) -> None:
        b = editor.builder(self.product)
        rows = b.with_axes("Squeeze", self.columns, [2])
        result = b.op("Gemm", rows, self.product.inputs[0], transB=1)
        inherit(b.nodes[-1], self.product)
        b.with_axes("Unsqueeze", result, [2], self.product.outputs[0])
        editor.replace([self.product], b)


def stacked_layers(einsum: ir.Node) -> Plan | None:
    """The experts of a mixture often share one tensor of weights."""
    data, weights = einsum.inputs if len(einsum.inputs) == 2 else (None, None)
    stored, equation = (
        facts.stored_tensor(weights) if weights else None,
        einsum.attributes.get("equation"),
    )
    if data is None or stored is None or equation is None or equation.is_ref():
        return None
    if stored.dtype != ir.DataType.FLOAT or stored.size < _FEWEST_PRODUCTS:
        return None
    if (facts.rank_of(data), len(stored.shape)) != (2, 3):
        return None
    try:
        ((rows, inner), own), result = read_equation(equation.as_string(), [2, 3])
    except ValueError:
        return None
    order = [inner, *result[1:]]
    if result[:1] != [rows] or len({rows, *order}) != 4 or sorted(order) != sorted(own):
        return None
    array = own_weights(weights).transpose([own.index(label) for label in order])
    return _OneLayer(einsum, array) if facts.dim_of(data, 1) == len(array) else None


@dataclasses.dataclass(frozen=True)
class _OneLayer(Plan):
    einsum: ir.Node
    weights: Array

    def apply(self, editor: Editor) -> None:
        b, (depth, *others) = editor.builder(self.einsum), self.weights.shape
        matrix = b.constant(self.weights.reshape(depth, -1), "weights")
        rows = b.op("MatMul", self.einsum.inputs[0], matrix)
        inherit(b.nodes[-1], self.einsum)
        b.node("Reshape", [rows, b.integers([0, *others])], self.einsum.outputs)
        editor.replace([self.einsum], b)
