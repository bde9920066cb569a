"""Pieces that a Concat puts back side by side need not be cut apart.

a, b = split(x); Concat(a, b, y)           =>  Concat(x, y)
a, b, c = split(x, [1, 2, 3]); Concat(a, b)  =>  ab, c = split(x, [3, 3])

All the Concats that read a split are done at once, so that each node is rewritten once.
"""

import dataclasses
from collections import defaultdict

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import guards
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.guards import Condition
from splitv_onnx.graph.walking import is_op, producer_of, sole_reader
from splitv_onnx.passes.patterns.cutting import Recut, concat_axis
from splitv_onnx.passes.rewrite.context import Context, SoundSplit
from splitv_onnx.passes.rewrite.refusals import (
    guard_for,
    keep_checks,
)
from splitv_onnx.passes.rewrite.rule import Decline, Forward, Plan, Rule


@dataclasses.dataclass(eq=False)
class _Run:
    """Neighbouring inputs of a Concat that are neighbouring pieces of one split."""

    split: SoundSplit | None
    first: int
    values: list[ir.Value | None]
    conditions: list[Condition] | None = None
    """What to require of the split's input in its place, if the run is all of its pieces."""

    def is_whole(self) -> bool:
        return self.conditions is not None

    def can_merge(self) -> bool:
        sizes = (self.split and self.split.sizes) or ()
        if not 1 < len(self.values) < len(sizes):
            return False
        # The sizes beside a -1 say how short the dimension may be.
        is_fixed = spec.REST not in sizes[self.first : self.first + len(self.values)]
        return is_fixed and all(value and sole_reader(value) for value in self.values)


def _check_of_whole(run: _Run, context: Context) -> list[Condition] | None:
    split = run.split
    if split is None or not 1 < len(run.values) == len(split.outputs):
        return None
    try:
        keep_checks(context, [split.node], [split.data], [split.node])
        return guard_for(context, [split.node], split.data)
    except Decline:
        return None


def _find(node: ir.Node, context: Context) -> Plan | None:
    if not _is_concat(node):
        return None
    if len(node.inputs) == 1 and node.inputs[0] is not None:
        return Forward(node, {node.outputs[0]: node.inputs[0]})
    concats = {node: _runs(node, context)}
    if len(concats[node]) == len(node.inputs):
        return None
    if not any(run.is_whole() or run.can_merge() for run in concats[node]):
        raise Decline("the pieces have other readers, or their split has lengths to check")
    merging: defaultdict[ir.Node, list[_Run]] = defaultdict(list)
    waiting = [node]
    while waiting:
        for run in concats[waiting.pop()]:
            if run.split is None or not run.can_merge():
                continue
            for reader in () if run.split.node in merging else map(sole_reader, run.split.outputs):
                if reader and reader not in concats and _is_concat(reader):
                    concats[reader] = _runs(reader, context)
                    waiting.append(reader)
            merging[run.split.node].append(run)
    return _Cancel(concats, list(merging.values()))


def _is_concat(node: ir.Node) -> bool:
    return is_op(node, "Concat") and concat_axis(node) is not None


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
    for run in runs:
        run.conditions = _check_of_whole(run, context)
    return runs


@dataclasses.dataclass(frozen=True)
class _Cancel(Plan):
    concats: dict[ir.Node, list[_Run]]
    merging: list[list[_Run]]
    """For each split, the runs that become one piece each."""

    def apply(self, editor: Editor) -> None:
        every_run = [run for runs in self.concats.values() for run in runs]
        old_inputs = [value for run in every_run for value in run.values]
        for run in every_run:
            if run.split and run.conditions is not None:
                b = editor.builder(run.split.node)
                run.values = [guards.require(b, run.split.data, run.conditions)]
                editor.insert(b, run.split.node)
        for runs in self.merging:
            _merge_pieces(runs, editor)
        for concat, runs in self.concats.items():
            editor.set_inputs(concat, [value for run in runs for value in run.values])
        editor.release(old_inputs)
        for concat in self.concats:
            if len(concat.inputs) == 1 and concat.inputs[0] and editor.is_live(concat):
                Forward(concat, {concat.outputs[0]: concat.inputs[0]}).apply(editor)


def _merge_pieces(runs: list[_Run], editor: Editor) -> None:
    """Cut each run as one piece, and leave that piece as the run's only value."""
    split = runs[0].split
    assert split is not None and split.sizes is not None
    starting = {run.first: run for run in runs}
    sizes: list[int] = []
    outputs: list[ir.Value | None] = []
    places, index = [], 0
    while index < len(split.outputs):
        run = starting.get(index)
        count = len(run.values) if run else 1
        if run:
            places.append((run, len(sizes)))
        sizes.append(sum(split.sizes[index : index + count]))
        outputs.append(None if run else split.outputs[index])
        index += count
    pieces = Recut(split, sizes, outputs).write(editor)
    for run, place in places:
        run.values = [pieces[place]]


RULE = Rule("split-concat", ("Concat",), _find)
