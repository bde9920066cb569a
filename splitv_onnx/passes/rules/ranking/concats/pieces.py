"""Reading the input of a layer as the pieces that Concats put side by side.

A value's first axes are its *rows*. The others are static, and count as one flat row of columns.
"""

import dataclasses
import math
from collections.abc import Callable, Container, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import may_refuse
from splitv_onnx.passes.rules.ranking.repeats.copies import Repeats
from splitv_onnx.passes.rules.ranking.repeats.tracking import Tracker
from splitv_onnx.passes.rules.ranking.scaling import Scaling, read_scaling

_DEEPEST = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Piece:
    value: ir.Value
    columns: Array
    """Where its elements go in the flat row, in the shape of its own last axes."""
    repeats: Repeats
    """Along the rows."""


@dataclasses.dataclass(frozen=True)
class Source:
    """A Concat, and what scales its columns between it and a later value."""

    concat: ir.Node
    rank: int
    """How many axes are rows."""
    scalings: Sequence[Scaling]
    """The last first."""


@dataclasses.dataclass(frozen=True)
class Join:
    source: Source
    columns: Array
    parts: Sequence["Piece | Join"]

    def joins(self) -> Iterator["Join"]:
        yield self
        yield from (each for part in self.parts if isinstance(part, Join) for each in part.joins())

    def pieces(self) -> Iterator[Piece]:
        for part in self.parts:
            yield from part.pieces() if isinstance(part, Join) else [part]


def last_axes(value: ir.Value | None, rank: int) -> tuple[int, ...] | None:
    """Give the lengths after the rows, if there are any and all are static."""
    dims = ((value and facts.shape_of(value)) or ())[rank:]
    lengths = tuple(dim for dim in dims if isinstance(dim, int) and dim)
    return lengths if dims and lengths == dims else None


def source_of(value: ir.Value, width: int, context: Context) -> Source | None:
    """Find the Concat that makes each flat row of this width."""
    scalings: list[Scaling] = []
    for _ in range(_DEEPEST):
        node, rank = value.producer(), _row_rank(value, width)
        if node is None or node.domain or rank is None or node.inputs[:1] in ((), (None,)):
            return None
        if any(attribute.is_ref() for attribute in node.attributes.values()):
            return None
        if is_op(node, "Concat"):
            is_on_columns = facts.front_axis(value, node.attributes.get_int("axis", 1)) >= rank
            return Source(node, rank, scalings) if is_on_columns else None
        if scaling := read_scaling(node, rank):
            scalings.append(scaling)
            value = scaling.data
        elif has_trait(node, Trait.RESHAPES) and not may_refuse(node, context):
            value = node.inputs[0] or value
        else:
            return None
    return None


def _row_rank(value: ir.Value, width: int) -> int | None:
    ranks = range(1, facts.rank_of(value) or 0)
    return next((r for r in ranks if math.prod(last_axes(value, r) or [0]) == width), None)


def read_join(
    source: Source, columns: Array, tracker: Tracker, depth: int = _DEEPEST
) -> Join | None:
    """Down to this depth, an inner Concat is taken apart too if its pieces do not all repeat alike."""
    concat, rank = source.concat, source.rank
    shape = last_axes(concat.outputs[0], rank) or ()
    axis = facts.front_axis(concat.outputs[0], concat.attributes.get_int("axis", 1)) - rank
    columns, start, parts = columns.reshape(shape), 0, list[Piece | Join]()
    for value in concat.inputs:
        own = last_axes(value, rank)
        if value is None or own is None or len(own) != len(shape):
            return None
        taken = columns[(slice(None),) * axis + (slice(start, start + own[axis]),)]
        if taken.shape != own:
            return None
        start += own[axis]
        repeats = {at: each for at, each in tracker.of(value).items() if at < rank}
        inner = _mixed_join(value, taken, rank, tracker, depth)
        parts.append(inner or Piece(value, taken, repeats))
    return Join(source, columns, parts)


def _mixed_join(
    value: ir.Value, columns: Array, rank: int, tracker: Tracker, depth: int
) -> Join | None:
    source = source_of(value, columns.size, tracker.context) if depth else None
    if source is None or source.rank != rank:
        return None
    if not all(facts.same_dim(value, at, source.concat.outputs[0], at) for at in range(rank)):
        return None
    join = read_join(source, columns, tracker, depth - 1)
    return join if join and len({frozenset(p.repeats.items()) for p in join.pieces()}) > 1 else None


def scale_and_shift(join: Join) -> tuple[Array, Array]:
    """Give what the nodes on the way make of each column."""
    scale, shift = np.ones(join.columns.size), np.zeros(join.columns.size)
    for each in join.joins():
        columns = each.columns.ravel()
        for scaling in each.source.scalings:
            with np.errstate(all="ignore"):
                shift[columns] += scale[columns] * scaling.shift.ravel()
                scale[columns] *= scaling.scale.ravel()
    return scale, shift


def write_some(
    b: Builder, join: Join, chosen: Container[Piece], read: Callable[[ir.Value], ir.Value]
) -> tuple[ir.Value, Array] | None:
    """Join some of the pieces into flat rows, and say which columns these are.

    They keep their Concat's axis where they can, so that other readers share the new Concat.
    """
    parts: list[tuple[ir.Value, Array]] = []
    has_inner = False
    for part in join.parts:
        if isinstance(part, Piece):
            parts += [(read(part.value), part.columns)] if part in chosen else []
        elif inner := write_some(b, part, chosen, read):
            parts.append(inner)
            has_inner = True
    rank, concat = join.source.rank, join.source.concat
    if not parts[1:]:
        return _flat(b, *parts[0], rank) if parts else None
    axis = facts.front_axis(concat.outputs[0], concat.attributes.get_int("axis", 1))
    if has_inner:
        parts, axis = [_flat(b, *part, rank) for part in parts], rank
    values, columns = zip(*parts, strict=True)
    return _flat(b, b.op("Concat", *values, axis=axis), np.concatenate(columns, axis - rank), rank)


def _flat(b: Builder, value: ir.Value, columns: Array, rank: int) -> tuple[ir.Value, Array]:
    if columns.ndim > 1:
        value = b.op("Reshape", value, b.integers([*[0] * rank, columns.size]))
    return value, columns.ravel()


def same_rows(one: ir.Value, other: ir.Value, rank: int) -> bool:
    shapes = (facts.shape_of(value) or () for value in (one, other))
    return all(map(symbols.same, *(shape[:rank] for shape in shapes)))
