"""Resize takes the lanes as channels. Along one axis, it is a weighted sum of two Gathers."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain.split_matmul import Layer
from splitv_onnx.graph import facts, symbols
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.arguments import nodes_behind
from splitv_onnx.passes.batching.lanes.layout import (
    LANE,
    Pack,
    arranged,
    in_order,
)
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Style
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.axes.channels import on_channels
from splitv_onnx.passes.batching.ops.products.layers import has_kernels, on_kernel
from splitv_onnx.passes.batching.ops.registry import (
    LaneOp,
    Settings,
    Stop,
    entry,
    operands_of,
    settings,
)
from splitv_onnx.passes.batching.program.shapes import (
    Shape,
    static_size,
    with_length,
)
from splitv_onnx.passes.batching.program.terms import Term
from splitv_onnx.passes.patterns.weights import Array

_INPUTS_OPSET = 11
_ORIGINS: dict[object, Callable[[Array, np.float32, int], Array]] = {
    "align_corners": lambda at, _, length: at * np.float32(length - 1) / at[-1],
    "asymmetric": lambda at, scale, _: at / scale,
    "half_pixel": lambda at, scale, _: (at + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda at, scale, _: (at + 0.5) / scale - 0.5,
}
"""Where each place of a result of two or more lies in the data, by the mode of coordinates."""


@entry("Resize")
@dataclasses.dataclass(frozen=True, eq=False)
class Resize(LaneOp):
    scales: tuple[float, ...]
    shape: Shape
    settings: Settings

    oldest_opset = _INPUTS_OPSET
    types = (ir.DataType.FLOAT,)
    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        own = dict(settings(node))
        is_plain = own.get("keep_aspect_ratio_policy", "stretch") == "stretch" and "axes" not in own
        if not is_plain or own.get("antialias") or _coordinates(own) not in _ORIGINS:
            raise Stop
        parts = (node.outputs[0],), (node, *nodes_behind(node.inputs[1:], view))
        shape = view.dims[node.outputs[0]]
        step = cls(*parts, operands_of(node)[:1], _scales(node), shape, settings(node))
        if step._lone_axis(view) is None and (len(shape) < 3 or step.scales[:2] != (1, 1)):
            raise Stop("which changes one of its first two axes")
        return step

    @classmethod
    def data_of(cls, node: ir.Node) -> Sequence[ir.Value]:
        return operands_of(node)[:1]

    def named_nodes(self) -> Sequence[ir.Node]:
        return self.nodes[:1]

    def _lone_axis(self, view: View) -> int | None:
        """Give the one axis along which it interpolates linearly, if that is all that it does."""
        axes = [axis for axis, scale in enumerate(self.scales) if scale != 1]
        if len(axes) != 1 or dict(self.settings).get("mode") != "linear":
            return None
        is_long = 1 not in (self.shape[axes[0]], view.dims[self.operands[0]][axes[0]])
        return axes[0] if is_long else None

    def write(self, p: Packer, group: Group) -> Pack:
        if (axis := self._lone_axis(p.view)) is not None:
            return self._interpolated(p, group, axis)
        scales = p.program.constant(np.array(self.scales, np.float32))
        no_region = p.program.constant(np.zeros(0, np.float32))
        return on_channels(p, group, [no_region, scales], **dict(self.settings))

    def _interpolated(self, p: Packer, group: Group, axis: int) -> Pack:
        old, new = (
            static_size([shape[axis]]) or 0 for shape in (p.dims[self.operands[0]], self.shape)
        )
        origin = _ORIGINS[_coordinates(dict(self.settings))]
        at = origin(np.arange(new, dtype=np.float32), np.float32(self.scales[axis]), old)
        at = at.clip(0, old - 1)
        lower = at.astype(np.int64)
        upper = np.minimum(lower + 1, old - 1)
        share = np.where(lower == upper, 0.5, at - lower).astype(np.float32)
        pack, (label,) = p.pack(group.operand(0)), p.view.labels(self.operands[0], [axis])
        is_last = label == len(pack.order) - 2 and pack.term.dtype == ir.DataType.FLOAT
        if p.style() is Style.ROWS and is_last and has_kernels(p.view):
            return _as_layers(p, pack, old, lower, share)
        if p.style() is Style.COLUMNS:  # With the axis in front, each Gather copies long runs.
            pack = arranged(
                p.program, pack, (LANE, label, *(a for a in pack.order if a not in (LANE, label)))
            )
        program, along = p.program, pack.order.index(label)
        shape, taps = with_length(pack.term.shape, along, new), []
        for places, weights in ((lower, 1 - share), (upper, share)):
            picked = program.op("Gather", [pack.term, program.constant(places)], shape, axis=along)
            factors = arranged(program, Pack(program.constant(weights), (label,)), pack.order).term
            taps.append(program.elementwise("Mul", [picked, factors]))
        return Pack(program.elementwise("Add", taps), pack.order)

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        """In three dimensions, onnxruntime weighs eight corners for each element."""
        weighs_corners = len(load.output) == 3 and load.attributes.get("mode") == "linear"
        per_element = 1.3 if weighs_corners else 0.25
        return {"node": 6, "slow element": per_element * load.size, **load.written()}

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        return cls.term_of(node, view, cls.data_of(node), mode=dict(settings(node)).get("mode"))


def _as_layers(p: Packer, pack: Pack, old: int, lower: Array, share: Array) -> Pack:
    """The results between two neighbours are a layer on those alone, so no NaN goes further."""
    rank = len(pack.order) - 1
    pack = arranged(p.program, pack, in_order(rank, rank - 1))
    matrices = {
        int(first): np.stack([1 - shares, shares] if first + 1 < old else [2 * shares])
        for first in np.unique(lower)
        for shares in [share[lower == first]]
    }
    layers = [
        Layer(lane * old + first, matrix)
        for lane in range(pack.count)
        for first, matrix in matrices.items()
    ]
    *rows, count, _ = pack.term.shape
    term = on_kernel(p, p.program.reshape(pack.term, (*(rows or [1]), pack.count * old)), layers)
    return Pack(p.program.reshape(term, (*rows, count, len(lower))), pack.order)


def _coordinates(attributes: Mapping[str, Hashable]) -> Hashable:
    return attributes.get("coordinate_transformation_mode", "half_pixel")


def _scales(node: ir.Node) -> tuple[float, ...]:
    """Give scales that lead to the same lengths as the node's own scales or sizes."""
    data, _, listed, sizes = (*node.inputs, None, None, None)[:4]
    given = None if sizes else facts.constant_of(listed)
    if data is None or (not sizes and given is None):
        raise Stop("whose scales are computed")
    scales = []
    for axis in range(facts.rank_of(data) or 0):
        old, new = facts.dim_of(data, axis), facts.dim_of(node.outputs[0], axis)
        if isinstance(old, int) and isinstance(new, int):
            scale = np.float32(new) / np.float32(old) if given is None else given[axis]
            if int(np.float32(old) * scale) != new:
                raise Stop("whose sizes no scale gives exactly")
            scales.append(float(scale))
        elif symbols.same(old, new):
            scales.append(1.0)
        else:
            raise Stop("which changes a dynamic length")
    return tuple(scales)
