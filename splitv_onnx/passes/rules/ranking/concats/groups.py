"""The pieces of a Concat, grouped by how they repeat, and the check that goes with the Concat."""

import dataclasses
from collections.abc import Iterable, Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts, guards, symbols
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.walking import node_label
from splitv_onnx.passes.rewrite.rule import Decline
from splitv_onnx.passes.rules.ranking import costs
from splitv_onnx.passes.rules.ranking.classes import Classes
from splitv_onnx.passes.rules.ranking.concats.pieces import Piece
from splitv_onnx.passes.rules.ranking.repeats import copies
from splitv_onnx.passes.rules.ranking.repeats.copies import Repeats
from splitv_onnx.passes.rules.ranking.repeats.tracking import Tracker
from splitv_onnx.targets.emitting import Target


@dataclasses.dataclass
class Group:
    repeats: Repeats
    pieces: list[Piece]

    @property
    def width(self) -> int:
        return sum(piece.columns.size for piece in self.pieces)

    def share(self, tracker: Tracker) -> float:
        """Give the part of the rows that its core has."""
        value = self.pieces[0].value
        lengths = costs.lengths(value, tracker.context)
        return copies.share_left(self.repeats, lengths, facts.shape_of(value) or ())


def grouped(pieces: Iterable[Piece]) -> list[Group]:
    groups: dict[object, Group] = {}
    for piece in pieces:
        key = frozenset(piece.repeats.items())
        groups.setdefault(key, Group(piece.repeats, [])).pieces.append(piece)
    return list(groups.values())


def equal_rows(
    concat: ir.Node, groups: Sequence[Group], axes: Iterable[int], tracker: Tracker
) -> list[guards.Condition]:
    """Give what is left to check once each group has a Concat of its own. A sum would broadcast."""
    conditions: list[guards.Condition] = []
    # Another Concat may vouch for two lengths only if no rule will take it apart on this one's word.
    class_of = tracker.class_of if any(g.repeats for g in groups) else symbols.identity
    for axis in axes:
        classes = Classes()
        for at, group in enumerate(groups):
            known = (class_of(facts.dim_of(piece.value, axis)) for piece in group.pieces)
            classes.join([("group", at), *(each for each in known if each is not None)])
        apart = {classes.of(("group", at)): group for at, group in enumerate(groups)}
        first, *others = (_length(group, axis, tracker) for group in apart.values())
        conditions += [guards.Equal(first, other) for other in others]
    if conditions and tracker.context.target is Target.PORTABLE:
        raise Decline(f"'{node_label(concat)}' would go, and it checks its inputs' rows")
    return conditions


def _length(group: Group, axis: int, tracker: Tracker) -> Length:
    """Measure it on an input if one has it, so that the piece itself need not be made in full."""
    value = group.pieces[0].value
    known = symbols.identity(facts.dim_of(value, axis))
    length = tracker.lengths.get(known) if isinstance(known, symbols.Product) else None
    return length if length and length.tensor.producer() is None else Length(value, axis)
