"""Reading the inner Loop in which a bag with a `padding_idx` lists the places of its other ids."""

import itertools

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.symbols import Sum
from splitv_onnx.graph.walking import all_reads, is_op
from splitv_onnx.passes.rules.bags.turn import (
    TURN,
    Appended,
    Element,
    IsZero,
    Picked,
    Positive,
    Symbolic,
    Turn,
)


def read(loop: ir.Node, outer: Turn) -> dict[ir.Value, Picked]:
    """Give what the Loop's list holds, by its output, or nothing. In here `TURN` is the place."""
    attribute = loop.attributes.get("body")
    if attribute is None or attribute.is_ref() or len(loop.inputs) != 4 or loop.inputs[0]:
        return {}
    body = attribute.as_graph()
    if (len(body.inputs), len(body.outputs), len(loop.outputs)) != (4, 3, 2):
        return {}
    at = int(not _is_empty_list(loop.inputs[2]))
    start, starts = outer.sum(loop.inputs[3 - at]), outer.term(loop.inputs[1])
    if start is None or not isinstance(starts, Positive) or not _is_empty_list(loop.inputs[2 + at]):
        return {}
    end, listed, inside = starts.number + start, body.inputs[2 + at], {body, *body.subgraphs()}
    given = {
        value: term if _is_unambiguous(term := outer.term(value), end) else None
        for value in all_reads(loop)
        if value.graph not in inside
    }
    given |= {body.inputs[3 - at]: (TURN,), listed: listed}
    turn = Turn(body, given)
    if turn.sum(body.outputs[2 - at]) != TURN + 1:
        return {}
    if turn.term(body.outputs[0]) != Positive(end - TURN - 1):
        return {}
    found = _skipped(body, given, listed, body.outputs[1 + at])
    return (
        {loop.outputs[at]: Picked(start, end, *found)}
        if found and found[0] not in _read(end)
        else {}
    )


def _is_empty_list(value: ir.Value | None) -> bool:
    array = facts.constant_of(value)
    return array is not None and array.shape == (0,)


def _is_unambiguous(term: Symbolic, end: Sum) -> bool:
    """Tell whether the term can cross into a body where `TURN` means something else."""
    if isinstance(term, tuple):
        return all(each == end or not each.terms for each in term)
    return isinstance(term, ir.Value)


def _read(number: Sum) -> set[ir.Value]:
    return {unknown.vector for unknown, _ in number.terms if isinstance(unknown, Element)}


def _skipped(
    body: ir.Graph, given: dict[ir.Value, Symbolic], listed: ir.Value, longer: ir.Value
) -> tuple[ir.Value, int, int] | None:
    """Give the ids, the row whose places are left out, and what is added to a negative id."""
    nodes, turn = list(body.all_nodes()), Turn(body, given)
    gathered = [turn.sum(node.outputs[0]) for node in nodes if is_op(node, "Gather")]
    compared = [node.outputs[0] for node in nodes if is_op(node, "Equal")]
    match gathered, compared:
        case [Sum(unknown=Element(ids, 0)) as id_], [test]:
            is_negative = Positive(id_.times(-1))
        case _:
            return None
    questions = [Turn(body, given, {is_negative: each}).term(test) for each in (False, True)]
    shifts = [
        (each.number - id_).number if isinstance(each, IsZero) else None for each in questions
    ]
    for (negative, question), is_padding in itertools.product(enumerate(questions), (False, True)):
        if not isinstance(question, IsZero):
            return None
        made = Turn(body, given, {is_negative: bool(negative), question: is_padding}).term(longer)
        if made != (listed if is_padding else Appended(listed, (TURN,))):
            return None
    plain, wrapped = shifts
    return None if plain is None or wrapped is None else (ids, -plain, wrapped - plain)
