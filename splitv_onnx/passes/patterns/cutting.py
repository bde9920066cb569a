"""Cutting and joining tensors, as rules read it and write it."""

import dataclasses
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, inherit, user_op
from splitv_onnx.passes.rewrite.context import SoundSplit
from splitv_onnx.passes.rewrite.rule import Decline, Plan
from splitv_onnx.splits.pending import add_split

SPELLING = "splitv.spelling"
"""On a piece that a rule made: the op type that the user's model had for it."""


def listed_sizes(split: SoundSplit) -> tuple[int, ...]:
    if split.sizes is None:
        raise Decline("the sizes are known only at run time")
    return split.sizes


def fixed_sizes(split: SoundSplit) -> tuple[int, ...]:
    if spec.REST in listed_sizes(split):
        raise Decline("one size depends on a dynamic dimension")
    return listed_sizes(split)


def concat_axis(node: ir.Node) -> int | None:
    axis = node.attributes.get("axis")
    if axis is None or not isinstance(axis.value, int):
        return None
    return facts.front_axis(node.outputs[0], axis.value)


def value_shaped_as(
    b: Builder, other: ir.Value, lengths: Mapping[int, spec.Dim], label: str
) -> ir.Value:
    """Make a value of another's type and shape, but for the lengths of some axes."""
    value, shape = b.value(label), facts.shape_of(other)
    if shape:
        changed = {axis % len(shape): length for axis, length in lengths.items()}
        shape = tuple(changed.get(axis, dim) for axis, dim in enumerate(shape))
    facts.remember(value, facts.dtype_of(other), shape)
    return value


def cut(
    b: Builder,
    data: ir.Value,
    axis: int,
    sizes: Sequence[int],
    outputs: Sequence[ir.Value | None] | None = None,
) -> list[ir.Value]:
    pieces = [
        output or value_shaped_as(b, data, {axis: None if size == spec.REST else size}, "piece")
        for size, output in zip(sizes, outputs or [None] * len(sizes), strict=True)
    ]
    add_split(b, data, axis, tuple(sizes), pieces)
    return pieces


def join(b: Builder, parts: Sequence[ir.Value], axis: int) -> ir.Value:
    if len(parts) == 1:
        return parts[0]
    lengths = [facts.dim_of(part, axis) for part in parts]
    numbers = [length for length in lengths if isinstance(length, int)]
    total = sum(numbers) if numbers == lengths else None
    joined = value_shaped_as(b, parts[0], {axis: total}, "joined")
    b.node("Concat", parts, [joined], axis=axis)
    return joined


@dataclasses.dataclass(frozen=True)
class Recut(Plan):
    """Put a split by other sizes in this one's place."""

    split: SoundSplit
    sizes: Sequence[int]
    outputs: Sequence[ir.Value | None]
    """None asks for a new piece."""
    absorbed: Sequence[ir.Node] = ()
    """Other nodes whose outputs the new split takes over."""

    def write(self, editor: Editor) -> list[ir.Value]:
        node = self.split.node
        b = editor.builder(node)
        pieces = cut(b, self.split.data, self.split.axis, self.sizes, self.outputs)
        inherit(b.nodes[-1], node)
        editor.replace([node, *self.absorbed], b)
        return pieces

    def apply(self, editor: Editor) -> None:
        self.write(editor)


def spelling_of(value: ir.Value) -> str:
    """Name the op that makes a value as the user's model did, for a report."""
    node = value.producer()
    op_type = "Split" if node is None or "Split" in node.op_type else user_op(node)
    return str(value.meta.get(SPELLING, op_type))
