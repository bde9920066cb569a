"""Rows of Slices, Gathers or ArrayFeatureExtractors on one axis of a tensor, which amount to a split."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph.walking import Scope, is_op
from splitv_onnx.splits import slicing
from splitv_onnx.splits.record import Parts
from splitv_onnx.splits.windows import FAR, Window, length_of, tiling, window_of


@dataclasses.dataclass(frozen=True)
class Row:
    nodes: list[ir.Node]
    data: ir.Value
    axis: int
    sizes: tuple[int, ...] | Parts
    """With a size for each stretch that nothing reads, so there may be more than nodes."""


def rows_in(scope: Scope) -> Iterator[Row]:
    ours = [Row(s.nodes, s.data, s.axis, s.sizes) for s in slicing.read_sliced(scope)]
    yield from ours
    listed = {node for row in ours for node in row.nodes}
    by_axis: defaultdict[tuple[ir.Value, int], list[Window]] = defaultdict(list)
    for node in scope.graph:
        data = node.inputs[0] if node not in listed and node.inputs else None
        # Taking a shape apart moves no data.
        if data and not is_op(data.producer(), "Shape") and (window := window_of(node)):
            by_axis[data, window.axis].append(window)
    for (data, axis), windows in by_axis.items():
        length = length_of(data, axis)
        chain = tiling(windows) or _most_of(windows, length)
        if chain:
            edges = sorted({0, length, *(edge for w in chain for edge in (w.start, w.end))})
            sizes = (end - start for start, end in itertools.pairwise(edges))
            known = tuple(size if size < FAR // 2 else spec.REST for size in sizes)
            yield Row([window.node for window in chain], data, axis, known)


def _most_of(windows: list[Window], length: int) -> list[Window]:
    """Give two or more windows that do not overlap, if they take more than half of the axis."""
    chain: list[Window] = []
    for window in sorted(windows, key=lambda window: window.end):
        if not chain or window.start >= chain[-1].end:
            chain.append(window)
    return chain if len(chain) > 1 and 2 * sum(w.end - w.start for w in chain) > length else []
