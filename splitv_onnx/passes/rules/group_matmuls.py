"""Small layers side by side between a split and a Concat become block-diagonal ones.

Concat(Relu(a @ A), Relu(b @ B))  =>  Relu(ab @ [[A, 0], [0, B]])

The zeros cost multiplications and save nodes, so blocks are kept within a budget.
"""

import dataclasses

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.rules.activations import Activation, activations_after, replay_all
from splitv_onnx.passes.rules.base import SPLITS, Decline, Plan, Rule
from splitv_onnx.passes.rules.context import Context, SoundSplit
from splitv_onnx.passes.rules.cutting import (
    concat_axis,
    cut,
    listed_sizes,
    value_shaped_as,
)
from splitv_onnx.passes.rules.weights import Linear, read_linear, write_linear

CAVEAT = "group-matmuls: a NaN or an infinity in one piece now reaches the others of its group"

_BUDGETS = ((8, 8192), (128, 4096))
"""The most weights that a block may have, by the most rows that it sees."""
_BUDGET_AT_ANY_BATCH = 2048


@dataclasses.dataclass
class _Field:
    """One piece's way to the Concat."""

    index: int
    linear: Linear
    activations: list[Activation]
    concat: ir.Node
    position: int

    @property
    def output(self) -> ir.Value:
        return self.activations[-1].output if self.activations else self.linear.output

    @property
    def nodes(self) -> list[ir.Node]:
        return [*self.linear.nodes, *(node for step in self.activations for node in step.nodes)]

    def follows(self, other: "_Field") -> bool:
        return (
            (self.index, self.position) == (other.index + 1, other.position + 1)
            and self.concat is other.concat
            and [a.signature() for a in self.activations]
            == [a.signature() for a in other.activations]
        )


def _find(node: ir.Node, context: Context) -> Plan | None:
    split = context.split(node)
    if split is None or sum(is_op(sole_reader(p), "Gemm", "MatMul") for p in split.outputs) < 2:
        return None
    fields = _fields(split, context.opset(node))
    if not fields:
        return None
    if fields[0].linear.matrix.dtype != np.float32:
        raise Decline("grouping is known to pay only for float32")
    budget = int(context.variant or _budget(context.typical_rows(split.data)))
    groups = [group for group in _groups(fields, budget) if len(group) > 1]
    if not groups:
        raise Decline("neighbouring layers differ, or are too large to gain from grouping")
    return Grouping(split, groups)


@dataclasses.dataclass(frozen=True)
class Grouping(Plan):
    split: SoundSplit
    groups: list[list[_Field]]

    def apply(self, editor: Editor) -> None:
        _rewrite(self.split, self.groups, editor)

    def caveat(self) -> str:
        return CAVEAT


def _budget(rows: int | None) -> int:
    fitting = (budget for most, budget in _BUDGETS if rows is not None and rows <= most)
    return next(fitting, _BUDGET_AT_ANY_BATCH)


def _fields(split: SoundSplit, opset: int) -> list[_Field]:
    last_axis = facts.front_axis(split.data, -1)
    fields, objection = [], None
    for index, piece in enumerate(split.outputs):
        layer = sole_reader(piece)
        if layer is None or not is_op(layer, "Gemm", "MatMul") or layer.inputs[0] is not piece:
            continue
        try:
            linear = read_linear(layer)
        except Decline as reason:
            objection = reason
            continue
        activations = activations_after(linear.output, opset)
        output = activations[-1].output if activations else linear.output
        concat = sole_reader(output)
        if concat and is_op(concat, "Concat") and concat_axis(concat) == last_axis == split.axis:
            ((_, position),) = output.uses()
            fields.append(_Field(index, linear, activations, concat, position))
    if objection and len(fields) < 2:
        raise objection
    return fields


def _groups(fields: list[_Field], budget: int) -> list[list[_Field]]:
    """Fill each group greedily. No two results fit together, so a second run changes nothing."""
    groups: list[list[_Field]] = []
    extent = np.zeros(2, int)
    for field in fields:
        extent += field.linear.matrix.shape
        if groups and field.follows(groups[-1][-1]) and extent.prod() <= budget:
            groups[-1].append(field)
        else:
            groups.append([field])
            extent[:] = field.linear.matrix.shape
    return groups


def _rewrite(split: SoundSplit, groups: list[list[_Field]], editor: Editor) -> None:
    leading = {group[0].index: group for group in groups}
    absorbed = {field.index for group in groups for field in group[1:]}
    kept = [index for index in range(len(split.outputs)) if index not in absorbed]
    old_sizes = listed_sizes(split)
    sizes = [
        sum(len(field.linear.matrix) for field in leading[i]) if i in leading else old_sizes[i]
        for i in kept
    ]
    b = editor.builder(split.node)
    outputs = [None if index in leading else split.outputs[index] for index in kept]
    pieces = cut(b, split.data, split.axis, sizes, outputs)
    inherit(b.nodes[-1], split.node)
    results: dict[ir.Value | None, ir.Value | None] = {}
    for index, piece in zip(kept, pieces, strict=True):
        if group := leading.get(index):
            results |= dict.fromkeys(field.output for field in group)
            results[group[0].output] = _block(b, group, piece)
    editor.insert(b, split.node)
    for concat in {group[0].concat: None for group in groups}:
        editor.set_inputs(concat, list(filter(None, (results.get(v, v) for v in concat.inputs))))
    editor.release(results)


def extent_of(group: list[_Field]) -> tuple[int, int]:
    height, width = np.sum([field.linear.matrix.shape for field in group], axis=0).tolist()
    return height, width


def _block(b: Builder, group: list[_Field], source: ir.Value) -> ir.Value:
    height, width = extent_of(group)
    matrix, bias = np.zeros((height, width), np.float32), np.zeros(width, np.float32)
    row = column = 0
    for linear in (field.linear for field in group):
        rows, columns = linear.matrix.shape
        matrix[row : row + rows, column : column + columns] = linear.matrix
        bias[column : column + columns] = 0 if linear.bias is None else linear.bias
        row, column = row + rows, column + columns
    has_bias = any(field.linear.bias is not None for field in group)
    product = value_shaped_as(b, source, {-1: width}, "block")
    write_linear(b, source, matrix, bias if has_bias else None, product, facts.rank_of(source) == 2)
    result = value_shaped_as(b, product, {}, "group") if group[0].activations else product
    replay_all(b, group[0].activations, product, result)
    return result


RULE = Rule(
    "group-matmuls", SPLITS, _find, regroups=True, can_lose=True, variants=(512, 2048, 8192, 32768)
)
