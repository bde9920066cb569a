"""Pieces that a Concat puts back side by side need not be cut apart.

a, b = split(x); Concat(a, b, y)           =>  Concat(x, y)
a, b, c = split(x, [1, 2, 3]); Concat(a, b)  =>  ab, c = split(x, [3, 3])
"""

import dataclasses
from collections import defaultdict

import onnx_ir as ir

from splitv_onnx.graph.integers import may_hold_rest
from splitv_onnx.graph.internals import set_inputs
from splitv_onnx.graph.walking import is_op, producer_of, sole_reader
from splitv_onnx.passes.rules.base import Context, Decline, concat_axis, merged_size
from splitv_onnx.splits.record import Split


@dataclasses.dataclass
class _Run:
    """Neighbouring inputs of the Concat that are neighbouring pieces of one split."""

    split: Split | None
    first: int
    values: list[ir.Value | None]


def apply(node: ir.Node, context: Context) -> bool:
    if not is_op(node, "Concat") or concat_axis(node) is None:
        return False
    if len(node.inputs) == 1:
        return _drop_lone_concat(node, context)
    runs = _runs(node, context)
    if len(runs) == len(node.inputs):
        return False
    partial: defaultdict[ir.Node, list[_Run]] = defaultdict(list)
    for run in runs:
        if run.split is None or len(run.values) == 1:
            continue
        sizes = run.split.sizes
        if len(run.values) == len(run.split.outputs):
            if not (isinstance(sizes, ir.Value) and may_hold_rest(sizes)):
                run.values = [run.split.data]
        elif isinstance(sizes, tuple) and all(v and sole_reader(v) for v in run.values):
            partial[run.split.node].append(run)
    if not partial and sum(len(run.values) for run in runs) == len(node.inputs):
        raise Decline("the pieces have other readers, or their sizes are given at run time")
    # Whole splits give way first, so that a piece which feeds one of them stays in use.
    old_inputs = node.inputs
    set_inputs(node, [value for run in runs for value in run.values])
    for group in partial.values():
        _merge_pieces(group, context)
    set_inputs(node, [value for run in runs for value in run.values])
    context.editor.prune([*partial])
    context.editor.release(old_inputs)
    if len(node.inputs) == 1:
        _drop_lone_concat(node, context)
    return True


def _drop_lone_concat(node: ir.Node, context: Context) -> bool:
    if node.inputs[0] is None:
        return False
    context.editor.forward({node.outputs[0]: node.inputs[0]}, node)
    context.editor.prune([node])
    return True


def _runs(concat: ir.Node, context: Context) -> list[_Run]:
    runs: list[_Run] = []
    axis = concat_axis(concat)
    for value in concat.inputs:
        split = context.split(producer_of(value))
        if value is None or split is None or split.axis != axis:
            runs.append(_Run(None, 0, [value]))
            continue
        index = value.index() or 0
        last = runs[-1] if runs else None
        if last and last.split is split and last.first + len(last.values) == index:
            last.values.append(value)
        else:
            runs.append(_Run(split, index, [value]))
    return runs


def _merge_pieces(runs: list[_Run], context: Context) -> None:
    """Cut each run as one piece, and leave that piece as the run's only value."""
    split = runs[0].split
    assert split is not None and isinstance(split.sizes, tuple)
    starting = {run.first: run for run in runs}
    sizes: list[int] = []
    outputs: list[ir.Value | None] = []
    places, index = [], 0
    while index < len(split.outputs):
        run = starting.get(index)
        count = len(run.values) if run else 1
        if run:
            places.append((run, len(sizes)))
        sizes.append(merged_size(split.sizes[index : index + count]))
        outputs.append(None if run else split.outputs[index])
        index += count
    pieces = context.recut(split, sizes, outputs)
    for run, place in places:
        run.values = [pieces[place]]
