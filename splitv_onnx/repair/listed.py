"""Sequences that are only a list of tensors in plain sight, and those that nothing needs.

q = SequenceConstruct(a, b); ConcatFromSequence(SequenceInsert(q, c))  =>  Concat(a, b, c)
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import onnx_ir as ir

from splitv_onnx.files.lossless import has_training_info
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.walking import all_nodes, is_op, node_label, producer_of, scopes
from splitv_onnx.repair.sequence_plans import EDITS, constant_position
from splitv_onnx.text import some_of

_STARTS = ("SequenceConstruct", "SequenceEmpty")

Members = list[ir.Value]


def members_of(sequence: ir.Value) -> Members:
    """List the tensors of a sequence that was built in plain sight, and else nothing."""
    start = sequence.producer()
    while start and is_op(start, *EDITS) and start.inputs:
        start = producer_of(start.inputs[0])
    states = _states(start) if start and is_op(start, *_STARTS) else ()
    return next((members for value, members in states if value is sequence), [])


def is_sequence_op(node: ir.Node) -> bool:
    return not node.domain and "Sequence" in node.op_type and node.op_type != "ReverseSequence"


def take_out(model: ir.Model) -> list[str]:
    """Let readers take the tensors themselves, drop what no output needs, and say what went."""
    nodes = [node for node in all_nodes(model) if is_sequence_op(node)]
    unneeded = _unneeded(nodes, model) if nodes and not has_training_info(model) else {}
    reads = {
        reader: taken
        for start in nodes
        if is_op(start, *_STARTS) and start.outputs
        for sequence, members in _states(start)
        for reader in sequence.consumers()
        if reader not in unneeded and (taken := _taken(reader, members)) is not None
    }
    if not reads and not unneeded:
        return []
    changes = [f"wrote {_names(reads)} without a sequence"] if reads else []
    if unneeded:
        changes.append(f"dropped {_names(filter(is_sequence_op, unneeded))}, which no output needs")
    with Editor(model) as editor:
        for reader, taken in reads.items():
            b = editor.builder(reader)
            _read(b, reader, taken)
            inherit(b.nodes[-1], reader)
            editor.insert(b, reader)
        editor.prune([*reads, *unneeded])
    return changes


def concatenate(b: Builder, pieces: Sequence[ir.Value], reader: ir.Node) -> None:
    """Write a ConcatFromSequence of these tensors."""
    axis = reader.attributes.get_int("axis", 0)
    if reader.attributes.get_int("new_axis"):
        pieces = [b.with_axes("Unsqueeze", piece, [axis]) for piece in pieces]
    b.node("Concat", pieces, reader.outputs, axis=axis)


def _names(nodes: Iterable[ir.Node]) -> str:
    return some_of([f"{node.op_type} '{node_label(node)}'" for node in nodes])


def _unneeded(nodes: list[ir.Node], model: ir.Model) -> dict[ir.Node, None]:
    """Give those of the nodes that reach no output, with all that follow from them."""
    last = (value.producer() for scope in scopes(model) for value in scope.graph.outputs)
    needed = _reached(filter(None, last), ir.Node.predecessors)
    return _reached((node for node in nodes if node not in needed), ir.Node.successors)


def _reached(
    nodes: Iterable[ir.Node], step: Callable[[ir.Node], Iterable[ir.Node]]
) -> dict[ir.Node, None]:
    found = dict.fromkeys(nodes)
    waiting = list(found)
    while waiting:
        fresh = [node for node in step(waiting.pop()) if node not in found]
        found.update(dict.fromkeys(fresh))
        waiting += fresh
    return found


def _states(start: ir.Node) -> Iterator[tuple[ir.Value, Members]]:
    """Yield each sequence made from this one. A list holds only until the next is asked for."""
    waiting = [(start.outputs[0], list(filter(None, start.inputs)))]
    while waiting:
        sequence, members = waiting.pop()
        yield sequence, members
        edits = [n for n, at in sequence.uses() if is_op(n, *EDITS) and not at and n.outputs]
        for edit in edits:
            edited = members if edit is edits[-1] else members.copy()
            if _apply(edit, edited):
                waiting.append((edit.outputs[0], edited))


def _apply(edit: ir.Node, members: Members) -> bool:
    """Change the list as the node would, unless its position is unknown or outside."""
    _, first, second, *_ = (*edit.inputs, None, None)
    at: int | None
    if is_op(edit, "SequenceInsert"):
        at = len(members) if second is None else constant_position(second)
        if first is None or at is None or abs(at) > len(members):
            return False
        members.insert(at, first)
    elif is_op(edit, "SequenceErase"):
        at = -1 if first is None else constant_position(first)
        if at is None or not -len(members) <= at < len(members):
            return False
        del members[at]
    return True


def _taken(reader: ir.Node, members: Members) -> Members | int | None:
    """Give the tensors that a reader takes, or the length if it asks for that."""
    if len(reader.outputs) != 1 or any(each.is_ref() for each in reader.attributes.values()):
        return None
    if is_op(reader, "SequenceLength"):
        return len(members)
    if is_op(reader, "SequenceAt") and len(reader.inputs) == 2:
        at = constant_position(reader.inputs[1])
        return [members[at]] if at is not None and -len(members) <= at < len(members) else None
    return members.copy() if is_op(reader, "ConcatFromSequence") and _fit(reader, members) else None


def _fit(reader: ir.Node, members: Members) -> bool:
    """Shapes that clash fail only the runs that reach a sequence, but a Concat fails at load."""
    shapes = [shape for shape in map(facts.shape_of, members) if shape is not None]
    axis, is_new = (reader.attributes.get_int(name, 0) for name in ("axis", "new_axis"))
    if len({len(shape) for shape in shapes}) != 1:
        return bool(members) and not shapes
    rank = len(shapes[0]) + bool(is_new)
    return -rank <= axis < rank and all(
        len({dim for dim in dims if isinstance(dim, int)}) < 2 or (at == axis % rank and not is_new)
        for at, dims in enumerate(zip(*shapes, strict=True))
    )


def _read(b: Builder, reader: ir.Node, taken: Members | int) -> None:
    if isinstance(taken, int):
        b.node("Identity", [b.integers(taken)], reader.outputs)
    elif is_op(reader, "SequenceAt"):
        b.node("Identity", taken, reader.outputs)
    else:
        concatenate(b, taken, reader)
