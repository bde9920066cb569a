"""Ops that only change a lane's shape, or the order of its axes."""

import dataclasses
from collections.abc import Sequence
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
from splitv_onnx.passes.batching.program.shapes import (
    Shape,
    blocks_of,
    core,
    core_axes,
    product,
    static_size,
)
from splitv_onnx.passes.batching.program.terms import Term

_WORD = 8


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
        # The lane axis can stand wherever both shapes have the same elements before it.
        edges = {product(new[:at]): at for at in range(len(new) + 1)}
        pack = p.pack(group.operand(0))
        position = pack.axis
        if product(old[:position]) not in edges:
            earlier = (at for at in range(position) if product(old[:at]) in edges)
            position = max(earlier) if p.style() is Style.ROWS else 0
        pack = arranged(p.program, pack, in_order(len(old), position))
        order = in_order(len(new), edges[product(old[:position])])
        return Pack(p.program.reshape(pack.term, shape_in(order, new, pack.count)), order)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        if "copies" in load.attributes:
            return {"view": 1, **load.written()}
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
        lengths, order = blocks_of(shape, perm)
        work = {"transpose node": 1.0, **load.written()}
        if len(order) < 2:
            return work
        whole = load.size * load.dtype.itemsize
        if order[-1] == len(order) - 1:
            length = static_size(lengths[-1:]) or 1
            kind = "inward run" if _travel(perm) > 0 else "moved run"
            if length * load.dtype.itemsize <= _WORD:
                kind = "lone element"
            count = load.size // length
            return work | {kind: count, "far run": runs(count, length, whole)["far run"]}
        is_plain = order in ((1, 0), (0, 2, 1)) and _travel(perm) != 0
        kind = "swapped element" if is_plain and load.dtype.itemsize <= 4 else "scattered element"
        kind = "lone element" if is_plain and load.dtype.itemsize > 4 else kind
        return work | {kind: load.size, "far swap": runs(load.size, 1, whole)["far run"]}

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        return cls.term_of(node, view, operands_of(node), perm=_perm(node))


def _perm(node: ir.Node) -> tuple[int, ...]:
    return tuple(
        node.attributes.get_ints("perm") or range(facts.rank_of(node.outputs[0]) or 0)[::-1]
    )


def _travel(perm: Sequence[int]) -> int:
    """Give how far inwards a single axis moves, below 0 for outwards, or 0 if several do.

    onnxruntime counts axes of length 1, and takes a swap of two neighbours for a move outwards.
    """
    moved = [axis for at, axis in enumerate(perm) if axis != at]
    first, *between, last = range(min(moved), max(moved) + 1)
    if moved == [last, first, *between]:
        return first - last
    return last - first if moved == [*between, last, first] else 0
