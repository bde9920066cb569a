"""Matrix products that are spelled so that a runtime does them piecemeal.

ReduceSum(a[n, 5, 1, 8] * b[n, 1, 7, 8], 3)  =>  a[n, 5, 8] @ b[n, 7, 8]^T
W[32, 400] @ x[n, 400, 1]                    =>  x[n, 400] @ W^T
"""

import dataclasses
import math

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import Plan
from splitv_onnx.passes.rules.ranking.dots.reading import Dots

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
