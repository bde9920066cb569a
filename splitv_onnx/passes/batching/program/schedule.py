"""The nodes that a program comes to, in order."""

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from splitv_onnx.graph.builder import is_ambiguous
from splitv_onnx.passes.batching.program.shapes import Shape, core
from splitv_onnx.passes.batching.program.terms import RESULT, Term, Unwritable


class Cut(NamedTuple):
    """Slices of one tensor that are written as a split."""

    data: Term
    axis: int
    sizes: list[int]
    pieces: list[Term | None]

    def as_term(self) -> Term:
        attributes = {"axis": self.axis, "sizes": tuple(self.sizes)}
        return Term("Split", (self.data,), self.data.shape, self.data.dtype, attributes)


def in_order_of_need(roots: Iterable[Term], known: Container[Term] = ()) -> list[Term]:
    """List what the roots need beyond the known terms, each after its inputs."""
    order: dict[Term, None] = {}
    waiting = [(root, False) for root in roots][::-1]
    while waiting:
        term, is_ready = waiting.pop()
        if is_ready:
            order[term] = None
        elif term not in order and term not in known:
            waiting += [(term, True), *((each, False) for each in reversed(term.inputs))]
    return list(order)


def schedule(roots: Iterable[Term], known: Container[Term] = ()) -> list[Term | Cut]:
    """List the terms in that order, with the Slices of one tensor as a cut where that pays."""
    order = in_order_of_need(roots, known)
    slices: defaultdict[tuple[Term, int], list[Term]] = defaultdict(list)
    for term in order:
        if term.op == "Slice":
            slices[term.inputs[0], term.attributes["axis"]].append(term)
    cuts = [_cut(*key, terms) for key, terms in slices.items() if terms[1:] and not key[0].is_raw]
    numbers = {piece: number for number, cut in enumerate(cuts) if cut for piece in cut.pieces}
    steps: dict[object, Term | Cut | None] = {}
    for term in order:
        steps.setdefault(numbers.get(term, term), cuts[numbers[term]] if term in numbers else term)
    return [step for step in steps.values() if step is not None]


def _cut(data: Term, axis: int, slices: list[Term]) -> Cut | None:
    cut, position, length = Cut(data, axis, [], []), 0, data.shape[axis]
    assert isinstance(length, int)
    for term in sorted(slices, key=lambda term: term.attributes["start"]):
        start, end = term.attributes["start"], term.attributes["end"]
        if start > position:
            cut.sizes.append(start - position)
            cut.pieces.append(None)
        if start >= position:
            cut.sizes.append(end - start)
            cut.pieces.append(term)
            position = end
    if position < length:
        cut.sizes.append(length - position)
        cut.pieces.append(None)
    used = [size for size, piece in zip(cut.sizes, cut.pieces, strict=True) if piece]
    return cut if len(used) > 4 or (len(used) > 1 and 2 * sum(used) > length) else None


def node_count(term: Term) -> int:
    if term.op == "Reshape":
        return 3 if term.inputs[1:] else len(reshape_steps(term.inputs[0].shape, term.shape))
    return int(bool(term.inputs) and term.op != RESULT)


def reshape_steps(old: Shape, new: Shape) -> list[tuple[str, list[int]]]:
    """Spell a change of shape with constants that hold for empty tensors too."""
    if (target := _target(old, new)) is not None:
        return [("Reshape", target)]
    ones = [[axis for axis, dim in enumerate(shape) if dim == 1] for shape in (old, new)]
    middle = [] if core(old) == core(new) else _target(core(old), core(new))
    if middle is None:
        raise Unwritable
    steps = [("Squeeze", ones[0]), ("Reshape", middle), ("Unsqueeze", ones[1])]
    return [step for step in steps if step[1]]


def _target(old: Shape, new: Shape) -> list[int] | None:
    target = [
        dim if isinstance(dim, int) else 0 if old[axis : axis + 1] == (dim,) else -1
        for axis, dim in enumerate(new)
    ]
    return None if is_ambiguous(target) else target
