"""Working out what can stand for a SplitToSequence and its readers. Nothing is changed here."""

import dataclasses

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.walking import is_op
from splitv_onnx.limits import MAX_OUTPUTS
from splitv_onnx.splits.record import Split

EDITS = ("SequenceInsert", "SequenceErase", "Identity")
"""The ops that make one sequence of another."""
_READING_ALL = ("ConcatFromSequence", *EDITS)


class StaysSequence(Exception):
    """The reason why nothing but a sequence will do."""


@dataclasses.dataclass(frozen=True)
class AsSplit:
    sizes: tuple[int, ...] | ir.Value
    count: int
    pieces: dict[ir.Node, list[int]]
    """The pieces that each reader takes."""
    unit: int | ir.Value | None = None
    """The piece size, if the last piece is a -1 that has to be cut down to it.

    If it is a Value, the sizes count in that unit.
    """


@dataclasses.dataclass(frozen=True)
class AsSlices:
    """Which piece is read is known only at run time, so each reader works out its own Slice."""

    step: int | ir.Value | None
    """The piece size, or None if the node lists its sizes."""


def given_sizes(split: Split) -> ir.Value | None:
    return split.node.inputs[1] if len(split.node.inputs) > 1 else None


def drops_axis(split: Split) -> bool:
    """keepdims counts only where no sizes are given."""
    return given_sizes(split) is None and split.node.attributes.get_int("keepdims", 1) == 0


def plan(split: Split) -> AsSplit | AsSlices:
    """Raise StaysSequence if there is no plan, or ValueError if the nodes can only fail."""
    assert isinstance(split.axis, int)
    readers = _readers(split.node.outputs[0])
    if (rank := facts.rank_of(split.data)) is not None:
        spec.resolve_axis(split.axis, rank)
    length, given = facts.dim_of(split.data, split.axis), given_sizes(split)
    known = constant_integers(given)
    shape = () if given is None else facts.shape_of(given) if known is None else known.shape
    if shape is None or len(shape) > 1:
        raise StaysSequence("it is unknown whether it is given one size or a list")
    if given is not None and shape:
        sizes = given if known is None else tuple(known)
        found = _plan_list(sizes, shape[0], length, readers) or AsSlices(None)
    elif given is not None and split.node.attributes.get_int("keepdims", 1) == 0:
        raise StaysSequence("runtimes disagree on keepdims=0 with a piece size")
    else:
        step = 1 if given is None else given if known is None else known.item()
        found = _plan_chunks(step, length, readers) or AsSlices(step)
    whole = next((reader for reader in readers if is_op(reader, *_READING_ALL)), None)
    if whole and isinstance(found, AsSlices):
        raise StaysSequence(f"its {whole.op_type} takes all the pieces, whose number is not known")
    return found


def reason_to_stay(split: Split) -> str | None:
    try:
        plan(split)
    except StaysSequence as reason:
        return str(reason)
    return None


def _readers(sequence: ir.Value) -> list[ir.Node]:
    readers = list(sequence.consumers())
    if sequence.is_graph_output():
        raise StaysSequence("the sequence itself is an output")
    if not readers:
        raise StaysSequence("only until convert drops it, as nothing reads it")
    for reader in readers:
        inputs = {"SequenceAt": 2, "SequenceLength": 1, "ConcatFromSequence": 1}.get(reader.op_type)
        is_known = len(reader.inputs) == inputs and all(reader.inputs) and len(reader.outputs) == 1
        is_known |= reader.op_type in EDITS and _is_read_in_pieces(reader)
        if reader.domain or not is_known or any(a.is_ref() for a in reader.attributes.values()):
            raise StaysSequence(f"a {reader.op_type} reads it as a whole")
    return readers


def _is_read_in_pieces(edit: ir.Node) -> bool:
    """Tell whether the edited sequence goes nowhere as a whole, so that listing it can pay."""
    waiting = list(edit.outputs)
    while waiting:
        sequence = waiting.pop()
        readers = sequence.consumers()
        if sequence.is_graph_output() or not all(
            is_op(reader, "SequenceAt", "SequenceLength", *_READING_ALL) for reader in readers
        ):
            return False
        waiting += (value for node in readers if is_op(node, *EDITS) for value in node.outputs)
    return True


def constant_position(value: ir.Value | None) -> int | None:
    known = constant_integers(value)
    return known.item() if known is not None and known.size == 1 else None


def _position(reader: ir.Node) -> int | None:
    return constant_position(reader.inputs[1]) if reader.op_type == "SequenceAt" else None


def _taken(readers: list[ir.Node], count: int) -> dict[ir.Node, list[int]] | None:
    """Give the pieces that each reader takes, if that is known before the model runs."""
    taken = {}
    for reader in readers:
        position = _position(reader)
        if reader.op_type in _READING_ALL and 0 < count <= MAX_OUTPUTS:
            taken[reader] = list(range(count))
        elif position is None:
            return None
        elif -count <= position < count:
            taken[reader] = [position % count]
        elif reader.inputs[0] and reader.graph is not reader.inputs[0].graph:
            raise StaysSequence("a branch, which may never run, reads past its end")
        else:
            raise ValueError(f"a SequenceAt reads position {position} of {count} pieces")
    return taken


def _plan_list(
    sizes: tuple[int, ...] | ir.Value, count: spec.Dim, length: spec.Dim, readers: list[ir.Node]
) -> AsSplit | None:
    if isinstance(sizes, tuple):
        spec.check_sizes(sizes, len(sizes))
        spec.piece_lengths(sizes, length)
    taken = _taken(readers, count) if isinstance(count, int) else None
    return AsSplit(sizes, count, taken) if taken and isinstance(count, int) else None


def _plan_chunks(step: int | ir.Value, length: spec.Dim, readers: list[ir.Node]) -> AsSplit | None:
    if isinstance(step, int) and step <= 0:
        raise ValueError(f"its piece size is {step}")
    if isinstance(step, int) and isinstance(length, int):
        taken = _taken(readers, -(-length // step))
        return _plan_around(taken, step, length) if taken else None
    positions = {reader: at for reader in readers if (at := _position(reader)) is not None}
    if len(positions) < len(readers):
        return None
    if min(positions.values()) >= 0:
        taken = {reader: [at] for reader, at in positions.items()}
        found = _plan_around(taken, step if isinstance(step, int) else 1, None)
        if step == 1:
            return found
        # The last piece that is read may be short, or be followed by others.
        assert isinstance(found.sizes, tuple)
        return AsSplit((*found.sizes[:-2], spec.REST), found.count - 1, found.pieces, step)
    if step != 1 or max(positions.values()) >= 0:
        return None
    mirrored = _plan_around({reader: [~at] for reader, at in positions.items()}, 1, None)
    assert isinstance(mirrored.sizes, tuple)
    pieces = {reader: [mirrored.count - 1 - at] for reader, (at,) in mirrored.pieces.items()}
    return AsSplit(mirrored.sizes[::-1], mirrored.count, pieces)


def _plan_around(taken: dict[ir.Node, list[int]], step: int, length: int | None) -> AsSplit:
    """Give each chunk that is read a piece, and each run of unread chunks one between them."""
    sizes: list[int] = []
    index_of, end = {}, 0
    for chunk in sorted({chunk for chunks in taken.values() for chunk in chunks}):
        start = chunk * step
        if start > end:
            sizes.append(start - end)
        index_of[chunk] = len(sizes)
        end = start + step if length is None else min(start + step, length)
        sizes.append(end - start)
    if end != length:
        sizes.append(spec.REST if length is None else length - end)
    pieces = {reader: [index_of[chunk] for chunk in chunks] for reader, chunks in taken.items()}
    return AsSplit(tuple(sizes), len(sizes), pieces)
