"""Unused pieces are merged, or not copied at all.

a, _, _, b = split(x, [8, 1, 1, 8])  =>  a, _, b = split(x, [8, 2, 8])
_, a = split(x, [90, 10])            =>  a = x[90:]
"""

import contextlib
import dataclasses
import itertools
import math

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import guards
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.guards import Condition
from splitv_onnx.graph.walking import is_unused
from splitv_onnx.passes.patterns.cutting import Recut, listed_sizes
from splitv_onnx.passes.rewrite.context import ALWAYS, Context, SoundSplit
from splitv_onnx.passes.rewrite.refusals import (
    guard_for,
    keep_checks,
)
from splitv_onnx.passes.rewrite.rule import SPLITS, Decline, Forward, Plan, Rule
from splitv_onnx.shapes import workload
from splitv_onnx.splits.windows import FAR

# These thresholds are read from `python -m benchmarks.rules`.
_MOST_SLICES = 4
_SHORTEST_RUN_BYTES = 256
_FEW_RUNS = 64


def _find(node: ir.Node, context: Context) -> Plan | None:
    split = context.split(node)
    if split is None:
        return None
    used = [not is_unused(piece) for piece in split.outputs]
    if all(used):
        return None
    if not any(used):
        return Forward(node, {})
    sizes = listed_sizes(split)
    lengths = [FAR if size == spec.REST else size for size in sizes]
    if _slices_pay(split, list(itertools.compress(lengths, used)), sum(lengths), context):
        with contextlib.suppress(Decline):
            conditions = guard_for(context, [node], split.data)
            keep_checks(context, [node], [split.data], [node])
            return _SliceOut(split, lengths, used, conditions)
    new_sizes: list[int] = []
    pieces: list[ir.Value] = []
    # A -1 stays apart, since the sizes beside it say how short the dimension may be.
    stays = [is_used or size == spec.REST for is_used, size in zip(used, sizes, strict=True)]
    for is_used, group in itertools.groupby(range(len(used)), stays.__getitem__):
        run = list(group)
        new_sizes += [sizes[i] for i in run] if is_used else [sum(sizes[i] for i in run)]
        pieces += [split.outputs[i] for i in (run if is_used else run[:1])]
    if len(new_sizes) == len(sizes):
        raise Decline("a Slice for each piece in use would cost more than copying the unused ones")
    return Recut(split, new_sizes, [None if is_unused(piece) else piece for piece in pieces])


def _slices_pay(split: SoundSplit, lengths: list[int], total: int, context: Context) -> bool:
    """Slice copies less than Split, but is several times slower on many short runs of bytes."""
    if len(lengths) > _MOST_SLICES or (len(lengths) > 1 and 2 * sum(lengths) > total):
        return False
    shape, axis = context.typical_shape(split.data), split.axis
    if axis == 0 or context.variant == ALWAYS:
        return True
    if not shape or axis < 0:
        return False
    runs = math.prod(dim if isinstance(dim, int) else FAR for dim in shape[:axis])
    inner = math.prod(dim for dim in shape[axis + 1 :] if isinstance(dim, int))
    return (
        runs <= _FEW_RUNS
        or min(lengths) * inner * workload.item_bytes(split.data) >= _SHORTEST_RUN_BYTES
    )


@dataclasses.dataclass(frozen=True)
class _SliceOut(Plan):
    split: SoundSplit
    lengths: list[int]
    used: list[bool]
    conditions: list[Condition]

    def apply(self, editor: Editor) -> None:
        split, total = self.split, sum(self.lengths)
        b = editor.builder(split.node)
        data = guards.require(b, split.data, self.conditions)
        # Past a dynamic piece, positions count from the end.
        edges = [
            edge if edge < FAR else edge - total or spec.INT64_MAX
            for edge in itertools.accumulate(self.lengths, initial=0)
        ]
        for index in itertools.compress(range(len(self.used)), self.used):
            b.slice(data, split.axis, edges[index], edges[index + 1], split.outputs[index])
        editor.replace([split.node], b)


RULE = Rule("unused-pieces", SPLITS, _find)
