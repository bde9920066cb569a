"""Where the columns lie that a program has worked out, and bringing some side by side."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.pipelines.columns import Column, Key
from splitv_onnx.passes.rules.pipelines.writing.program import Program, Term
from splitv_onnx.passes.rules.pipelines.writing.scales import Scales

_Item = TypeVar("_Item")


class Style(NamedTuple):
    opset: int
    has_kernels: bool
    scales: Scales
    is_for_few_rows: bool = False
    """Whether to save nodes, or else the work for each row."""


class Place(NamedTuple):
    term: Term
    column: int


class Matrices:
    def __init__(self, style: Style, refused: Mapping[Key, Array]) -> None:
        self.style, self.refused = style, refused
        self.program = Program()
        self.places: dict[Column, Place] = {}
        self.keys: set[Key] = set()
        """Those that have been looked up, and so refuse what they must."""

    def note(self, columns: Iterable[Column], term: Term, start: int = 0) -> None:
        self.places.update((column, Place(term, at)) for at, column in enumerate(columns, start))

    def in_order(self, columns: Sequence[Column]) -> list[int]:
        """Give the order of the columns in which they are cheapest to join."""
        places = [self.places[column] for column in columns]
        ranks = {term: rank for rank, term in enumerate(dict.fromkeys(p.term for p in places))}
        return sorted(range(len(places)), key=lambda k: (ranks[places[k].term], places[k].column))

    def by_range(
        self, items: list[_Item], columns_of: Callable[[_Item], Sequence[Column]]
    ) -> list[list[_Item]]:
        """Split items whose columns would be joined, where a quantizer would then do harm."""
        operands = zip(*map(columns_of, items), strict=True)
        if all(len({self.places[column].term for column in each}) == 1 for each in operands):
            return [items]
        parts: defaultdict[Hashable, list[_Item]] = defaultdict(list)
        for item in items:
            parts[tuple(map(self.style.scales.class_of, columns_of(item)))].append(item)
        return list(parts.values())

    def joined(self, columns: Sequence[Column]) -> Term:
        places = [self.places[column] for column in columns]
        wanted: defaultdict[Term, dict[int, None]] = defaultdict(dict)
        for term, at in places:
            wanted[term][at] = None
        # Picking from each part first is enough if none has to move past another.
        is_in_order = places == [(term, at) for term, picks in wanted.items() for at in picks]
        needs_picking = [t for t, picks in wanted.items() if list(picks) != list(range(t.width))]
        is_enough = is_in_order and len(needs_picking) == 1
        parts, positions = [], dict[tuple[Term, int], int]()
        for term, picks in wanted.items():
            is_picked = len(wanted) > 1 and (is_enough or 2 * len(picks) < term.width)
            kept = list(picks if is_picked else range(term.width))
            positions.update(((term, at), k) for k, at in enumerate(kept, len(positions)))
            parts.append(self.program.select(term, kept))
        return self.program.select(self.program.concat(parts), [positions[p] for p in places])
