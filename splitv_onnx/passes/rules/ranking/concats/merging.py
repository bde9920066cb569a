"""Pieces that follow from two others: `q - k` needs no weights of its own, where all is finite.

With an infinity in `q`, the source may add it to its opposite, and merged weights would not.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, guards, symbols
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, producer_of
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import may_refuse
from splitv_onnx.passes.rules.ranking.concats.pieces import Piece

_LARGEST = 1e8
"""Products and sums of such numbers stay far from overflowing."""
_MOST_CANCELLING = 8
_DEEPEST = 40


class Derived(NamedTuple):
    piece: Piece
    op_type: str
    left: Piece
    right: Piece


def derived_pieces(pieces: Sequence[Piece], context: Context) -> list[Derived]:
    """Find the sums, differences and products of two other pieces that cannot be infinite."""
    by_origin = {_origin(piece.value, context): piece for piece in pieces}
    found = []
    for piece in pieces:
        node = piece.value.producer()
        if node is None or not is_op(node, "Add", "Sub", "Mul"):
            continue
        pairs = [(v, p) for v in node.inputs if v and (p := by_origin.get(_origin(v, context)))]
        is_alike = pairs[1:] and all(p.columns.shape == piece.columns.shape for _, p in pairs)
        if is_alike and _fills_the_rows(pairs) and bound(piece.value, context) <= _LARGEST:
            found.append(Derived(piece, node.op_type, pairs[0][1], pairs[1][1]))
    bases = {base for each in found for base in (each.left, each.right)}
    return [each for each in found if each.piece not in bases]


def _origin(value: ir.Value, context: Context) -> ir.Value:
    """Give the value that this one only repeats."""
    while (node := value.producer()) and node.inputs and node.inputs[0]:
        if guards.is_guard(node):
            value = node.inputs[0]
            continue
        if not is_op(node, "Expand", "Tile"):
            break
        source = facts.shape_of(node.inputs[0]) or ()
        pairs = zip(source[::-1], (facts.shape_of(value) or ())[::-1], strict=False)
        if not source or not all(old == 1 or symbols.same(old, new) for old, new in pairs):
            break
        if may_refuse(node, context):
            break
        value = node.inputs[0]
    return value


def _fills_the_rows(pairs: Sequence[tuple[ir.Value, Piece]]) -> bool:
    """Tell whether the operands broadcast to their pieces' shape, whenever the pieces have one."""
    rank = facts.rank_of(pairs[0][1].value) or 0
    for axis in range(-rank, 0):
        whole = [facts.same_dim(value, axis, piece.value, axis) for value, piece in pairs]
        short = [facts.dim_of(v, axis) == 1 or (facts.rank_of(v) or rank) < -axis for v, _ in pairs]
        if not any(whole) or not all(map(any, zip(whole, short, strict=True))):
            return False
    return True


def merge(derived: Derived, matrix: Array) -> bool:
    """Add a sum's weights to those of its terms, unless they would drown these in rounding."""
    own, left, right = (p.columns.ravel() for p in (derived.piece, derived.left, derived.right))
    sizes = [np.abs(matrix[columns]).sum(1) for columns in (own, left, right)]
    if derived.op_type == "Mul" or (sizes[0] > _MOST_CANCELLING * np.maximum(*sizes[1:])).any():
        return False
    matrix[left] += matrix[own]
    matrix[right] += matrix[own] * (1 if derived.op_type == "Add" else -1)
    return True


def bound(value: ir.Value | None, context: Context, depth: int = 0) -> float:
    """Give a number that no element exceeds in size, whatever the request. It may be infinite."""
    if value is None or depth > _DEEPEST:
        return math.inf
    if (key := (bound, value)) not in context.memo:
        found = _bound(value, context, depth + 1)
        context.memo[key] = found if found <= _LARGEST else math.inf
    return float(context.memo[key])


def _bound(value: ir.Value, context: Context, depth: int) -> float:
    node, dtype = producer_of(value), facts.dtype_of(value)
    if dtype == ir.DataType.BOOL:
        return 1
    if (array := facts.constant_of(value)) is not None:
        is_number = array.dtype.kind in "fiu" and array.size
        return (
            float(np.abs([float(array.min()), float(array.max())]).max()) if is_number else math.inf
        )
    if node is None or not node.inputs or (node.domain and not context.split(node)):
        return math.inf
    if is_op(node, "Add", "Sub", "Mul", "Concat"):
        bounds = [bound(each, context, depth) for each in node.inputs]
        if is_op(node, "Concat"):
            return max(bounds)
        return math.prod(bounds) if is_op(node, "Mul") else sum(bounds)
    if is_op(node, "Gemm", "MatMul"):
        scales = [abs(node.attributes.get_float(name, 1.0)) for name in ("alpha", "beta")]
        left, right, *bias = (bound(each, context, depth) for each in node.inputs if each)
        inner = facts.dim_of(node.inputs[0] or value, -1 - node.attributes.get_int("transA", 0))
        total = left * right * inner * scales[0] if isinstance(inner, int) else math.inf
        return total + sum(bias) * scales[1]
    is_narrow = dtype != ir.DataType.FLOAT and dtype != ir.DataType.DOUBLE
    if is_op(node, "Pad") or (is_op(node, "Cast") and is_narrow):
        return math.inf
    if (
        has_trait(node, Trait.MOVES_DATA)
        or is_op(node, "Cast", "Neg", "Relu")
        or context.split(node)
    ):
        return bound(node.inputs[0], context, depth)
    is_squashed = (
        is_op(node, "Sigmoid", "Tanh") and bound(node.inputs[0], context, depth) < math.inf
    )
    return 1 if is_squashed else math.inf
