"""The same elementwise op on every piece is one op before the split.

a, b = split(x); Relu(a), Relu(b)  =>  split(Relu(x))
a, b = split(x); a * 2, b * 3      =>  split(x * [2, ..., 3, ...])
"""

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import inherit
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.rules.activations import activation_after
from splitv_onnx.passes.rules.base import Context, Decline, axis_of, fixed_sizes, like
from splitv_onnx.passes.rules.weights import Array
from splitv_onnx.splits.pending import add_split
from splitv_onnx.splits.record import Split


def apply(node: ir.Node, context: Context) -> bool:
    split = context.split(node)
    if split is None or len(split.outputs) < 2:
        return False
    b = context.editor.builder(node)
    whole = like(b, split.data, {}, "hoisted")
    last = _hoist_activation(b, split, whole) or _hoist_per_piece_constants(b, split, whole)
    if not last:
        return False
    results = [step.outputs[0] for step in last]
    inherit(add_split(b, whole, axis_of(split), split.sizes, results), node)
    context.editor.insert(b, node)
    context.editor.prune(last)
    return True


def _hoist_activation(b: Builder, split: Split, whole: ir.Value) -> list[ir.Node]:
    """Apply the pieces' common activation to the whole, and give the nodes that it replaces."""
    first = activation_after(split.outputs[0])
    if first is None:
        return []
    last, signature = [], first.signature()
    for piece in split.outputs:
        step = activation_after(piece)
        if step is None or step.signature() != signature:
            return []
        last.append(step.nodes[-1])
    is_scaling = len(first.nodes) == 1 and is_op(first.nodes[0], "Mul", "Div")
    if is_scaling and any(is_op(sole_reader(node.outputs[0]), "MatMul") for node in last):
        raise Decline("onnxruntime folds this scaling into the MatMul after it")
    first.replay(b, split.data, whole)
    return last


def _hoist_per_piece_constants(b: Builder, split: Split, whole: ir.Value) -> list[ir.Node]:
    readers, forms, constants = [], set(), []
    for piece in split.outputs:
        reader = sole_reader(piece)
        if reader is None or not has_trait(reader, Trait.BINARY) or len(reader.inputs) != 2:
            return []
        position = reader.inputs.index(piece)
        constant = facts.constant_of(reader.inputs[1 - position])
        if constant is None:
            return []
        readers.append(reader)
        forms.add((reader.op_type, position))
        constants.append(constant)
    rank = facts.rank_of(split.data)
    if len(forms) > 1 or rank is None:
        return []
    op_type, position = forms.pop()
    axis = axis_of(split)
    rows = [_along(c, axis, rank, s) for c, s in zip(constants, fixed_sizes(split), strict=True)]
    joined = b.constant(np.concatenate(rows).reshape(-1, *[1] * (rank - 1 - axis)))
    b.node(op_type, [joined, split.data] if position else [split.data, joined], [whole])
    return readers


def _along(constant: Array, axis: int, rank: int, size: int) -> Array:
    """Give a constant that varies along the axis alone as one number for each position there."""
    shape = (1,) * (rank - constant.ndim) + constant.shape
    if len(shape) > rank or constant.size != shape[axis] or constant.size not in (1, size):
        raise Decline("a piece's constant varies along another axis")
    return np.broadcast_to(constant.ravel(), size)
