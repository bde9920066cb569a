"""Cutting a lane, and joining its parts again."""

import dataclasses
import math
from typing import Self

import onnx_ir as ir

from splitv_onnx.graph.domains import DOMAIN, OP_TYPE, PENDING_DOMAIN
from splitv_onnx.passes.batching.cost.work import Load, Work, cutting, part, runs
from splitv_onnx.passes.batching.lanes.layout import Pack, shape_in, without
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Step
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.elementwise import common_order
from splitv_onnx.passes.batching.ops.registry import LaneOp, Op, Stop, entry, operands_of, parts_of
from splitv_onnx.passes.batching.program.schedule import Cut
from splitv_onnx.passes.batching.program.shapes import Shape, core, core_axes
from splitv_onnx.passes.batching.program.terms import Term
from splitv_onnx.passes.patterns.cutting import concat_axis
from splitv_onnx.spec import REST


@entry("Slice")
@dataclasses.dataclass(frozen=True, eq=False)
class Piece(LaneOp):
    """A stretch of a static axis: a Slice, a constant Gather, or one piece of a split."""

    axis: int
    start: int
    end: int
    shape: Shape

    @classmethod
    def of(cls, value: ir.Value, view: View) -> Self | None:
        piece, node = view.piece(value), value.producer()
        if piece is None or node is None:
            return None
        return cls((value,), (node,), (piece.whole,), *piece[1:], view.dims[value])

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Step:
        raise Stop("which does not cut one range from an axis of fixed length")

    def write(self, p: Packer, group: Group) -> Pack:
        pack, whole = p.pack(group.operand(0)), p.dims[self.operands[0]]
        if whole[self.axis] == 1:
            return pack
        label = core_axes(whole).index(self.axis)
        term = p.program.slice(pack.term, pack.order.index(label), self.start, self.end)
        order = pack.order if self.end - self.start > 1 else without(pack, [label])
        return Pack(p.program.reshape(term, shape_in(order, core(self.shape), pack.count)), order)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        count = math.prod(load.output[: load.attributes["axis"]])
        whole = math.prod(load.inputs[0]) * load.dtype.itemsize
        if "is_tile" in load.attributes:
            length = math.prod(load.output[load.attributes["axis"] :])
            views = len(load.inputs[0]) - len(load.output)
            copies = part(count, length, load.dtype.itemsize, whole)
            return {"piece": 1, "view": views, **copies}
        misses = runs(count, 1, whole)["far run"]
        return {"slice node": 1, "sliced run": count, "far run": misses, **load.written()}

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        piece = view.piece(node.outputs[0])
        return cls.term_of(node, view, operands_of(node)[:1], axis=piece.axis if piece else 0)

    @classmethod
    def as_tile(cls, node: ir.Node, view: View) -> Term | None:
        """Give the node's share of the Split that the runtime makes of it and its siblings."""
        term = cls.as_term(node, view)
        return term and dataclasses.replace(
            term, op="Slice", attributes={**term.attributes, "is_tile": True}
        )


@entry("Split")
@entry(OP_TYPE, domain=DOMAIN)
@entry(OP_TYPE, domain=PENDING_DOMAIN)
class Split(Op):
    """Each of its pieces is a `Piece`, where the axis is static."""

    @classmethod
    def work(cls, load: Load) -> Work:
        axis, sizes = load.attributes["axis"], load.attributes["sizes"]
        rest = max(load.output[axis] - sum(size for size in sizes if size != REST), 0)
        sizes = [rest if size == REST else size for size in sizes]
        return cutting(load.output, axis, sizes, load.dtype.itemsize, "piece")

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        split = view.context.split(node)
        if (
            not split
            or not split.sizes
            or not all(map(view.is_plain, (split.data, node.outputs[0])))
        ):
            return None
        return Cut(view.given(split.data), split.axis, list(split.sizes), []).as_term()


@entry("Concat")
@dataclasses.dataclass(frozen=True, eq=False)
class Concat(LaneOp):
    label: int

    @property
    def fewest_lanes(self) -> int:
        """The many inputs of a few Concats are lanes of their own."""
        return len(self.operands) + 1

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        axis, shape = concat_axis(node), view.dims[node.outputs[0]]
        if axis is None or not isinstance(shape[axis], int) or len(node.inputs) < 2:
            raise Stop
        if not view.agree_beside(node, axis):
            raise Stop
        return cls(*parts_of(node), core_axes(shape).index(axis))

    def write(self, p: Packer, group: Group) -> Pack:
        result, order = p.dims[self.value], common_order(p, group)
        positions = range(len(self.operands))
        parts = [p.aligned(group.operand(at), result, order, may_share=False) for at in positions]
        return Pack(p.program.concat(parts, order.index(self.label)), order)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        axis = load.attributes["axis"]
        sizes = [shape[axis] for shape in load.inputs]
        return cutting(load.output, axis, sizes, load.dtype.itemsize, "joined part")

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        axis = concat_axis(node)
        return None if axis is None else cls.term_of(node, view, operands_of(node), axis=axis)
