"""Slices, constant Gathers and ArrayFeatureExtractors, read as the stretch of one axis that they take."""

import dataclasses
from collections import defaultdict

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.integers import Elements, Length, constant_integers, evaluate
from splitv_onnx.graph.ml import EXTRACTOR, is_ml_op
from splitv_onnx.graph.walking import is_op
from splitv_onnx.limits import MAX_OUTPUTS

FAR = 2**50
"""Stands for a dynamic length, so that positions from its two ends never meet."""
OPEN_END = 2**31 - 1

Bound = int | Length


@dataclasses.dataclass(frozen=True)
class Window:
    node: ir.Node
    data: ir.Value
    axis: int
    start: int
    end: int
    drops_axis: bool = False


def length_of(data: ir.Value, axis: int) -> int:
    length = facts.dim_of(data, axis)
    return length if isinstance(length, int) else FAR


def window_of(node: ir.Node) -> Window | None:
    """Read a node that takes a contiguous, non-empty part of just one axis."""
    is_cut = is_op(node, "Slice", "Gather") or is_ml_op(node, EXTRACTOR)
    data = node.inputs[0] if is_cut and node.inputs else None
    if data is None or any(attribute.is_ref() for attribute in node.attributes.values()):
        return None
    if node.op_type == EXTRACTOR:
        return _extracted(node, data)
    return _gathered(node, data) if node.op_type == "Gather" else _sliced(node, data)


def _extracted(node: ir.Node, data: ir.Value) -> Window | None:
    """It keeps the last axis even for a scalar, refuses negatives, and makes a vector a matrix."""
    indices, axis = constant_integers(node.inputs[-1]), (facts.rank_of(data) or 0) - 1
    if indices is None or axis < 1 or not indices.size or indices.flat[0] < 0:
        return None
    return _run(node, data, axis, list(indices.flat))


def _gathered(node: ir.Node, data: ir.Value) -> Window | None:
    indices = constant_integers(node.inputs[-1])
    if indices is None or indices.ndim > 1 or not indices.size:
        return None
    axis = facts.front_axis(data, node.attributes.get_int("axis", 0))
    length = length_of(data, axis)
    places = [index + length if index < 0 else index for index in indices.flat]
    return _run(node, data, axis, places, drops_axis=indices.ndim == 0)


def _run(
    node: ir.Node, data: ir.Value, axis: int, places: list[int], drops_axis: bool = False
) -> Window | None:
    start, end = places[0], places[0] + len(places)
    if places != list(range(start, end)) or not 0 <= start < end <= length_of(data, axis):
        return None
    return Window(node, data, axis, start, end, drops_axis)


def _slice_argument(node: ir.Node, name: str, position: int, default: Elements) -> Elements | None:
    if name in node.attributes:
        return (
            None
            if node.attributes[name].is_ref()
            else np.array(node.attributes[name].as_ints(), object)
        )
    given = node.inputs[position] if position < len(node.inputs) else None
    return default if given is None else evaluate(given)


def slice_bounds(node: ir.Node) -> list[tuple[int, Bound, Bound]] | None:
    """Give a Slice's axes, each with its start and end, if they are known and its steps are 1."""
    nothing = np.empty(0, object)
    starts, ends = (_slice_argument(node, *at, nothing) for at in (("starts", 1), ("ends", 2)))
    if starts is None or ends is None:
        return None
    axes = _slice_argument(node, "axes", 3, np.arange(starts.size).astype(object))
    steps = _slice_argument(node, "steps", 4, np.ones(starts.size, object))
    if axes is None or steps is None or len({a.shape for a in (starts, ends, axes, steps)}) > 1:
        return None
    if any(step != 1 for step in steps.flat) or not all(isinstance(a, int) for a in axes.flat):
        return None
    return list(zip(axes.flat, starts.flat, ends.flat, strict=True))


def _sliced(node: ir.Node, data: ir.Value) -> Window | None:
    narrowed: list[Window] = []
    for axis, start, end in slice_bounds(node) or ():
        axis = facts.front_axis(data, axis)
        first, last = _position(start, data, axis), _position(end, data, axis)
        if first is None or last is None or first >= last:
            return None
        if (first, last) != (0, length_of(data, axis)):
            narrowed.append(Window(node, data, axis, first, last))
    return narrowed[0] if len(narrowed) == 1 else None


def takes_everything(node: ir.Node) -> bool:
    data = node.inputs[0] if is_op(node, "Slice") and node.inputs else None
    bounds = None if data is None else slice_bounds(node)
    if data is None or bounds is None:
        return False
    return all(
        (_position(start, data, axis), _position(end, data, axis)) == (0, length_of(data, axis))
        for axis, start, end in bounds
    )


def _position(bound: Bound, data: ir.Value, axis: int) -> int | None:
    length = length_of(data, axis)
    if isinstance(bound, Length):
        return length + min(bound.offset, 0) if bound.measures(data, axis) else None
    if length == FAR and abs(bound) >= OPEN_END:
        return 0 if bound < 0 else length
    return max(0, bound + length) if bound < 0 else min(bound, length)


def windows_in(graph: ir.Graph | None, data: ir.Value) -> list[list[Window]]:
    """Give the windows that a graph's nodes take of a tensor, axis by axis."""
    by_axis: defaultdict[int, list[Window]] = defaultdict(list)
    for node in data.consumers():
        if node.graph is graph and node.inputs[0] is data and (window := window_of(node)):
            by_axis[window.axis].append(window)
    return list(by_axis.values())


def tiling(windows: list[Window]) -> list[Window]:
    """Find the longest chain, of two or more, that covers the windows' common axis."""
    best: dict[int, tuple[int, Window | None]] = {0: (0, None)}
    for window in sorted(windows, key=lambda window: window.start):
        if window.start in best and best[window.start][0] >= best.get(window.end, (0,))[0]:
            best[window.end] = (best[window.start][0] + 1, window)
    chain: list[Window] = []
    last = best.get(length_of(windows[0].data, windows[0].axis), (0, None))[1]
    while last is not None:
        chain.append(last)
        last = best[last.start][1]
    return chain[::-1] if 1 < len(chain) <= MAX_OUTPUTS else []
