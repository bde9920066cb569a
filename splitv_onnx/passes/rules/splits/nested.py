"""A split of a piece, on the same axis, joins the split that made the piece.

a, t = split(x, [2, 5]); b, c = split(t, [1, 4])  =>  a, b, c = split(x, [2, 1, 4])
"""

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph.walking import sole_reader
from splitv_onnx.limits import MAX_OUTPUTS
from splitv_onnx.passes.patterns.cutting import Recut, listed_sizes
from splitv_onnx.passes.rewrite.context import Context, SoundSplit
from splitv_onnx.passes.rewrite.rule import SPLITS, Decline, Plan, Rule


def _find(node: ir.Node, context: Context) -> Plan | None:
    outer = context.split(node)
    if outer is None:
        return None
    readers = [context.split(reader) for piece in outer.outputs for reader in piece.consumers()]
    if not any(inner and inner.axis == outer.axis for inner in readers):
        return None
    waiting = list(zip(listed_sizes(outer), outer.outputs, strict=True))[::-1]
    leaves: list[tuple[int, ir.Value]] = []
    merged: list[ir.Node] = []
    while waiting:
        size, piece = waiting.pop()
        inner = context.split(sole_reader(piece))
        sizes = _inner_sizes(inner, size) if inner and inner.data is piece else None
        is_room = sizes is not None and len(leaves) + len(waiting) + len(sizes) <= MAX_OUTPUTS
        if inner and sizes and is_room and inner.axis == outer.axis:
            merged.append(inner.node)
            waiting += list(zip(sizes, inner.outputs, strict=True))[::-1]
        else:
            leaves.append((size, piece))
    if not merged:
        raise Decline("the piece has other readers, or the inner sizes are known only at run time")
    return Recut(outer, [size for size, _ in leaves], [piece for _, piece in leaves], merged)


def _inner_sizes(inner: SoundSplit, length: int) -> tuple[int, ...] | None:
    if inner.sizes is None:
        return None
    try:
        return inner.sizes if length == spec.REST else spec.resolve_sizes(inner.sizes, length)
    except ValueError:
        return None


RULE = Rule("nested", SPLITS, _find)
