"""A split of a Concat takes its pieces from the Concat's inputs.

split(Concat(a, b, c), [len(a), len(b) + len(c)])  =>  a, Concat(b, c)

It also sees through a Concat on another axis and a Reshape of later axes, as in a detector's head.
"""

import bisect
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts, guards, symbols
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.guards import Condition
from splitv_onnx.graph.integers import Length, constant_integers, evaluate
from splitv_onnx.graph.walking import is_op, is_unused, producer_of, sole_reader
from splitv_onnx.passes.patterns.cutting import (
    concat_axis,
    cut,
    join,
    listed_sizes,
    value_shaped_as,
)
from splitv_onnx.passes.rewrite.context import Context, SoundSplit
from splitv_onnx.passes.rewrite.refusals import (
    going_with,
    guard_for,
    keep_checks,
)
from splitv_onnx.passes.rewrite.rule import SPLITS, Decline, Forward, Plan, Rule
from splitv_onnx.splits.windows import FAR

_MAX_DEPTH = 4


@dataclasses.dataclass
class _Overlay:
    """The Concat's seams and the split's cuts, laid on one line."""

    parts: list[ir.Value]
    seams: list[int]
    cuts: list[int]

    def segments(self, part: int) -> list[tuple[int, int]]:
        """Give the start and the length of each stretch of a part that no cut crosses."""
        start, end = self.seams[part], self.seams[part + 1]
        inside = self.cuts[
            bisect.bisect_right(self.cuts, start) : bisect.bisect_left(self.cuts, end)
        ]
        return [(a, b - a) for a, b in itertools.pairwise([start, *inside, end]) if a < b]

    def parts_in(self, pieces: Sequence[int]) -> list[ir.Value]:
        wanted = set(pieces)
        return [
            part
            for index, part in enumerate(self.parts)
            if any(self.piece_at(start) in wanted for start, _ in self.segments(index))
        ]

    def piece_at(self, position: int) -> int:
        return bisect.bisect_right(self.cuts, position) - 1

    def copied(self) -> int:
        """Measure what is copied to build the pieces from the parts."""
        return _crossed(self.seams, self.cuts) + _crossed(self.cuts, self.seams)


def _crossed(edges: list[int], others: list[int]) -> int:
    return sum(
        end - start
        for start, end in itertools.pairwise(edges)
        if bisect.bisect_right(others, start) < bisect.bisect_left(others, end)
    )


def _find(node: ir.Node, context: Context) -> Plan | None:
    split = context.split(node)
    if split is None or not is_op(split.data.producer(), "Concat", "Reshape"):
        return None
    source, axis = split.data.producer(), split.axis
    assert source is not None
    if not is_op(source, "Concat") or concat_axis(source) != axis:
        sizes = split.sizes
        if sizes is None or not _cancels(split.data, axis, sizes, 0):
            return None
        joined = list(_joined_above(split.data, axis))
        concats = [each for each in joined if is_op(each, "Concat") and concat_axis(each) == axis]
        parts = [each.inputs[at] for each in concats for at in _used(split)]
        conditions = _guard(split, concats, joined, parts, context)
        return _TakePieces(split, lambda b: _pieces(b, split.data, axis, sizes), conditions)
    if _measures_the_parts(split, source):
        parts = [source.inputs[at] for at in _used(split)]
        conditions = _guard(split, [source], [source], parts, context)
        return _TakePieces(split, lambda _: [part for part in source.inputs if part], conditions)
    overlay = _overlay(source, axis, listed_sizes(split))
    # A Concat that others read stays, so only the split's own copy can be saved.
    if overlay.copied() >= overlay.seams[-1] * (2 if sole_reader(split.data) else 1):
        raise Decline("the cuts miss the Concat's seams, so no copy would be saved")
    conditions = _guard(split, [source], [source], overlay.parts_in(_used(split)), context)
    return _TakePieces(split, lambda b: _rebuild(b, overlay, axis), conditions)


def _used(split: SoundSplit) -> list[int]:
    return [at for at, piece in enumerate(split.outputs) if not is_unused(piece)]


def _guard(
    split: SoundSplit,
    concats: Sequence[ir.Node],
    joined: Sequence[ir.Node],
    parts: Sequence[ir.Value | None],
    context: Context,
) -> list[Condition]:
    """Stand in for the Concats on the split's axis. The other nodes are made again for each piece."""
    keep_checks(context, [split.node], parts, {split.node, *joined})
    going = set(going_with([split.node], parts))
    return guard_for(context, [node for node in concats if node in going], split.data)


@dataclasses.dataclass(frozen=True)
class _TakePieces(Plan):
    split: SoundSplit
    write: Callable[[Builder], list[ir.Value]]
    conditions: list[Condition]

    def apply(self, editor: Editor) -> None:
        node = self.split.node
        b = editor.builder(node)
        pieces = self.write(b)
        for at in _used(self.split)[:1]:
            rank = facts.rank_of(self.split.data)
            pieces[at] = guards.require(b, pieces[at], self.conditions, rank)
        editor.insert(b, node)
        Forward(node, dict(zip(self.split.outputs, pieces, strict=True))).apply(editor)


def _measures_the_parts(split: SoundSplit, concat: ir.Node) -> bool:
    """Tell whether run-time sizes are just the lengths of the Concat's inputs."""
    sizes = evaluate(split.run_time_sizes)
    if sizes is None or sizes.shape != (len(concat.inputs),):
        return False
    axis = split.axis
    return all(
        part is not None
        and (
            not size.offset and size.measures(part, axis)
            if isinstance(size, Length)
            else size == facts.dim_of(part, axis)
        )
        for size, part in zip(sizes, concat.inputs, strict=True)
    )


def _overlay(concat: ir.Node, axis: int, sizes: Sequence[int]) -> _Overlay:
    parts = [part for part in concat.inputs if part]
    dims = [facts.dim_of(part, axis) for part in parts]
    lengths = [dim if isinstance(dim, int) else FAR for dim in dims]
    if lengths.count(FAR) > 1:
        raise Decline("more than one input of the Concat has a dynamic length")
    try:
        resolved = spec.resolve_sizes(sizes, sum(lengths))
    except ValueError:
        raise Decline("the cuts cannot be placed on a dynamic length") from None
    if 0 in resolved:
        raise Decline("a piece is empty")
    seams, cuts = (list(itertools.accumulate(each, initial=0)) for each in (lengths, resolved))
    overlay = _Overlay(parts, seams, cuts)
    if FAR in lengths and len(overlay.segments(lengths.index(FAR))) > 1:
        raise Decline("a cut may fall inside the input of dynamic length")
    return overlay


def _rebuild(b: Builder, overlay: _Overlay, axis: int) -> list[ir.Value]:
    members: list[list[ir.Value]] = [[] for _ in overlay.cuts[1:]]
    for index, part in enumerate(overlay.parts):
        segments = overlay.segments(index)
        values = cut(b, part, axis, [size for _, size in segments]) if len(segments) > 1 else [part]
        for (start, _), value in zip(segments, values, strict=False):
            members[overlay.piece_at(start)].append(value)
    return [join(b, values, axis) for values in members]


def _cancels(value: ir.Value | None, axis: int, sizes: tuple[int, ...], depth: int) -> bool:
    """Tell whether the pieces of this value already exist, further up, with no copy needed."""
    node = producer_of(value)
    if value is None or node is None or not sole_reader(value) or depth > _MAX_DEPTH or axis < 0:
        return False
    if is_op(node, "Reshape"):
        return _keeps_axis(node, axis, sizes) and _cancels(node.inputs[0], axis, sizes, depth + 1)
    other = concat_axis(node) if is_op(node, "Concat") else None
    if other == axis:
        return tuple(part and facts.dim_of(part, axis) for part in node.inputs) == sizes
    is_across = other is not None and other >= 0
    return is_across and all(_cancels(part, axis, sizes, depth + 1) for part in node.inputs)


def _joined_above(value: ir.Value | None, axis: int) -> Iterator[ir.Node]:
    """Yield the nodes that `_cancels` has looked through."""
    node = producer_of(value)
    assert node is not None
    yield node
    if is_op(node, "Reshape") or concat_axis(node) != axis:
        for part in node.inputs[: 1 if is_op(node, "Reshape") else None]:
            yield from _joined_above(part, axis)


def _keeps_axis(reshape: ir.Node, axis: int, sizes: tuple[int, ...]) -> bool:
    """Tell whether the Reshape regroups only the axes after this one."""
    source, target = reshape.inputs[0], constant_integers(reshape.inputs[-1])
    before, after = source and facts.shape_of(source), facts.shape_of(reshape.outputs[0])
    if not before or not after or target is None or len(target) != len(after) or min(sizes) <= 0:
        return False
    is_kept = min(len(before), len(after)) > axis and 0 not in after
    return is_kept and all(map(symbols.same, before[: axis + 1], after))


def _pieces(b: Builder, value: ir.Value, axis: int, sizes: tuple[int, ...]) -> list[ir.Value]:
    node = value.producer()
    assert node is not None
    parts = [part for part in node.inputs if part]
    if is_op(node, "Concat"):
        other = concat_axis(node)
        assert other is not None
        if other == axis:
            return parts
        columns = zip(*(_pieces(b, part, axis, sizes) for part in parts), strict=True)
        return [join(b, column, other) for column in columns]
    target = constant_integers(parts[1])
    assert target is not None
    pieces = [value_shaped_as(b, value, {axis: size}, "reshaped") for size in sizes]
    for size, source, piece in zip(sizes, _pieces(b, parts[0], axis, sizes), pieces, strict=True):
        shape = b.integers([*target[:axis], size, *target[axis + 1 :]], "shape")
        b.node("Reshape", [source, shape], [piece])
    return pieces


RULE = Rule("concat-split", SPLITS, _find)
