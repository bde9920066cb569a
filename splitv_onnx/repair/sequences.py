"""Taking sequences out of splits: as their result, and as their sizes.

q = SplitToSequence(x);    q[0], q[5]  =>  a, _, b, _ = split(x, [1, 4, 1, -1])
q = SplitToSequence(x, 3); q[0], q[1]  =>  a, rest = split(x, [3, -1]); b = rest[:3]
q = SplitToSequence(x, 3); q[i]        =>  start = range(0, len(x), 3)[i]; x[start : start + 3]
"""

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.internals import replace_inputs
from splitv_onnx.graph.walking import is_op
from splitv_onnx.repair import listed
from splitv_onnx.repair.sequence_plans import EDITS, AsSlices, AsSplit, drops_axis, given_sizes
from splitv_onnx.splits.pending import add_split
from splitv_onnx.splits.record import Split

_INT64 = ir.DataType.INT64


def replace_sequence(split: Split, how: AsSplit | AsSlices, editor: Editor) -> None:
    readers = list(split.node.outputs[0].consumers())
    if isinstance(how, AsSplit):
        _write_split(split, how, editor)
    else:
        _write_slices(split, how, readers, editor)
    editor.prune([*readers, split.node])


def _write_split(split: Split, how: AsSplit, editor: Editor) -> None:
    b = editor.builder(split.node)
    pieces = [b.value(f"piece_{index}") for index in range(how.count)]
    direct = {
        taken[0]: reader
        for reader, taken in how.pieces.items()
        if is_op(reader, "SequenceAt") and reader.graph is split.node.graph
        if not drops_axis(split)
    }
    for index, reader in direct.items():
        pieces[index] = reader.outputs[0]
    inherit(_cut(b, split, how, pieces), split.node)
    editor.insert(b, split.node)
    for reader, taken in how.pieces.items():
        if direct.get(taken[0]) is not reader:
            b = editor.builder(reader)
            members = [pieces[index] for index in taken]
            if not is_op(reader, *EDITS):
                _hand_over(b, split, members, reader)
                editor.insert(b, reader)
                continue
            # `listed` takes this list out in its turn.
            in_sight = b.op("SequenceConstruct", *_as_members(b, split, members))
            editor.insert(b, reader)
            editor.set_inputs(reader, [in_sight, *reader.inputs[1:]])


def _cut(b: Builder, split: Split, how: AsSplit, pieces: list[ir.Value]) -> ir.Node:
    data, axis, sizes, unit = split.data, split.axis, how.sizes, how.unit
    assert isinstance(axis, int)
    if unit is None:
        return add_split(b, data, axis, sizes, pieces, is_resolved=True)
    assert isinstance(sizes, tuple)
    step = _vector(b, unit)
    node, rest = None, data
    if len(sizes) > 1:
        rest = b.value("rest")
        if isinstance(unit, ir.Value):
            taken = b.op("Mul", step, b.integers([sum(sizes[:-1])]))
            left = b.op("Sub", _length(b, split, b.integers([axis])), taken)
            sizes = b.op("Concat", b.op("Mul", step, b.integers(sizes[:-1])), left, axis=0)
        node = add_split(b, data, axis, sizes, [*pieces[:-1], rest], is_resolved=True)
    last = b.node("Slice", [rest, b.integers([0]), step, b.integers([axis])], pieces[-1:])
    return node or last


def _write_slices(split: Split, how: AsSlices, readers: list[ir.Node], editor: Editor) -> None:
    axis, given = split.axis, given_sizes(split)
    assert isinstance(axis, int)
    b = editor.builder(split.node)
    if how.step is None:
        assert given is not None
        sizes = _int64(b, given)
        ends = b.op("CumSum", sizes, b.integers(0))
        starts = b.op("Sub", ends, sizes)
    else:
        step = b.integers(how.step) if isinstance(how.step, int) else _int64(b, how.step)
        starts = b.op("Range", b.integers(0), _length(b, split, b.integers(axis)), step)
        ends = b.op("Add", starts, step)
    editor.insert(b, split.node)
    for reader in readers:
        b = editor.builder(reader)
        if reader.op_type == "SequenceLength":
            b.node("Size", [starts], reader.outputs)
        else:
            # Gather counts a negative position from the back, and fails outside the sequence.
            at = b.op("Reshape", reader.inputs[1], b.integers([1]))
            bounds = [b.op("Gather", edges, at) for edges in (starts, ends)]
            piece = b.value("piece") if drops_axis(split) else reader.outputs[0]
            b.node("Slice", [split.data, *bounds, b.integers([axis])], [piece])
            if drops_axis(split):
                _hand_over(b, split, [piece], reader)
        editor.insert(b, reader)
    editor.prune([ends.producer()])


def _hand_over(b: Builder, split: Split, pieces: list[ir.Value], reader: ir.Node) -> None:
    """Make the reader's result from the pieces that it takes."""
    assert isinstance(split.axis, int)
    if reader.op_type == "ConcatFromSequence":
        listed.concatenate(b, _as_members(b, split, pieces), reader)
    elif drops_axis(split):
        b.with_axes("Squeeze", pieces[0], [split.axis], reader.outputs[0])
    else:
        b.node("Identity", pieces, reader.outputs)


def _as_members(b: Builder, split: Split, pieces: list[ir.Value]) -> list[ir.Value]:
    assert isinstance(split.axis, int)
    if drops_axis(split):
        return [b.with_axes("Squeeze", piece, [split.axis]) for piece in pieces]
    return pieces


def _length(b: Builder, split: Split, axis: ir.Value) -> ir.Value:
    facts.undeclare_doubtful([split.data])
    return b.op("Gather", b.op("Shape", split.data), axis)


def _int64(b: Builder, numbers: ir.Value) -> ir.Value:
    return numbers if facts.dtype_of(numbers) == _INT64 else b.op("Cast", numbers, to=_INT64)


def _vector(b: Builder, numbers: int | ir.Value) -> ir.Value:
    if isinstance(numbers, int):
        return b.integers([numbers])
    return b.op("Reshape", _int64(b, numbers), b.integers([-1]))


def join_sizes(split: Split, editor: Editor) -> None:
    """Give the node, whose sizes are a sequence, one tensor of them."""
    sequence, b = given_sizes(split), editor.builder(split.node)
    assert sequence is not None
    members = listed.members_of(sequence)
    known = [numbers for numbers in map(constant_integers, members) if numbers is not None]
    if not members:
        sizes = _vector(b, b.op("ConcatFromSequence", sequence, axis=0, new_axis=1))
    elif len(known) == len(members):
        sizes = b.integers([size for numbers in known for size in numbers.flat], "sizes")
    else:
        sizes = b.op("Concat", *(_vector(b, member) for member in members), axis=0)
    editor.insert(b, split.node)
    replace_inputs(split.node, {1: sizes})
    editor.release([sequence])
