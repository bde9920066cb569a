"""Slices and constant Gathers that tile one axis of a tensor are one split.

x[:2], x[2:-3], x[-3:] of 9 rows  =>  split(x, [2, 4, 3])
"""

import dataclasses
import itertools

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.walking import is_op, is_unused
from splitv_onnx.passes.batching.program import forks
from splitv_onnx.passes.patterns import ranges
from splitv_onnx.passes.patterns.cutting import SPELLING, cut
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import (
    keep_checks,
    loses_no_check,
)
from splitv_onnx.passes.rewrite.rule import Decline, Forward, Plan, Rule
from splitv_onnx.splits.windows import FAR, Window, tiling, windows_in
from splitv_onnx.targets.emitting import Target


def _find(node: ir.Node, context: Context) -> Plan | None:
    data = node.inputs[0] if is_op(node, "Slice", "Gather") and node.inputs else None
    if data is None or (node.graph, data) in context.memo:
        return None
    context.memo[node.graph, data] = node
    by_axis = windows_in(node.graph, data)
    if plan := _already_cut(data, [w for windows in by_axis for w in windows], context):
        del context.memo[node.graph, data]
        return plan
    groups = [windows for windows in by_axis if len(windows) > 1]
    if not groups or is_op(data.producer(), "Shape"):  # Runtimes fold a shape's Gathers away.
        return None
    chains = [chain for chain in map(tiling, groups) if chain]
    if not chains:
        raise Decline("the Slices leave gaps or overlap, so a split would copy more")
    chains = [chain for chain in chains if chain[-1].end < FAR]
    if not chains:
        raise Decline("a split would fail on a short dimension, where Slice does not")
    # onnxruntime makes this Split itself, unless the Slices have moved into an If.
    has_moved = forks.is_for_many_rows(context.scope(node).graph)
    if context.target in (Target.STANDARD, Target.AUTO) and ranges.is_raw(data) and not has_moved:
        raise Decline("as a Split, all the input's columns would get one scale from a quantizer")
    chain = max(chains, key=len)
    nodes = [window.node for window in chain]
    keep_checks(context, nodes, [data])
    return _Tile(chain, [window.end - window.start for window in chain])


def _already_cut(data: ir.Value, windows: list[Window], context: Context) -> Plan | None:
    """Find a Slice that takes what a split beside it copies for no reader."""
    by_place = {(w.axis, w.start, w.end): w for w in windows if not w.drops_axis}
    for split in filter(None, map(context.split, data.consumers() if by_place else ())):
        if split.data is not data or split.sizes is None or spec.REST in split.sizes:
            continue
        edges = itertools.pairwise(itertools.accumulate(split.sizes, initial=0))
        for piece, (start, end) in zip(split.outputs, edges, strict=True):
            window = by_place.get((split.axis, start, end)) if is_unused(piece) else None
            is_beside = window and window.node.graph is split.node.graph
            if (
                window
                and is_beside
                and loses_no_check(context, [window.node], [data], [window.node])
            ):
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
        for window, piece in zip(self.chain, pieces, strict=True):
            piece.meta[SPELLING] = window.node.op_type
            if window.drops_axis:
                b.with_axes("Squeeze", piece, [first.axis], window.node.outputs[0])
        editor.replace([window.node for window in self.chain], b)


RULE = Rule("slices", ("Slice", "Gather"), _find)
