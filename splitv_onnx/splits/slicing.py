"""A split with a -1 as Slices with constant bounds, and such Slices as a split again.

split(x, [2, -1, 3])  <=>  x[0:2], x[2:-3], x[-3:]

On a dimension that is too short Slice clamps, where a split fails. So only the Slices that we
wrote, and marked, are taken for a split.
"""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.walking import is_op
from splitv_onnx.splits.windows import slice_bounds

MARK = "splitv.piece"
"""A Slice's metadata: its position among the pieces, a space, and a name for the split."""


def bounds(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """Give each piece's start and end. After the -1 they count from the end."""
    index = sizes.index(spec.REST)
    front = list(itertools.accumulate(sizes[:index], initial=0))
    tails = reversed(list(itertools.accumulate(reversed(sizes[index + 1 :]), initial=0)))
    return list(itertools.pairwise([*front, *(-tail or spec.INT64_MAX for tail in tails)]))


def sliced_split(
    b: Builder, data: ir.Value, axis: int, sizes: Sequence[int], outputs: Sequence[ir.Value]
) -> ir.Node:
    """Add a Slice for each piece, and return the first."""
    nodes = []
    for index, ((start, end), output) in enumerate(zip(bounds(sizes), outputs, strict=True)):
        b.slice(data, axis, start, end, output)
        nodes.append(b.nodes[-1])
        nodes[-1].metadata_props[MARK] = f"{index} {outputs[0].name}"
    return nodes[0]


@dataclasses.dataclass(frozen=True)
class Sliced:
    nodes: list[ir.Node]
    """In the graph's order."""
    data: ir.Value
    axis: int
    sizes: tuple[int, ...]
    outputs: list[ir.Value]


def read_sliced(graph: ir.Graph) -> Iterator[Sliced]:
    """Yield the splits that `sliced_split` wrote, and whose Slices are still as it left them."""
    groups: defaultdict[tuple[ir.Value, str], list[ir.Node]] = defaultdict(list)
    for node in graph:
        if is_op(node, "Slice") and MARK in node.metadata_props and node.inputs and node.inputs[0]:
            groups[node.inputs[0], node.metadata_props[MARK].partition(" ")[2]].append(node)
    for (data, name), nodes in groups.items():
        by_mark = {node.metadata_props[MARK]: node for node in nodes}
        row = [by_mark.get(f"{index} {name}") for index in range(len(nodes))]
        cuts = [node and len(node.outputs) == 1 and slice_bounds(node) for node in row]
        found = [cut[0] for cut in cuts if cut and len(cut) == 1]
        edges = [(s, e) for _, s, e in found if isinstance(s, int) and isinstance(e, int)]
        if len(edges) == len(row) and len({axis for axis, _, _ in found}) == 1:
            sizes = tuple(itertools.starmap(_size, edges))
            if sizes.count(spec.REST) == 1 and min(sizes) == spec.REST and bounds(sizes) == edges:
                yield Sliced(nodes, data, found[0][0], sizes, [n.outputs[0] for n in row if n])


def _size(start: int, end: int) -> int:
    first, last = (0 if edge == spec.INT64_MAX else edge for edge in (start, end))
    return spec.REST if _is_from_end(end) and not _is_from_end(start) else last - first


def _is_from_end(edge: int) -> bool:
    return edge < 0 or edge == spec.INT64_MAX
