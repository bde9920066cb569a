"""SplitToSequence read only by constant SequenceAts becomes a split.

q = SplitToSequence(x); a = SequenceAt(q, 0); b = SequenceAt(q, 5)
=>  a, _, b, _ = split(x, [1, 4, 1, -1])
"""

import dataclasses

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.walking import is_op
from splitv_onnx.splits.pending import add_split
from splitv_onnx.splits.record import Split


class StaysSequence(Exception):
    """The reason why no split of a fixed output count can take the sequence's place."""


@dataclasses.dataclass
class Plan:
    sizes: tuple[int, ...] | ir.Value
    count: int
    pieces: dict[ir.Node, int]
    """The piece that each SequenceAt reads."""
    drops_axis: bool = False


def plan(split: Split) -> Plan:
    """Work out the split. Raise StaysSequence, or ValueError if the nodes can only fail."""
    assert isinstance(split.axis, int)
    node = split.node
    positions = _positions(node.outputs[0])
    if (rank := facts.rank_of(split.data)) is not None:
        spec.resolve_axis(split.axis, rank)
    length = facts.dim_of(split.data, split.axis)
    given = node.inputs[1] if len(node.inputs) > 1 else None
    if given is None:
        # keepdims counts only here, where no sizes are given.
        drops_axis = node.attributes.get_int("keepdims", 1) == 0
        return dataclasses.replace(_plan_chunks(1, length, positions), drops_axis=drops_axis)
    known = constant_integers(given)
    if known is not None and known.ndim == 0:
        if node.attributes.get_int("keepdims", 1) == 0:
            raise StaysSequence("runtimes disagree on keepdims=0 with a piece size")
        return _plan_chunks(known.item(), length, positions)
    shape = facts.shape_of(given) if known is None else known.shape
    if shape is None or len(shape) != 1 or not isinstance(count := shape[0], int):
        raise StaysSequence("its number of pieces is known only at run time")
    pieces = {
        reader: _from_front(reader, position, count) for reader, position in positions.items()
    }
    if known is None:
        return Plan(given, count, pieces)
    spec.check_sizes(tuple(known), count)
    spec.piece_lengths(tuple(known), length)
    return Plan(tuple(known), count, pieces)


def reason_to_stay(split: Split) -> str | None:
    try:
        plan(split)
    except StaysSequence as reason:
        return str(reason)
    return None


def _positions(sequence: ir.Value) -> dict[ir.Node, int]:
    positions = {}
    for reader in sequence.consumers():
        known = constant_integers(reader.inputs[-1]) if is_op(reader, "SequenceAt") else None
        if known is None or known.size != 1 or len(reader.outputs) != 1:
            raise StaysSequence(f"a {reader.op_type} reads it other than at a constant position")
        positions[reader] = known.item()
    if sequence.is_graph_output() or not positions:
        raise StaysSequence("the sequence itself is an output, or is never read")
    return positions


def _from_front(reader: ir.Node, position: int, count: int) -> int:
    if not -count <= position < count:
        if reader.inputs[0] and reader.graph is not reader.inputs[0].graph:
            raise StaysSequence("a branch, which may never run, reads past its end")
        raise ValueError(f"a SequenceAt reads position {position} of {count} pieces")
    return position % count


def _plan_chunks(chunk: int, length: spec.Dim, positions: dict[ir.Node, int]) -> Plan:
    if chunk <= 0:
        raise ValueError(f"its piece size is {chunk}")
    if isinstance(length, int):
        count = -(-length // chunk)
        starts = {
            reader: chunk * _from_front(reader, at, count) for reader, at in positions.items()
        }
        return _plan_around(starts, chunk, length)
    if chunk > 1:
        raise StaysSequence("on a dynamic dimension, any piece may be the shorter last one")
    if min(positions.values()) >= 0:
        return _plan_around(positions, 1, None)
    if max(positions.values()) >= 0:
        raise StaysSequence("on a dynamic dimension, pieces read from both ends may coincide")
    mirrored = _plan_around({reader: ~at for reader, at in positions.items()}, 1, None)
    assert isinstance(mirrored.sizes, tuple)
    pieces = {reader: mirrored.count - 1 - index for reader, index in mirrored.pieces.items()}
    return Plan(mirrored.sizes[::-1], mirrored.count, pieces)


def _plan_around(starts: dict[ir.Node, int], chunk: int, length: int | None) -> Plan:
    """Give each chunk that is read a piece, and each run of unread chunks one between them."""
    sizes: list[int] = []
    index_at, end = {}, 0
    for start in sorted(set(starts.values())):
        if start > end:
            sizes.append(start - end)
        index_at[start] = len(sizes)
        end = start + chunk if length is None else min(start + chunk, length)
        sizes.append(end - start)
    if end != length:
        sizes.append(spec.REST if length is None else length - end)
    return Plan(tuple(sizes), len(sizes), {r: index_at[start] for r, start in starts.items()})


def replace_sequence(split: Split, how: Plan, editor: Editor) -> None:
    assert isinstance(split.axis, int)
    b = editor.builder(split.node)
    pieces = [b.value(f"piece_{index}") for index in range(how.count)]
    direct = {}
    if not how.drops_axis:
        direct = {i: r for r, i in how.pieces.items() if r.graph is split.node.graph}
        for index, reader in direct.items():
            pieces[index] = reader.outputs[0]
    inherit(add_split(b, split.data, split.axis, how.sizes, pieces, is_resolved=True), split.node)
    editor.insert(b, split.node)
    for reader, index in how.pieces.items():
        if direct.get(index) is not reader:
            b = editor.builder(reader)
            if how.drops_axis:
                b.with_axes("Squeeze", pieces[index], [split.axis], reader.outputs[0])
            else:
                b.node("Identity", [pieces[index]], reader.outputs)
            editor.insert(b, reader)
    editor.prune(how.pieces)
