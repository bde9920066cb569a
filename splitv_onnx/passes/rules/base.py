"""What a rule is, and what it works with."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.splits.pending import add_split
from splitv_onnx.splits.reading import read_split, resolved_sizes
from splitv_onnx.splits.record import Spelling, Split

FAR = 2**50
"""Stands for a dynamic length, so that positions from its two ends never meet."""


class Decline(Exception):
    """The pattern is there, and this is why it is left alone."""


@dataclasses.dataclass(frozen=True)
class Choices:
    """Overrides of the built-in judgement of what pays, for measurements to try."""

    block_budget: int | None = None
    always_push_up: bool = False
    always_slice: bool = False


class Context:
    """One rule's sweep over a model."""

    def __init__(self, editor: Editor, choices: Choices) -> None:
        self.editor = editor
        self.choices = choices
        self.caveats: set[str] = set()
        self.seen: dict[object, ir.Node] = {}
        """For a rule to remember what it has met."""
        self._splits: dict[ir.Node, tuple[object, Split | None]] = {}

    def split(self, node: ir.Node | None) -> Split | None:
        """Read a sound split, with its axis from the front and its sizes resolved if possible."""
        if node is None or "Split" not in node.op_type or not self.editor.is_live(node):
            return None
        if node not in self._splits or self._splits[node][0] is not node.inputs:
            self._splits[node] = node.inputs, self._read(node)
        return self._splits[node][1]

    def _read(self, node: ir.Node) -> Split | None:
        split = read_split(node, self.editor.scope(node), self.editor.model)
        if split is None or split.spelling is Spelling.SEQUENCE or split.is_refused:
            return None
        if not isinstance(split.axis, int):
            return None
        axis = facts.front_axis(split.data, split.axis)
        return dataclasses.replace(split, axis=axis, sizes=resolved_sizes(split))

    def recut(
        self, split: Split, sizes: Sequence[int], outputs: Sequence[ir.Value | None]
    ) -> list[ir.Value]:
        """Put a split by other sizes in this one's place. None asks for a new piece."""
        b = self.editor.builder(split.node)
        pieces = cut(b, split.data, axis_of(split), sizes, outputs)
        inherit(b.nodes[-1], split.node)
        self.editor.replace([split.node], b)
        return pieces


@dataclasses.dataclass(frozen=True)
class Rule:
    name: str
    apply: Callable[[ir.Node, Context], bool]
    """Rewrite at this node and return True. Else return False or raise Decline, with no node made."""
    can_lose: bool = False
    """Whether it makes some models slower, and so weighs the shapes."""
    regroups: bool = False
    """Whether results may round differently afterwards."""


def axis_of(split: Split) -> int:
    assert isinstance(split.axis, int)
    return split.axis


def listed_sizes(split: Split) -> tuple[int, ...]:
    """Give the sizes as numbers, one of which may be -1."""
    if not isinstance(split.sizes, tuple):
        raise Decline("the sizes are known only at run time")
    return split.sizes


def fixed_sizes(split: Split) -> tuple[int, ...]:
    if spec.REST in listed_sizes(split):
        raise Decline("one size depends on a dynamic dimension")
    return listed_sizes(split)


def merged_size(sizes: Sequence[int]) -> int:
    return spec.REST if spec.REST in sizes else sum(sizes)


def concat_axis(node: ir.Node) -> int | None:
    axis = node.attributes.get("axis")
    if axis is None or not isinstance(axis.value, int):
        return None
    return facts.front_axis(node.outputs[0], axis.value)


def like(b: Builder, model: ir.Value, lengths: Mapping[int, spec.Dim], label: str) -> ir.Value:
    """Make a value of another's type and shape, but for the lengths of some axes."""
    value, shape = b.value(label), facts.shape_of(model)
    if shape:
        changed = {axis % len(shape): length for axis, length in lengths.items()}
        shape = tuple(changed.get(axis, dim) for axis, dim in enumerate(shape))
    facts.remember(value, facts.dtype_of(model), shape)
    return value


def cut(
    b: Builder,
    data: ir.Value,
    axis: int,
    sizes: Sequence[int],
    outputs: Sequence[ir.Value | None] | None = None,
) -> list[ir.Value]:
    pieces = [
        output or like(b, data, {axis: None if size == spec.REST else size}, "piece")
        for size, output in zip(sizes, outputs or [None] * len(sizes), strict=True)
    ]
    add_split(b, data, axis, tuple(sizes), pieces)
    return pieces


def join(b: Builder, parts: Sequence[ir.Value], axis: int) -> ir.Value:
    if len(parts) == 1:
        return parts[0]
    lengths = [facts.dim_of(part, axis) for part in parts]
    numbers = [length for length in lengths if isinstance(length, int)]
    joined = like(b, parts[0], {axis: sum(numbers) if numbers == lengths else None}, "joined")
    b.node("Concat", parts, [joined], axis=axis)
    return joined
