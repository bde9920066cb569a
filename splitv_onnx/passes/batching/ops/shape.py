"""Ops that only change a lane's shape, or the order of its axes."""

import dataclasses
import math
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.batching.cost.work import Load, Work, runs
from splitv_onnx.passes.batching.lanes.layout import Pack, arranged, in_order, shape_in
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Style
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.registry import LaneOp, Stop, entry, operands_of, parts_of
from splitv_onnx.passes.batching.program.shapes import Shape, core, core_axes
from splitv_onnx.passes.batching.program.terms import Term


@entry(*ops_with(Trait.RESHAPES))
@dataclasses.dataclass(frozen=True, eq=False)
class Reshape(LaneOp):
    """The search looks through those that only add or drop axes of length 1."""

    shape: Shape

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        if view.may_refuse(node):
            raise Stop("which checks a dynamic length")
        return cls(*parts_of(node, 1), view.dims[node.outputs[0]])

    def write(self, p: Packer, group: Group) -> Pack:
        old, new = core(p.dims[self.operands[0]]), core(self.shape)
        pairs = enumerate(zip(old, new, strict=False))
        common = next((index for index, (one, other) in pairs if one != other), 0)
        pack = p.pack(group.operand(0))
        position = pack.axis
        if position > common:
            position = common if p.style() is Style.ROWS else 0
        pack = arranged(p.program, pack, in_order(len(old), position))
        order = in_order(len(new), position)
        return Pack(p.program.reshape(pack.term, shape_in(order, new, pack.count)), order)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        return {} if load.op == "Identity" else {"view": 1}

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        return cls.term_of(node, view, operands_of(node)[:1])


@entry("Transpose")
@dataclasses.dataclass(frozen=True, eq=False)
class Transpose(LaneOp):
    """It moves nothing: a pack knows the order of its axes."""

    labels: tuple[int, ...]
    """What each axis of the operand becomes."""

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        perm = _perm(node)
        sources = [perm[axis] for axis in core_axes(view.dims[node.outputs[0]])]
        return cls(*parts_of(node), tuple(np.argsort(sources).tolist()))

    def write(self, p: Packer, group: Group) -> Pack:
        return p.pack(group.operand(0)).relabelled(self.labels)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        if "is_absorbed" in load.attributes:  # By the matrix product after it.
            return {"packed element": load.size}
        (shape,), perm = load.inputs, load.attributes["perm"]
        ranks = {
            axis: rank for rank, axis in enumerate(a for a, dim in enumerate(shape) if dim != 1)
        }
        order = [ranks[axis] for axis in perm if axis in ranks]
        blocks = [a for index, a in enumerate(order) if not index or a != order[index - 1] + 1]
        work = {"transpose node": 1.0, **load.written()}
        if len(blocks) < 2:
            return work
        whole = load.size * load.dtype.itemsize
        if order[-1] == len(order) - 1:
            length = math.prod(dim for dim in core(shape)[blocks[-1] :] if isinstance(dim, int))
            count = runs(load.size // length, length, whole)
            return work | {"moved run": load.size // length, "far run": count["far run"]}
        is_plain = len(blocks) == 2 or (len(blocks) == 3 and blocks[0] == 0)
        kind = "swapped element" if is_plain and load.dtype.itemsize <= 4 else "scattered element"
        return work | {kind: load.size, "far swap": runs(load.size, 1, whole)["far run"]}

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        return cls.term_of(node, view, operands_of(node), perm=_perm(node))


def _perm(node: ir.Node) -> tuple[int, ...]:
    return tuple(
        node.attributes.get_ints("perm") or range(facts.rank_of(node.outputs[0]) or 0)[::-1]
    )
