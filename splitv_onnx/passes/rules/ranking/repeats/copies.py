"""How a value repeats, and how that passes through one node.

A value that repeats is made from a *core*, which has the same rank and one copy of each repeat.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.builder import is_ambiguous
from splitv_onnx.graph.symbols import Product
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.rules.ranking.repeats.axes import Axes
from splitv_onnx.spec import Dim, Shape

Count = int | Product


class Copies(NamedTuple):
    """Along an axis, each block of the core comes so many times in a row."""

    times: Count
    block: int | None = None
    """The length of a block, or None if the core has one position, as before an Expand."""

    @property
    def dim(self) -> Dim:
        return self.times if isinstance(self.times, int) else symbols.symbol_for(self.times)


Repeats = Mapping[int, Copies]
"""By axis."""


@dataclasses.dataclass(frozen=True)
class Move:
    """A node that can work on cores."""

    node: ir.Node
    kept: Sequence[Repeats]
    """For each input, the repeats that need not be written out for it."""
    results: Sequence[Repeats]


def core_shape(value: ir.Value, repeats: Repeats) -> Shape:
    return tuple(
        symbols.divide(dim, repeats[axis].dim) if axis in repeats else dim
        for axis, dim in enumerate(facts.shape_of(value) or ())
    )


def can_write(value: ir.Value, repeats: Repeats) -> bool:
    """Blocks are written out between two Reshapes, which can work out only one length."""
    shape = facts.shape_of(value) or ()
    return all(
        isinstance(dim, int) and dim
        for axis, copies in repeats.items()
        if copies.block
        for dim in (*shape[:axis], *shape[axis + 1 :])
    )


def by_labels(
    node: ir.Node,
    axes: Axes,
    given: Sequence[Repeats],
    class_of: Callable[[Dim], Hashable],
) -> Move:
    """A repeat goes on if all operands have it. It ends if it can be broadcast over another."""
    holders = defaultdict[Hashable, list[tuple[int, int, Dim]]](list)
    for position, (value, labels) in enumerate(zip(node.inputs, axes.inputs, strict=False)):
        for axis, label in enumerate(labels if value else ()):
            assert value is not None
            dim = facts.dim_of(value, axis)
            if label is not None and not (dim == 1 and position in axes.broadcasts):
                holders[label].append((position, axis, dim))
    kept: list[dict[int, Copies]] = [{} for _ in given]
    passing: dict[Hashable, Copies] = {}
    for label, places in holders.items():
        found = [given[position].get(axis) for position, axis, _ in places]
        full = {class_of(dim) for (*_, dim), c in zip(places, found, strict=True) if not c}
        is_alike = len(set(found)) == 1 and all(symbols.same(p[2], places[0][2]) for p in places)
        for (position, axis, dim), copies in zip(places, found, strict=True):
            if copies and is_alike:
                kept[position][axis] = passing[label] = copies
            elif copies and not copies.block and position in axes.broadcasts:
                kept[position] |= {axis: copies} if class_of(dim) in full else {}
    if is_op(node, "MatMul") and not is_one_matrix(node, kept[1]):
        kept[1] = _passed(axes.inputs[1], passing)
    results = [_passed(labels, passing) for labels in axes.outputs[: len(node.outputs)]]
    return Move(node, kept, results)


def _passed(labels: Sequence[Hashable], passing: Mapping[Hashable, Copies]) -> dict[int, Copies]:
    return {axis: passing[label] for axis, label in enumerate(labels) if label in passing}


def is_one_matrix(product: ir.Node, kept: Repeats) -> bool:
    """Older onnxruntimes can broadcast only a plain matrix over an empty batch."""
    left, right = product.inputs
    assert left is not None and right is not None
    batch = core_shape(right, kept)[:-2]
    return set(batch) == {1} and (facts.rank_of(left) or 0) >= len(batch) + 2


def through_reshape(node: ir.Node, given: Repeats) -> Move | None:
    """A repeat keeps its place in the order of the elements, whichever axis that falls in."""
    data, output = node.inputs[0], node.outputs[0]
    source, target = data and facts.shape_of(data), facts.shape_of(output)
    if data is None or not source or not target:
        return None
    kept, results = {}, dict[int, Copies]()
    for axis, copies in given.items():
        stride = symbols.multiply([copies.block or 1, *source[axis + 1 :]])
        for at, dim in enumerate(target):
            block = symbols.divide(stride, symbols.multiply(target[at + 1 :]))
            blocks = symbols.divide(dim, symbols.multiply([block, copies.dim]))
            if isinstance(block, int) and block and blocks and at not in results:
                kept[axis] = copies
                results[at] = Copies(copies.times, None if block == blocks == 1 else block)
                break
    move = Move(node, [kept, *[{}] * len(node.inputs[1:])], [results])
    return move if reshape_target(move) is not None else None


def reshape_target(move: Move) -> list[int] | None:
    assert move.node.inputs[0] is not None
    source = core_shape(move.node.inputs[0], move.kept[0])
    shape = core_shape(move.node.outputs[0], move.results[0])
    target = [
        dim if isinstance(dim, int) else 0 if symbols.same(dim, old) else -1
        for dim, old in zip(shape, (*source, *[None] * len(shape)), strict=False)
    ]
    return None if 0 in shape or is_ambiguous(target) else target


def runs_in(concat: ir.Node, kept: Sequence[Repeats]) -> list[list[int]]:
    """Group the neighbouring inputs of a Concat that repeat alike."""
    runs: list[list[int]] = []
    for position in range(len(concat.inputs)):
        if runs and kept[position] and kept[position] == kept[position - 1]:
            runs[-1].append(position)
        else:
            runs.append([position])
    return runs


def share_left(repeats: Repeats, lengths: Sequence[int], shape: Shape) -> float:
    """Give the size of the core as a share of the value's, at these lengths."""
    cores = (symbols.divide(shape[axis], copies.dim) for axis, copies in repeats.items())
    left = math.prod(dim if isinstance(dim, int) else 1 for dim in cores)
    return left / max(math.prod(lengths[axis] for axis in repeats), 1)
