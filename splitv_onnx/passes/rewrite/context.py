"""What a rule may look at while it matches. Nothing here can edit the model."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts, joined
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.walking import Scope, all_nodes, is_op
from splitv_onnx.shapes import workload
from splitv_onnx.splits.reading import read_split, resolved_sizes
from splitv_onnx.splits.record import Sizes, Spelling
from splitv_onnx.targets.emitting import Target

Variant = int | str
ALWAYS = "always"
"""The variant that applies a rule wherever it holds, whether or not it seems to pay."""


@dataclasses.dataclass(frozen=True)
class SoundSplit:
    """A split as rules see it: repaired, one node, on a fixed axis."""

    node: ir.Node
    data: ir.Value
    axis: int
    """From the front, if the rank is known."""
    outputs: tuple[ir.Value, ...]
    written_sizes: Sizes
    """In whatever form they have, for a rule that only passes them on."""

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """Give the sizes if they are numbers. On a dynamic dimension one may be -1."""
        return self.written_sizes if isinstance(self.written_sizes, tuple) else None

    @property
    def run_time_sizes(self) -> ir.Value | None:
        return self.written_sizes if isinstance(self.written_sizes, ir.Value) else None


class Context:
    def __init__(
        self,
        editor: Editor,
        target: Target | None,
        rule_names: Collection[str],
        is_on_card: bool = False,
    ) -> None:
        self._editor = editor
        self.model = editor.model
        self.target = target
        self.rule_names = rule_names
        self.is_on_card = is_on_card
        self.variant: Variant | None = None
        self.memo: dict[object, Any] = {}
        """For a rule to remember what it has met. It is emptied before another rule's turn."""
        self.lasting: dict[object, ir.Node] = {}
        """Nodes that a rule has met, which outlast its turn, and may since have changed."""
        self._peaks: dict[ir.Value, tuple[ir.TensorProtocol | None, float]] = {}
        self._splits: dict[ir.Node, SoundSplit | None] = {}
        self._typical_lengths = _typical_lengths(editor.model)

    def start_turn(self, variant: Variant | None) -> None:
        self.variant, self.memo = variant, {}

    def forget(self, node: ir.Node) -> None:
        self._splits.pop(node, None)

    def scope(self, node: ir.Node) -> Scope:
        return self._editor.scope(node)

    def opset(self, node: ir.Node) -> int:
        return self._editor.opset(node)

    def is_live(self, node: ir.Node) -> bool:
        return self._editor.is_live(node)

    def split(self, node: ir.Node | None) -> SoundSplit | None:
        if node is None or "Split" not in node.op_type or not self.is_live(node):
            return None
        if node not in self._splits:
            self._splits[node] = self._read(node)
        return self._splits[node]

    def _read(self, node: ir.Node) -> SoundSplit | None:
        split = read_split(node, self.scope(node), self.model)
        if split is None or split.spelling in (Spelling.SEQUENCE, Spelling.EXPANDED):
            return None
        if split.is_refused or not isinstance(split.axis, int):
            return None
        axis = facts.front_axis(split.data, split.axis)
        # Sizes that the model works out stay so until `rest` has seen that no check goes with them.
        sizes = computed_sizes(node) or resolved_sizes(split)
        return SoundSplit(node, split.data, axis, split.outputs, sizes)

    def peak_of(self, weights: ir.Value) -> float:
        """Tables may take gigabytes, so each is read once."""
        stored, known = facts.stored_tensor(weights), self._peaks.get(weights)
        if known is None or known[0] is not stored:
            known = self._peaks[weights] = stored, joined.peak_of(stored)
        return known[1]

    def typical_shape(self, value: ir.Value) -> spec.Shape | None:
        """Give the shape at `--shape`. It may guide a choice, and never justify a rewrite."""
        shape = workload.typical_shape(value)
        return shape and tuple(self._typical_lengths.get(dim, dim) for dim in shape)

    def typical_rows(self, value: ir.Value) -> int | None:
        """Count the positions along all axes but the last."""
        rows = 1
        for dim in (self.typical_shape(value) or (None, None))[:-1]:
            if not isinstance(dim, int):
                return None
            rows *= dim
        return rows


def computed_sizes(split: ir.Node) -> ir.Value | None:
    sizes = source = split.inputs[1] if split.inputs[1:] else None
    if source and (cast := source.producer()) and is_op(cast, "Cast"):
        source = cast.inputs[0]
    return sizes if source and facts.stored_tensor(source) is None else None


def _typical_lengths(model: ir.Model) -> Mapping[spec.Dim, int]:
    """Give the typical length of each named dimension, for the values that rules will make."""
    lengths: dict[spec.Dim, int] = {}
    for value in (*model.graph.inputs, *(v for node in all_nodes(model) for v in node.outputs)):
        shape, typical = facts.shape_of(value) or (), workload.typical_shape(value) or ()
        if shape is not typical:
            for dim, length in zip(shape, typical, strict=False):
                if isinstance(dim, str) and isinstance(length, int):
                    lengths.setdefault(dim, length)
    return lengths
