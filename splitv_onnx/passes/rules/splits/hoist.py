"""The same elementwise op on every piece is one op before the split.

a, b = split(x); Relu(a), Relu(b)  =>  split(Relu(x))
a, b = split(x); a * 2, b * 3      =>  split(x * [2, ..., 3, ...])
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.patterns.activations import activation_after, broadcasts
from splitv_onnx.passes.patterns.cutting import fixed_sizes, value_shaped_as
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rewrite.context import Context, SoundSplit
from splitv_onnx.passes.rewrite.rule import SPLITS, Decline, Plan, Rule
from splitv_onnx.splits.pending import add_split


def _find(node: ir.Node, context: Context) -> Plan | None:
    split = context.split(node)
    if split is None or len(split.outputs) < 2:
        return None
    if split.run_time_sizes is not None and is_op(node, "Split"):
        return None  # A new split would take a -1 among them, which this one refuses.
    opset = context.opset(node)
    return _common_activation(split, opset) or _per_piece_constants(split, opset)


@dataclasses.dataclass(frozen=True)
class _Hoist(Plan):
    split: SoundSplit
    last: list[ir.Node]
    """For each piece, the node whose output the new split takes over."""
    write: Callable[[Builder, ir.Value, ir.Value], object]
    """Adds the op, from the split's input to a given value."""

    def apply(self, editor: Editor) -> None:
        split = self.split
        b = editor.builder(split.node)
        whole = value_shaped_as(b, split.data, {}, "hoisted")
        self.write(b, split.data, whole)
        results = [step.outputs[0] for step in self.last]
        inherit(add_split(b, whole, split.axis, split.written_sizes, results), split.node)
        editor.insert(b, split.node)
        editor.prune(self.last)


def _common_activation(split: SoundSplit, opset: int) -> Plan | None:
    first = activation_after(split.outputs[0], opset)
    if first is None:
        return None
    last, signature = [], first.signature()
    for piece in split.outputs:
        step = activation_after(piece, opset)
        if step is None or step.signature() != signature:
            return None
        last.append(step.nodes[-1])
    is_scaling = len(first.nodes) == 1 and is_op(first.nodes[0], "Mul", "Div")
    if is_scaling and any(is_op(sole_reader(node.outputs[0]), "MatMul") for node in last):
        raise Decline("onnxruntime folds this scaling into the MatMul after it")
    return _Hoist(split, last, first.replay)


def _per_piece_constants(split: SoundSplit, opset: int) -> Plan | None:
    readers, forms, constants = [], set(), []
    for piece in split.outputs:
        reader = sole_reader(piece)
        if reader is None or not has_trait(reader, Trait.BINARY) or len(reader.inputs) != 2:
            return None
        position = reader.inputs.index(piece)
        constant = facts.constant_of(reader.inputs[1 - position])
        if constant is None or not broadcasts(reader, opset):
            return None
        readers.append(reader)
        forms.add((reader.op_type, position))
        constants.append(constant)
    rank, axis = facts.rank_of(split.data), split.axis
    if len(forms) > 1 or rank is None:
        return None
    if not isinstance(facts.dim_of(split.data, axis), int):
        raise Decline(
            "the constants would broadcast a dynamic dimension of 1, which the split refuses"
        )
    op_type, position = forms.pop()
    rows = [_along(c, axis, rank, s) for c, s in zip(constants, fixed_sizes(split), strict=True)]

    def write(b: Builder, data: ir.Value, whole: ir.Value) -> None:
        joined = b.constant(np.concatenate(rows).reshape(-1, *[1] * (rank - 1 - axis)))
        b.node(op_type, [joined, data] if position else [data, joined], [whole])

    return _Hoist(split, readers, write)


def _along(constant: Array, axis: int, rank: int, size: int) -> Array:
    """Give a constant that varies along the axis alone as one number for each position there."""
    shape = (1,) * (rank - constant.ndim) + constant.shape
    if len(shape) > rank or constant.size != shape[axis] or constant.size not in (1, size):
        raise Decline("a piece's constant varies along another axis")
    return np.broadcast_to(constant.ravel(), size)


RULE = Rule("hoist", SPLITS, _find, regroups=True)
