"""Slices and constant Gathers that tile one axis of a tensor are one split.

x[:2], x[2:-3], x[-3:]  =>  split(x, [2, -1, 3])
"""

import dataclasses
import itertools
from collections import defaultdict

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.walking import is_op, is_unused
from splitv_onnx.passes.patterns.cutting import SPELLING, cut
from splitv_onnx.passes.rewrite.context import KEEPS_CHECK, Context
from splitv_onnx.passes.rewrite.rule import Decline, Forward, Plan, Rule
from splitv_onnx.splits.windows import FAR, Window, tiling, window_of
from splitv_onnx.targets.emitting import Target

CAVEAT = (
    "slices: a dynamic dimension shorter than its fixed pieces is now an error, "
    "where Slice gave shorter pieces"
)


def _find(node: ir.Node, context: Context) -> Plan | None:
    data = node.inputs[0] if is_op(node, "Slice", "Gather") and node.inputs else None
    if data is None or (node.graph, data) in context.memo:
        return None
    context.memo[node.graph, data] = node
    by_axis: defaultdict[int, list[Window]] = defaultdict(list)
    for reader in data.consumers():
        if (
            reader.graph is node.graph
            and reader.inputs[0] is data
            and (window := window_of(reader))
        ):
            by_axis[window.axis].append(window)
    if plan := _already_cut(data, [w for windows in by_axis.values() for w in windows], context):
        del context.memo[node.graph, data]
        return plan
    groups = [windows for windows in by_axis.values() if len(windows) > 1]
    if not groups or is_op(data.producer(), "Shape"):  # Runtimes fold a shape's Gathers away.
        return None
    chains = [chain for chain in map(tiling, groups) if chain]
    if not chains:
        raise Decline("the Slices leave gaps or overlap, so a split would copy more")
    if context.target is not Target.CUSTOM:
        chains = [chain for chain in chains if chain[-1].end < FAR]
    if not chains:
        raise Decline("a split would fail on a short dimension, where Slice does not")
    chain = max(chains, key=len)
    return _Tile(
        chain, [w.end - w.start if w.end - w.start < FAR // 2 else spec.REST for w in chain]
    )


def _already_cut(data: ir.Value, windows: list[Window], context: Context) -> Plan | None:
    """Find a Slice that takes what a split beside it copies for no reader."""
    by_place = {(w.axis, w.start, w.end): w for w in windows if not w.drops_axis}
    for split in filter(None, map(context.split, data.consumers() if by_place else ())):
        if split.data is not data or split.sizes is None or spec.REST in split.sizes:
            continue
        edges = itertools.pairwise(itertools.accumulate(split.sizes, initial=0))
        for piece, (start, end) in zip(split.outputs, edges, strict=True):
            window = by_place.get((split.axis, start, end)) if is_unused(piece) else None
            if window and window.node.graph is split.node.graph:
                return Forward(window.node, {window.node.outputs[0]: piece})
    return None


@dataclasses.dataclass(frozen=True)
class _Tile(Plan):
    chain: list[Window]
    sizes: list[int]

    def apply(self, editor: Editor) -> None:
        first = self.chain[0]
        b = editor.builder(first.node)
        outputs = [None if window.drops_axis else window.node.outputs[0] for window in self.chain]
        pieces = cut(b, first.data, first.axis, self.sizes, outputs)
        if spec.REST in self.sizes[1:-1]:
            # On a short dimension these Slices overlap, so cancelling the split would change values.
            b.nodes[-1].metadata_props[KEEPS_CHECK] = "1"
        for window, piece in zip(self.chain, pieces, strict=True):
            piece.meta[SPELLING] = window.node.op_type
            if window.drops_axis:
                b.with_axes("Squeeze", piece, [first.axis], window.node.outputs[0])
        editor.replace([window.node for window in self.chain], b)

    def caveat(self) -> str | None:
        return CAVEAT if spec.REST in self.sizes else None


RULE = Rule("slices", ("Slice", "Gather"), _find)
