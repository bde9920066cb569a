"""Einsum, as transposes, sums and matrix products. Nothing here depends on a dynamic length."""

import math
from typing import NamedTuple

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.opsets.arguments import positions
from splitv_onnx.opsets.site import CannotMove, Moves, Site
from splitv_onnx.shapes.einsum import Labels, read_equation
from splitv_onnx.spec import Dim

_SPARE = ("<row>", "<column>")
"""Labels for the axis of length 1 that makes a matrix of a vector."""


class _Labelled(NamedTuple):
    value: ir.Value
    labels: Labels
    lengths: dict[str, Dim]


def _einsum(s: Site) -> None:
    places = range(len(s.node.inputs))
    try:
        operands, result = read_equation(s.get("equation", ""), [s.rank(at) for at in places])
    except ValueError as error:
        raise CannotMove("its equation does not fit its inputs") from error
    total = None
    for at, labels in enumerate(operands):
        needed = set(result).union(*operands[at + 1 :])
        term = _diagonal(s, s.operand(at), labels)
        term = _summed(s, term, needed.union(total.labels if total else ()))
        total = term if total is None else _summed(s, _product(s, total, term, needed), needed)
    assert total is not None
    s.give(_arranged(s, total, result))


def _diagonal(s: Site, value: ir.Value, labels: Labels) -> _Labelled:
    """Zero all but the diagonal of each repeated label. Its further axes are then summed away."""
    b, rank, source = s.b, len(labels), value
    unique = [x if labels.index(x) == at else f"<{at}>" for at, x in enumerate(labels)]
    for axis, label in enumerate(labels):
        if (first := labels.index(label)) != axis:
            is_kept = b.op("Equal", *(positions(s, source, at, rank) for at in (first, axis)))
            value = b.op("Where", is_kept, value, s.number(0, s.dtype()))
    term = _Labelled(value, unique, dict(zip(unique, facts.shape_of(source) or (), strict=True)))
    return _summed(s, term, set(labels))


def _summed(s: Site, term: _Labelled, kept: set[str]) -> _Labelled:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    if not axes:
        return term
    value = s.b.op("ReduceSum", term.value, s.b.integers(axes), keepdims=0)
    return _Labelled(value, [label for label in term.labels if label in kept], term.lengths)


def _arranged(s: Site, term: _Labelled, wanted: Labels, least_rank: int = 0) -> ir.Value:
    """Order the axes as wanted. Those that the term lacks get length 1, but for leading ones."""
    value, order = term.value, [term.labels.index(x) for x in wanted if x in term.labels]
    if order != sorted(order):
        value = s.b.op("Transpose", value, perm=order)
    while len(wanted) > least_rank and wanted[0] not in term.labels:
        wanted = wanted[1:]
    missing = [axis for axis, label in enumerate(wanted) if label not in term.labels]
    return s.b.with_axes("Unsqueeze", value, missing) if missing else value


def _product(s: Site, left: _Labelled, right: _Labelled, needed: set[str]) -> _Labelled:
    """Multiply two terms, and sum over as many unneeded labels as one MatMul can."""
    shared = [label for label in left.labels if label in right.labels]
    lengths = left.lengths | right.lengths
    lengths |= {x: None for x in shared if left.lengths[x] != right.lengths[x]}
    summed = [x for x in shared if x not in needed and 1 not in (left.lengths[x], right.lengths[x])]
    static = [label for label in summed if isinstance(lengths[label], int) and lengths[label]]
    inner = static or summed[:1]
    if not inner:
        labels = left.labels + [label for label in right.labels if label not in shared]
        value = s.b.op("Mul", _arranged(s, left, labels), _arranged(s, right, labels))
        return _Labelled(value, labels, lengths)
    left, right = (_merged(s, term, inner) for term in (left, right))
    rows, columns = (
        [label for label in term.labels if label not in shared] or [spare]
        for term, spare in zip((left, right), _SPARE, strict=True)
    )
    outer = [label for label in shared if label not in inner] + rows[:-1] + columns[:-1]
    value = s.b.op(
        "MatMul",
        _arranged(s, left, [*outer, rows[-1], inner[0]], 2),
        _arranged(s, right, [*outer, inner[0], columns[-1]], 2),
    )
    labels = [*outer, rows[-1], columns[-1]]
    if spare := [axis for axis, label in enumerate(labels) if label in _SPARE]:
        value = s.b.with_axes("Squeeze", value, spare)
    return _Labelled(value, [label for label in labels if label not in _SPARE], lengths)


def _merged(s: Site, term: _Labelled, inner: Labels) -> _Labelled:
    """Make one axis of several static ones, under the first one's label."""
    if len(inner) == 1:
        return term
    others = [label for label in term.labels if label not in inner]
    length = math.prod(int(term.lengths[label] or 0) for label in inner)
    shape = s.b.integers([0] * len(others) + [length])
    value = s.b.op("Reshape", _arranged(s, term, others + inner), shape)
    return _Labelled(value, [*others, inner[0]], term.lengths)


UP: Moves = {}
DOWN: Moves = {("Einsum", 12): _einsum}
