"""Packs with all of a lane's own axes, those of length 1 too, for ops that number their axes."""

from collections.abc import Sequence
from typing import TypeVar

import onnx_ir as ir

from splitv_onnx.passes.batching.lanes.layout import Pack, in_order, shape_in
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.program.shapes import core, core_axes
from splitv_onnx.passes.batching.program.terms import Term

T = TypeVar("T")


def position_for(p: Packer, values: Sequence[ir.Value]) -> int:
    """Tell after how many of the values' axes the lane axis can go without moving them."""
    axes, pack = core_axes(p.dims[values[0]]), p.pack(values)
    if pack.count == 1 or pack.order != in_order(len(axes), pack.axis):
        pack = pack._replace(order=p.styled_order(len(axes)))
    return axes[pack.axis - 1] + 1 if pack.axis else 0


def with_lane_axis(
    p: Packer, values: Sequence[ir.Value], position: int, *, may_share: bool = True
) -> Term:
    shape = p.dims[values[0]]
    order = in_order(len(core(shape)), len(core(shape[:position])))
    pack = p.pack(values, order, may_share=may_share)
    return p.program.reshape(pack.term, (*shape[:position], pack.count, *shape[position:]))


def as_pack(p: Packer, term: Term, position: int) -> Pack:
    lane = (*term.shape[:position], *term.shape[position + 1 :])
    order = in_order(len(core(lane)), len(core(lane[:position])))
    return Pack(p.program.reshape(term, shape_in(order, core(lane), term.shape[position])), order)


def inserted(items: Sequence[T], position: int, item: T) -> tuple[T, ...]:
    return (*items[:position], item, *items[position:])
