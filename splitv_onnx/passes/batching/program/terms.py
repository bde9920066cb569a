"""A program on paper, so that many can be tried for each one that is written.

Equal terms are one object, and Reshapes and Transposes merge as they are made.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.batching.program.shapes import (
    Dim,
    Shape,
    core,
    product,
    static_size,
    with_length,
)
from splitv_onnx.passes.patterns import ranges
from splitv_onnx.passes.patterns.weights import Array

GIVEN, CONSTANT, TABLE = "given", "constant", "table"
RESULT = "result"
"""A further result of its input's node."""

_LARGEST_SPREAD = 2**14
"""Elements up to which a constant is repeated, to lengthen the runtime's inner loop."""
_SHORT_LOOP = 64


class Unwritable(Exception):
    """This way of packing needs something that the graph cannot say."""


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    op: str
    """An op type, or a value that the graph has, or a constant or a joined table to be made."""
    inputs: tuple["Term", ...]
    shape: Shape
    dtype: ir.DataType
    attributes: Mapping[str, Any]
    """The node's own, and whatever else its cost depends on."""
    write: Callable[..., ir.Value] | None = None
    """Adds the nodes, from a builder and the inputs, where that takes more than the op's name."""
    domain: str = ""
    is_constant: bool = dataclasses.field(init=False)
    """The runtime works out its own ops on constants once, at load."""

    def __post_init__(self) -> None:
        if self.op == GIVEN:
            is_constant = facts.stored_tensor(self.attributes["value"]) is not None
        elif self.inputs:
            is_constant = all(term.is_constant for term in self.inputs)
        else:
            is_constant = self.op in (CONSTANT, TABLE)
        object.__setattr__(self, "is_constant", is_constant)

    @functools.cached_property
    def is_raw(self) -> bool:
        """Tell whether it holds columns that a quantizer must not give one scale."""
        if self.op in ("Gather", "Reshape", "Slice", "Sub", "Transpose"):
            return self.inputs[0].is_raw
        return bool(self.attributes.get("is_raw"))

    def array(self) -> Array:
        made: Array = self.attributes["make"]()
        return made


class Program:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self._terms: dict[Hashable, Term] = {}

    def _once(self, key: Hashable, term: Term) -> Term:
        return self._terms.setdefault((term.op, term.shape, term.dtype, key), term)

    def op(
        self,
        op: str,
        inputs: Sequence[Term],
        shape: Shape,
        dtype: ir.DataType | None = None,
        /,
        **attributes: Hashable,
    ) -> Term:
        return self.add(Term(op, tuple(inputs), shape, dtype or inputs[0].dtype, attributes))

    def add(self, term: Term) -> Term:
        return self._once((term.inputs, term.write, term.domain, *term.attributes.items()), term)

    def results(
        self,
        op: str,
        inputs: Sequence[Term],
        types: Sequence[tuple[Shape, ir.DataType]],
        /,
        **attributes: Hashable,
    ) -> list[Term]:
        """Apply an op that has several results. The first stands for the node."""
        first = self.op(op, inputs, *types[0], result_count=len(types), **attributes)
        others = enumerate(types[1:], 1)
        return [first, *(self.op(RESULT, [first], *type_, index=at) for at, type_ in others)]

    def given(self, value: ir.Value, shape: Shape, is_raw: bool = False) -> Term:
        return self.op(GIVEN, (), shape, facts.dtype_of(value), value=value, is_raw=is_raw)

    def later(
        self, key: Hashable, shape: Shape, dtype: ir.DataType, make: Callable[[], Array]
    ) -> Term:
        """Give a constant that is computed only if it is written."""
        return self._once(key, Term(CONSTANT, (), shape, dtype, {"make": make}))

    def constant(self, array: Array) -> Term:
        dtype = ir.DataType.from_numpy(array.dtype)
        return self.later(array.tobytes(), array.shape, dtype, lambda: array)

    def reshape(self, term: Term, shape: Sequence[Dim]) -> Term:
        shape = tuple(shape)
        if term.op == "Reshape" and len(term.inputs) == 1:
            term = term.inputs[0]
        if shape == term.shape:
            return term
        if term.op == CONSTANT:
            return self.later(term, shape, term.dtype, lambda: term.array().reshape(_ints(shape)))
        if _maps_a_constant(term):
            return self._mapped(term, self.reshape(term.inputs[0], shape))
        return self.op("Reshape", [term], shape)

    def _mapped(self, like: Term, constant: Term) -> Term:
        return self.add(dataclasses.replace(like, inputs=(constant,), shape=constant.shape))

    def transpose(self, term: Term, perm: Sequence[int]) -> Term:
        shape = tuple(term.shape[axis] for axis in perm)
        moved = [axis for axis in perm if term.shape[axis] != 1]
        if moved == sorted(moved):
            return self.reshape(term, shape)
        if term.op == CONSTANT:
            key = (term, *perm)
            return self.later(key, shape, term.dtype, lambda: term.array().transpose(perm))
        if term.op == "Transpose":
            return self.transpose(term.inputs[0], [term.attributes["perm"][axis] for axis in perm])
        return self.op("Transpose", [term], shape, perm=tuple(perm))

    def slice(self, term: Term, axis: int, start: int, end: int) -> Term:
        """Take a stretch. Those of one tensor are written as one split."""
        if (start, end) == (0, term.shape[axis]):
            return term
        if term.op == "Slice" and term.attributes["axis"] == axis:
            offset = term.attributes["start"]
            return self.slice(term.inputs[0], axis, offset + start, offset + end)
        shape = with_length(term.shape, axis, end - start)
        return self.op("Slice", [term], shape, axis=axis, start=start, end=end)

    def concat(self, parts: Sequence[Term], axis: int, length: Dim | None = None) -> Term:
        if len(parts) == 1:
            return parts[0]
        length = length or sum(_ints([part.shape[axis] for part in parts]))
        return self.op("Concat", parts, with_length(parts[0].shape, axis, length), axis=axis)

    def elementwise(
        self,
        op: str,
        inputs: Sequence[Term],
        dtype: ir.DataType | None = None,
        shape: Shape | None = None,
        /,
        **attributes: Hashable,
    ) -> Term:
        """Apply an op to a scalar, or to operands of one rank. The first gives shape and type."""
        shape, dtype = inputs[0].shape if shape is None else shape, dtype or inputs[0].dtype
        op, inputs = self._unquantized(op, inputs)
        inputs = [self._spread(term, shape) for term in inputs]
        varying = [term for term in inputs if term.op != CONSTANT and term.shape]
        bases = {term.inputs[0].shape if _is_view(term, shape) else None for term in varying}
        if len(bases) == 1 and (base := bases.pop()) is not None:
            # Before the Reshape, this lets it merge with the next one.
            shapes = [_regrouped(term.shape, shape, base) for term in inputs]
            if (fitting := [each for each in shapes if each is not None]) == shapes:
                inputs = list(map(self.reshape, inputs, fitting))
                return self.reshape(self.op(op, inputs, base, dtype, **attributes), shape)
        return self.op(op, inputs, shape, dtype, **attributes)

    def without_last_view(self, term: Term) -> Term:
        """Reshape before arithmetic with constants, and not after: a graph's output is a copy."""
        if term.op != "Reshape" or term.inputs[1:]:
            return term
        (made,) = term.inputs
        if made.op not in ops_with(Trait.UNARY | Trait.BINARY) or made.write or made.domain:
            return term
        data, *others = made.inputs
        shapes = [
            _regrouped(each.shape, made.shape, term.shape) for each in others if each.op == CONSTANT
        ]
        fitting = [shape for shape in shapes if shape is not None]
        if len(fitting) < len(others) or data.shape != made.shape:
            return term
        inputs = tuple(map(self.reshape, made.inputs, [term.shape, *fitting]))
        return self.add(dataclasses.replace(made, inputs=inputs, shape=term.shape))

    def _unquantized(self, op: str, inputs: Sequence[Term]) -> tuple[str, Sequence[Term]]:
        """Shift or scale raw columns by unlike numbers in an op that quantizers leave alone."""
        if op not in ("Add", "Mul"):
            return op, inputs
        data, other = sorted(inputs, key=lambda term: term.op == CONSTANT)
        if other.op != CONSTANT or not data.is_raw:
            return op, inputs
        numbers = other.array()
        if not any(ranges.classes(np.abs(numbers).ravel().tolist())):
            return op, inputs
        with np.errstate(divide="ignore", over="ignore"):
            inverse = -numbers if op == "Add" else 1 / numbers
            if op == "Mul" and not np.allclose(1 / inverse, numbers, atol=0):
                return op, inputs
        return "Sub" if op == "Add" else "Div", [data, self.constant(inverse)]

    def _spread(self, term: Term, shape: Shape) -> Term:
        """Repeat a constant along the short last axes, on which broadcasting is slow."""
        if _maps_a_constant(term):
            return self._mapped(term, self._spread(term.inputs[0], shape))
        if term.op != CONSTANT:
            return term
        if not core(term.shape):
            return self.reshape(term, ())
        first = next(axis for axis, dim in enumerate(term.shape) if dim != 1)
        # A dynamic axis that the constant does not vary along stays at 1.
        start = max([first, *(at + 1 for at, dim in enumerate(shape) if not isinstance(dim, int))])
        full = (*term.shape[:start], *shape[start:])
        size = static_size(full)
        if not core(term.shape[start:]) and start > first:
            return term  # It is one number for a long run already.
        if full == term.shape or size is None or size > _LARGEST_SPREAD:
            return term
        last_long = core(shape)[-1]
        if isinstance(last_long, int) and last_long > _SHORT_LOOP:
            return term
        return self.later(
            term, full, term.dtype, lambda: np.broadcast_to(term.array(), _ints(full))
        )


def _maps_a_constant(term: Term) -> bool:
    """Only the runtime can work out a Sigmoid, say, to its own last bit."""
    return [each.op for each in term.inputs] == [CONSTANT] and term.op in ops_with(Trait.UNARY)


def _is_view(term: Term, shape: Shape) -> bool:
    return term.op == "Reshape" and len(term.inputs) == 1 and term.shape == shape


def _ints(dims: Sequence[Dim]) -> list[int]:
    numbers = [dim for dim in dims if isinstance(dim, int)]
    if len(numbers) < len(dims):
        raise Unwritable
    return numbers


def _regrouped(operand: Shape, old: Shape, new: Shape) -> Shape | None:
    """Give the shape that broadcasts against `new` as the operand's does against `old`."""
    if not operand:
        return operand
    before = [[product(shape[:axis]) for axis in range(len(shape))] for shape in (old, new)]
    cuts = set(before[0]) & set(before[1])
    groups: list[list[Dim]] = [[], []]
    for starts, own_groups in zip(before, groups, strict=True):
        for start in starts:
            own_groups.append(start if start in cuts else own_groups[-1])
    varies: dict[Dim, bool] = {}
    for group, own, dim in zip(groups[0], operand, old, strict=True):
        if dim != 1 and varies.setdefault(group, own != 1) != (own != 1):
            return None
    return tuple(dim if varies.get(group) else 1 for group, dim in zip(groups[1], new, strict=True))
