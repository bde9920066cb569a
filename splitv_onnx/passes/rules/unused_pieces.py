"""Unused pieces are merged, or not copied at all.

a, _, _, b = split(x, [8, 1, 1, 8])  =>  a, _, b = split(x, [8, 2, 8])
_, a = split(x, [90, 10])            =>  a = x[90:]
"""

import itertools

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph.record import Split
from splitv_onnx.graph.walking import is_unused
from splitv_onnx.passes.rules.base import FAR, Context, Decline, axis_of, listed_sizes, merged_size

_MOST_SLICES = 4


def apply(node: ir.Node, context: Context) -> bool:
    split = context.split(node)
    if split is None:
        return False
    used = [not is_unused(piece) for piece in split.outputs]
    if all(used):
        return False
    if not any(used):
        context.editor.prune([node])
        return True
    sizes = listed_sizes(split)
    lengths = [FAR if size == spec.REST else size for size in sizes]
    needed = sum(itertools.compress(lengths, used))
    if sum(used) == 1 or (sum(used) <= _MOST_SLICES and 2 * needed <= sum(lengths)):
        _slice(split, lengths, used, context)
        return True
    new_sizes: list[int] = []
    pieces: list[ir.Value] = []
    for is_used, group in itertools.groupby(range(len(used)), used.__getitem__):
        run = list(group)
        new_sizes += [sizes[i] for i in run] if is_used else [merged_size([sizes[i] for i in run])]
        pieces += [split.outputs[i] for i in (run if is_used else run[:1])]
    if len(new_sizes) == len(sizes):
        raise Decline("a Slice for each piece in use would cost more than copying the unused ones")
    context.recut(split, new_sizes, [None if is_unused(piece) else piece for piece in pieces])
    return True


def _slice(split: Split, lengths: list[int], used: list[bool], context: Context) -> None:
    b = context.editor.builder(split.node)
    total = sum(lengths)
    # Past a dynamic piece, positions count from the end.
    edges = [
        edge if edge < FAR else edge - total or spec.INT64_MAX
        for edge in itertools.accumulate(lengths, initial=0)
    ]
    for index in itertools.compress(range(len(used)), used):
        b.slice(split.data, axis_of(split), edges[index], edges[index + 1], split.outputs[index])
    context.editor.replace([split.node], b)
