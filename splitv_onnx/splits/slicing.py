"""A split of a dynamic dimension as Slices, and such Slices as a split again.

split(x, [2, -1, 3])    <=>  x[0:2], x[2:-3], x[-3:]
split(x, num_outputs=3) <=>  k = (len(x) + 2) // 3; x[0:k], x[k : 2 * k], x[2 * k :]

On a dimension that is too short Slice clamps, where a split fails. So only the Slices that we
wrote, and marked, are taken for a split.
"""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.walking import Scope, is_op, standard_opset
from splitv_onnx.splits import recognition
from splitv_onnx.splits.record import Parts
from splitv_onnx.splits.windows import slice_bounds

BOUNDS_AS_INPUTS = 10
MARK = "splitv.piece"
"""A Slice's metadata: its position among the pieces, a space, and a name for the split."""


def bounds(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """Give each piece's start and end. After the -1 they count from the end."""
    index = sizes.index(spec.REST)
    front = list(itertools.accumulate(sizes[:index], initial=0))
    tails = reversed(list(itertools.accumulate(reversed(sizes[index + 1 :]), initial=0)))
    return list(itertools.pairwise([*front, *(-tail or spec.INT64_MAX for tail in tails)]))


def sliced_split(
    b: Builder, data: ir.Value, axis: int, sizes: Sequence[int] | Parts, outputs: Sequence[ir.Value]
) -> ir.Node:
    """Add a Slice for each piece, and return the first."""
    if isinstance(sizes, Parts):
        edges = itertools.pairwise(_part_edges(b, data, axis, len(outputs)))
        for (first, last), output in zip(edges, outputs, strict=True):
            b.node("Slice", [data, first, last, b.integers([axis])], [output])
    else:
        for (start, end), output in zip(bounds(sizes), outputs, strict=True):
            b.slice(data, axis, start, end, output)
    nodes = [node for output in outputs if (node := output.producer())]
    for index, node in enumerate(nodes):
        node.metadata_props[MARK] = f"{index} {outputs[0].name}"
    return nodes[0]


def _part_edges(b: Builder, data: ir.Value, axis: int, count: int) -> list[ir.Value]:
    inner = []
    if count > 1:
        length = b.op("Gather", b.op("Shape", data), b.integers([axis]), axis=0)
        size = b.op("Div", b.op("Add", length, b.integers([count - 1])), b.integers([count]))
        inner = [size, *(b.op("Mul", size, b.integers([index])) for index in range(2, count))]
    return [b.integers([0]), *inner, b.integers([spec.INT64_MAX])]


@dataclasses.dataclass(frozen=True)
class Sliced:
    nodes: list[ir.Node]
    """In the graph's order."""
    data: ir.Value
    axis: int
    sizes: tuple[int, ...] | Parts
    outputs: list[ir.Value]


def read_sliced(scope: Scope) -> Iterator[Sliced]:
    """Yield the splits that `sliced_split` wrote, and whose Slices are still as it left them."""
    groups: defaultdict[tuple[ir.Value, str], list[ir.Node]] = defaultdict(list)
    for node in scope.graph:
        if is_op(node, "Slice") and MARK in node.metadata_props and node.inputs and node.inputs[0]:
            groups[node.inputs[0], node.metadata_props[MARK].partition(" ")[2]].append(node)
    for (data, name), nodes in groups.items():
        by_mark = {node.metadata_props[MARK]: node for node in nodes}
        found = (by_mark.get(f"{index} {name}") for index in range(len(nodes)))
        row = [node for node in found if node and len(node.outputs) == 1]
        if len(row) == len(nodes) and (guess := _guess(row)):
            outputs, opset = [node.outputs[0] for node in row], standard_opset(scope.opsets) or 0
            write = functools.partial(_write_guess, *guess)
            if recognition.is_written_by(write, data, outputs, opset):
                yield Sliced(nodes, data, *guess, outputs)


def _write_guess(
    axis: int, sizes: Sequence[int] | Parts, b: Builder, data: ir.Value, outputs: list[ir.Value]
) -> None:
    sliced_split(b, data, axis, sizes, outputs)


def _guess(row: list[ir.Node]) -> tuple[int, tuple[int, ...] | Parts] | None:
    cuts = [cut[0] for cut in map(slice_bounds, row) if cut and len(cut) == 1]
    edges = [(s, e) for _, s, e in cuts if isinstance(s, int) and isinstance(e, int)]
    if len(edges) == len(row):
        sizes = tuple(itertools.starmap(_size, edges))
        is_sound = sizes.count(spec.REST) == 1 and min(sizes) == spec.REST
        return (cuts[0][0], sizes) if is_sound else None
    axes = constant_integers(row[0].inputs[3]) if len(row[0].inputs) == 4 else None
    return (axes.item(), Parts.LAST_SMALLER) if axes is not None and axes.size == 1 else None


def _size(start: int, end: int) -> int:
    first, last = (0 if edge == spec.INT64_MAX else edge for edge in (start, end))
    return spec.REST if _is_from_end(end) and not _is_from_end(start) else last - first


def _is_from_end(edge: int) -> bool:
    return edge < 0 or edge == spec.INT64_MAX
