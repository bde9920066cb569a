"""Dot products of many pairs of fields are one batched matrix product, of which some are picked.

ReduceSum(Concat(a, a, b) * Concat(b, c, c), 2)  =>  (R @ R^T)[pairs], with R = Concat(a, b, c)
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, guards
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.elements import Length
from splitv_onnx.passes.rewrite.context import ALWAYS, Context
from splitv_onnx.targets.emitting import Target

_GATHER_ELEMENTS_OPSET = 11
_FEWEST_PAIRS = 10
_FEWEST_ELEMENTS = 160
_NARROWEST = 4
_MOST_PRODUCTS_A_PAIR = 8


class Field(NamedTuple):
    tensor: ir.Value
    """Of `[rows, fields, width]`, or `[rows, width]` for one field."""
    place: int = 0


@dataclasses.dataclass(frozen=True)
class Pairs:
    sides: Sequence[Sequence[ir.Value]]
    """The tensors that make each operand of the product. One side serves as both."""
    picked: Sequence[int]
    by_element: bool

    @classmethod
    def of(
        cls, left: Sequence[Field], right: Sequence[Field], near: ir.Node, context: Context
    ) -> "Pairs | None":
        """Give None unless enough of the matrix product would be used."""
        sides = [list(dict.fromkeys(field.tensor for field in side)) for side in (left, right)]
        width = facts.dim_of(sides[0][0], -1)
        if not isinstance(width, int) or not width:
            return None
        if any(facts.dim_of(tensor, -1) != width for side in sides for tensor in side):
            return None
        if not set(sides[0]).isdisjoint(sides[1]):
            sides = [list(dict.fromkeys(sides[0] + sides[1]))]
        (first, height), (second, length) = _starts(sides[0]), _starts(sides[-1])
        is_large = len(left) >= max(_FEWEST_PAIRS, _FEWEST_ELEMENTS / width) and width >= _NARROWEST
        if height * length > _MOST_PRODUCTS_A_PAIR * len(left):
            return None
        picked = [
            (first[one.tensor] + one.place) * length + second[other.tensor] + other.place
            for one, other in zip(left, right, strict=True)
        ]
        pairs = cls(sides, picked, can_pick_elements(near, context))
        return pairs if is_large or context.variant == ALWAYS else None

    def write(self, b: Builder) -> ir.Value:
        """Give `[rows, pairs]`."""
        joined = [_joined(b, side) for side in self.sides]
        flipped = b.op("Transpose", joined[-1], perm=[0, 2, 1])
        products = b.op("Flatten", b.op("MatMul", joined[0], flipped))
        if not self.by_element:
            return b.op("Gather", products, b.integers(self.picked, "pairs"), axis=1)
        return pick_elements(b, products, self.picked)

    def __str__(self) -> str:
        return f"{len(self.picked):,} pairs of fields in one matrix product"


def can_pick_elements(near: ir.Node, context: Context) -> bool:
    is_new = context.opset(near) >= _GATHER_ELEMENTS_OPSET
    return is_new and context.target is not Target.PORTABLE and not context.is_on_card


def pick_elements(b: Builder, matrix: ir.Value, columns: Sequence[int]) -> ir.Value:
    """onnxruntime's GatherElements takes single numbers four times as fast as its Gather."""
    rows = b.op("Concat", guards.measured(b, Length(matrix, 0)), b.integers([1]), axis=0)
    places = b.op("Expand", b.constant(np.array(columns, np.int32), "pairs"), rows)
    return b.op("GatherElements", matrix, places, axis=1)


def count_fields(tensor: ir.Value | None) -> int:
    """Give 0 unless the tensor holds a static number of fields."""
    shape = facts.shape_of(tensor) or () if tensor else ()
    return shape[1] if len(shape) == 3 and isinstance(shape[1], int) else int(len(shape) == 2)


def _starts(tensors: Sequence[ir.Value]) -> tuple[dict[ir.Value, int], int]:
    starts, end = {}, 0
    for tensor in tensors:
        starts[tensor] = end
        end += count_fields(tensor)
    return starts, end


def _joined(b: Builder, tensors: Sequence[ir.Value]) -> ir.Value:
    parts = [t if facts.rank_of(t) == 3 else b.with_axes("Unsqueeze", t, [1]) for t in tensors]
    return b.op("Concat", *parts, axis=1) if parts[1:] else parts[0]
