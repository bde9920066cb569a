"""Ops that scale the elements along some axes of a lane by what those hold together."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.layout import Pack
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.elementwise import broadcast
from splitv_onnx.passes.batching.ops.registry import (
    FLOATS,
    RUNTIME,
    LaneOp,
    Settings,
    Stop,
    entry,
    operands_of,
    parts_of,
    settings,
)
from splitv_onnx.passes.batching.program.shapes import static_size

_SOFTMAX_ON_ONE_AXIS = 13


def _rows_of(kind: str, load: Load) -> Work:
    rows = math.prod(load.output[:-1])
    return {"node": 2, f"{kind} row": rows, f"{kind} element": load.size, **load.written()}


@entry("Softmax", "LogSoftmax")
@dataclasses.dataclass(frozen=True, eq=False)
class Softmax(LaneOp):
    op_type: str
    labels: tuple[int, ...]

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        is_one_axis, rank = view.opset >= _SOFTMAX_ON_ONE_AXIS, len(view.dims[node.outputs[0]])
        axis = node.attributes.get_int("axis", -1 if is_one_axis else 1) % max(rank, 1)
        if not (
            labels := view.labels(node.inputs[0], [axis] if is_one_axis else range(axis, rank))
        ):
            raise Stop
        return cls(*parts_of(node), node.op_type, labels)

    def write(self, p: Packer, group: Group) -> Pack:
        term, order = p.with_last(group.operand(0), self.labels)
        axis = len(order) - len(self.labels)
        return Pack(p.program.op(self.op_type, [term], term.shape, axis=axis), order)

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        return _rows_of("softmax", load) | {"node": 1}


@entry("LayerNormalization")
@dataclasses.dataclass(frozen=True, eq=False)
class LayerNormalization(LaneOp):
    """It normalizes from an axis on, and then scales, and perhaps shifts."""

    labels: tuple[int, ...]
    settings: Settings

    types = FLOATS

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        shape = view.dims[node.outputs[0]]
        axis = node.attributes.get_int("axis", -1) % max(len(shape), 1)
        labels = view.labels(node.inputs[0], range(axis, len(shape)))
        weights = (view.dims[value] for value in operands_of(node)[1:])
        if not labels or None in map(static_size, (shape[axis:], *weights)):
            raise Stop
        return cls(*parts_of(node), labels, settings(node, but="axis"))

    def write(self, p: Packer, group: Group) -> Pack:
        pack = p.with_last(group.operand(0), self.labels)
        return self._normalized(p, group, group.node.op_type, pack, range(1, len(self.operands)))

    def _normalized(
        self, p: Packer, group: Group, op: str, pack: Pack, weights: Sequence[int]
    ) -> Pack:
        """`weights` has the positions of the scale and of any bias among the operands."""
        term, order = pack
        axis, result = len(order) - len(self.labels), p.dims[self.value]
        normalized = tuple(dim for dim in term.shape[axis:] if isinstance(dim, int))
        others = [p.aligned(group.operand(at), result, order) for at in weights]
        # Only some runtimes broadcast the scale and the bias, so each lane's own follow as ops.
        is_shared = all(other.shape == (1,) * axis + normalized for other in others)
        ones = p.program.constant(np.ones(normalized, term.dtype.numpy()))
        inputs = [p.program.reshape(other, normalized) for other in others] if is_shared else [ones]
        term = p.program.op(op, [term, *inputs], term.shape, axis=axis, **dict(self.settings))
        for op, other in zip(("Mul", "Add"), [] if is_shared else others, strict=False):
            term = broadcast(p, op, [term, other], term.shape, order)
        return Pack(term, order)

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        return _rows_of("normalized", load)


@entry("SkipLayerNormalization", domain=RUNTIME)
@dataclasses.dataclass(frozen=True, eq=False)
class SkipNormalization(LayerNormalization):
    """onnxruntime's own op adds a residual, and perhaps a bias, before it normalizes."""

    has_shift: bool

    oldest_opset = 17

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        labels = view.labels(node.inputs[0], [-1])
        data, skip, *weights = operands_of(node)
        if (
            not labels
            or not facts.same_shape(data, skip)
            or None in (static_size(view.dims[w]) for w in weights)
        ):
            raise Stop
        epsilon = ("epsilon", node.attributes.get_float("epsilon", 1e-12))
        return cls(*parts_of(node), labels, (epsilon,), any(node.inputs[3:4]))

    def write(self, p: Packer, group: Group) -> Pack:
        term, order = p.with_last(group.operand(0), self.labels)
        weights = range(2, 3 + self.has_shift)
        for position in (1, *range(weights.stop, len(self.operands))):
            addend = p.aligned(group.operand(position), p.dims[self.value], order)
            term = broadcast(p, "Add", [term, addend], term.shape, order)
        return self._normalized(p, group, "LayerNormalization", Pack(term, order), weights)


@entry("LpNormalization", "MeanVarianceNormalization")
@dataclasses.dataclass(frozen=True, eq=False)
class PlainNormalization(LaneOp):
    """These have no weights."""

    op_type: str
    labels: tuple[int, ...]
    settings: Settings

    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        is_lp, attributes = node.op_type == "LpNormalization", node.attributes
        axes = [attributes.get_int("axis", -1)] if is_lp else attributes.get_ints("axes", (0, 2, 3))
        if not (labels := view.labels(node.inputs[0], axes)):
            raise Stop("on an axis of one element")
        own = settings(node, but="axis" if is_lp else "axes")
        return cls(*parts_of(node), node.op_type, labels, own)

    def write(self, p: Packer, group: Group) -> Pack:
        term, order = p.with_last(group.operand(0), self.labels)
        axes = tuple(range(len(order) - len(self.labels), len(order)))
        own: dict[str, Hashable] = (
            {"axis": axes[0]} if self.op_type == "LpNormalization" else {"axes": axes}
        )
        return Pack(
            p.program.op(self.op_type, [term], term.shape, **own, **dict(self.settings)), order
        )

    def is_exact(self) -> bool:
        return False

    @classmethod
    def work(cls, load: Load) -> Work:
        return _rows_of("normalized", load)
