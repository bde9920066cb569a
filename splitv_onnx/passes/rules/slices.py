"""Slices and constant Gathers that tile one axis of a tensor are one split.

x[:2], x[2:-3], x[-3:]  =>  split(x, [2, -1, 3])
"""

import dataclasses
from collections import defaultdict

import numpy as np
import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.integers import Elements, Length, constant_integers, evaluate
from splitv_onnx.graph.walking import is_op
from splitv_onnx.limits import MAX_OUTPUTS
from splitv_onnx.passes.rules.base import FAR, Context, Decline, cut

CAVEAT = (
    "slices: a dynamic dimension shorter than its fixed pieces is now an error, "
    "where Slice gave shorter pieces"
)
_OPEN_END = 2**31 - 1


@dataclasses.dataclass(frozen=True)
class _Window:
    node: ir.Node
    axis: int
    start: int
    end: int
    drops_axis: bool = False


def apply(node: ir.Node, context: Context) -> bool:
    data = node.inputs[0] if is_op(node, "Slice", "Gather") and node.inputs else None
    if data is None or context.seen.setdefault((node.graph, data), node) is not node:
        return False
    by_axis: defaultdict[int, list[_Window]] = defaultdict(list)
    for reader in data.consumers():
        is_sibling = is_op(reader, "Slice", "Gather") and reader.graph is node.graph
        if is_sibling and reader.inputs[0] is data and (window := _window(reader, data)):
            by_axis[window.axis].append(window)
    groups = [windows for windows in by_axis.values() if len(windows) > 1]
    if not groups or is_op(data.producer(), "Shape"):  # Runtimes fold a shape's Gathers away.
        return False
    tilings = [_tiling(windows, _length(data, windows[0].axis)) for windows in groups]
    if not any(tilings):
        raise Decline("the Slices leave gaps or overlap, so a split would copy more")
    _rewrite(data, max(tilings, key=len), node, context)
    return True


def _length(data: ir.Value, axis: int) -> int:
    length = facts.dim_of(data, axis)
    return length if isinstance(length, int) else FAR


def _window(node: ir.Node, data: ir.Value) -> _Window | None:
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        return None
    return _gathered(node, data) if node.op_type == "Gather" else _sliced(node, data)


def _gathered(node: ir.Node, data: ir.Value) -> _Window | None:
    indices = constant_integers(node.inputs[-1])
    if indices is None or indices.ndim > 1 or not indices.size:
        return None
    axis = facts.front_axis(data, node.attributes.get_int("axis", 0))
    length = _length(data, axis)
    places = [index + length if index < 0 else index for index in indices.flat]
    start, end = places[0], places[0] + len(places)
    if places != list(range(start, end)) or not 0 <= start < end <= length:
        return None
    return _Window(node, axis, start, end, drops_axis=indices.ndim == 0)


def _slice_argument(node: ir.Node, name: str, position: int, default: Elements) -> Elements | None:
    if name in node.attributes:
        return np.array(node.attributes[name].as_ints(), object)
    given = node.inputs[position] if position < len(node.inputs) else None
    return default if given is None else evaluate(given)


def _sliced(node: ir.Node, data: ir.Value) -> _Window | None:
    nothing = np.empty(0, object)
    starts, ends = (_slice_argument(node, *at, nothing) for at in (("starts", 1), ("ends", 2)))
    if starts is None or ends is None:
        return None
    axes = _slice_argument(node, "axes", 3, np.arange(starts.size).astype(object))
    steps = _slice_argument(node, "steps", 4, np.ones(starts.size, object))
    if axes is None or steps is None or len({a.shape for a in (starts, ends, axes, steps)}) > 1:
        return None
    narrowed: list[_Window] = []
    for start, end, axis, step in zip(starts.flat, ends.flat, axes.flat, steps.flat, strict=True):
        if step != 1 or not isinstance(axis, int):
            return None
        axis = facts.front_axis(data, axis)
        first, last = _position(start, data, axis), _position(end, data, axis)
        if first is None or last is None or first >= last:
            return None
        if (first, last) != (0, _length(data, axis)):
            narrowed.append(_Window(node, axis, first, last))
    return narrowed[0] if len(narrowed) == 1 else None


def _position(bound: int | Length, data: ir.Value, axis: int) -> int | None:
    length = _length(data, axis)
    if isinstance(bound, Length):
        return length + min(bound.offset, 0) if bound.measures(data, axis) else None
    if length == FAR and abs(bound) >= _OPEN_END:
        return 0 if bound < 0 else length
    return max(0, bound + length) if bound < 0 else min(bound, length)


def _tiling(windows: list[_Window], length: int) -> list[_Window]:
    """Find the longest chain of windows from 0 to the length."""
    best: dict[int, tuple[int, _Window | None]] = {0: (0, None)}
    for window in sorted(windows, key=lambda window: window.start):
        if window.start in best and best[window.start][0] >= best.get(window.end, (0,))[0]:
            best[window.end] = (best[window.start][0] + 1, window)
    chain: list[_Window] = []
    last = best.get(length, (0, None))[1]
    while last is not None:
        chain.append(last)
        last = best[last.start][1]
    return chain[::-1] if 1 < len(chain) <= MAX_OUTPUTS else []


def _rewrite(data: ir.Value, chain: list[_Window], first: ir.Node, context: Context) -> None:
    axis = chain[0].axis
    sizes = [w.end - w.start if w.end - w.start < FAR // 2 else spec.REST for w in chain]
    b = context.editor.builder(first)
    outputs = [None if window.drops_axis else window.node.outputs[0] for window in chain]
    for window, piece in zip(chain, cut(b, data, axis, sizes, outputs), strict=True):
        if window.drops_axis:
            b.with_axes("Squeeze", piece, [axis], window.node.outputs[0])
    context.editor.insert(b, first)
    context.editor.prune(window.node for window in chain)
    if spec.REST in sizes:
        context.caveats.add(CAVEAT)
