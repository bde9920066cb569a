"""The arithmetic of one element of a shape tensor, as the ops really do it.

An element is a number, a Length, a product of lengths, or None where nothing is known. Integers
wrap, and floats round. One thing is assumed: that a length fits an int32.
"""

import dataclasses
import math
import operator
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.spec import Dim

WHOLE = (ir.DataType.INT32, ir.DataType.INT64)
_LARGEST_TERM = 2**30
"""Beside a length, a larger number might overflow."""
_EXACT_IN_DOUBLE = 2**53


@dataclasses.dataclass(frozen=True)
class Length:
    """Where a number was measured: a dimension of a tensor, plus a constant."""

    tensor: ir.Value
    axis: int
    offset: int = 0

    def as_sum(self) -> symbols.Sum:
        """Give the number itself, which is equal wherever it was measured."""
        known = symbols.Sum.of_dim(facts.dim_of(self.tensor, self.axis))
        place = self.tensor, facts.front_axis(self.tensor, self.axis)
        return (known or symbols.Sum.of(place)) + self.offset

    def measures(self, tensor: ir.Value, axis: int) -> bool:
        """Tell whether this is that dimension in every run, leaving the offset aside."""
        return facts.same_dim(self.tensor, self.axis, tensor, axis)


Element: TypeAlias = int | float | Length | symbols.Symbol | None


def as_dim(element: Element) -> Dim:
    """Give the length that the element equals, if it is one."""
    if isinstance(element, Length):
        dim = None if element.offset else facts.dim_of(element.tensor, element.axis)
        return dim if symbols.identity(dim) is not None else None
    if isinstance(element, int):
        return element if element >= 0 else None
    return element if isinstance(element, symbols.Symbol) else None


def of_dim(dim: Dim) -> Element:
    return dim if isinstance(dim, int | symbols.Symbol) else None


def fit(element: Element, dtype: ir.DataType) -> Element:
    """Make an exact result what a tensor of this type would hold."""
    if not isinstance(element, int | float):
        if isinstance(element, Length) and abs(element.offset) > _LARGEST_TERM:
            return None
        if isinstance(element, symbols.Symbol) and element.product.factor > _LARGEST_TERM:
            return None
        return element if dtype in WHOLE else None
    if dtype == ir.DataType.BOOL:
        return int(element != 0)
    if dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE):
        is_tame = abs(element) <= _EXACT_IN_DOUBLE
        return float(np.array(element, dtype.numpy())) if is_tame else None
    if not dtype.is_integer() or dtype.bitwidth < 8 or not math.isfinite(element):
        return None  # Runtimes compute float16 in more bits, where they like.
    span = 1 << dtype.bitwidth
    least = -span // 2 if dtype.is_signed() else 0
    wrapped = (int(element) - least) % span + least
    return None if isinstance(element, float) and wrapped != int(element) else wrapped


def _add(a: Element, b: Element) -> Element:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a + b
    if isinstance(a, int):
        a, b = b, a
    if isinstance(a, Length) and isinstance(b, int):
        return dataclasses.replace(a, offset=a.offset + b)
    return a if b == 0 else None


def _subtract(a: Element, b: Element) -> Element:
    if isinstance(a, Length) and isinstance(b, Length):
        return (a.as_sum() - b.as_sum()).number
    return _add(a, -b) if isinstance(b, int | float) else None


def _multiply(a: Element, b: Element) -> Element:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a * b
    if 1 in (a, b):
        return b if a == 1 else a
    dims = as_dim(a), as_dim(b)
    return None if None in dims else of_dim(symbols.multiply(dims))


def _divide(a: Element, b: Element) -> Element:
    if b == 0:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    if isinstance(a, float) and isinstance(b, float):
        return a / b
    return a if b == 1 else of_dim(symbols.divide(as_dim(a), as_dim(b)))


def _equal(a: Element, b: Element) -> Element:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return int(a == b)
    if symbols.same(as_dim(a), as_dim(b)):
        return 1
    # PyTorch's expand asks of each length whether it is -1.
    is_apart = any(
        isinstance(number, int) and number < 0 and as_dim(length) is not None
        for number, length in ((a, b), (b, a))
    )
    return 0 if is_apart else None


def _on_numbers(function: Callable[..., int | float | None]) -> Callable[..., Element]:
    def apply(*operands: Element) -> Element:
        are_numbers = all(isinstance(operand, int | float) for operand in operands)
        return function(*operands) if are_numbers else None

    return apply


def _remainder(a: int | float, b: int | float) -> int | None:
    """Only where Mod's two conventions agree, and where it does not go through a double."""
    is_plain = isinstance(a, int) and isinstance(b, int) and min(a, b - 1) >= 0
    return int(a % b) if is_plain and max(a, b) <= _EXACT_IN_DOUBLE else None


COMPARISONS: dict[str, Callable[..., Element]] = {
    "Equal": _equal,
    "Greater": _on_numbers(operator.gt),
    "GreaterOrEqual": _on_numbers(operator.ge),
    "Less": _on_numbers(operator.lt),
    "LessOrEqual": _on_numbers(operator.le),
}
OPERATIONS: dict[str, Callable[..., Element]] = COMPARISONS | {
    "Abs": _on_numbers(abs),
    "Add": _add,
    "And": _on_numbers(min),
    "Ceil": _on_numbers(math.ceil),
    "Div": _divide,
    "Floor": _on_numbers(math.floor),
    "Max": _on_numbers(lambda *numbers: max(numbers)),
    "Min": _on_numbers(lambda *numbers: min(numbers)),
    "Mod": _on_numbers(_remainder),
    "Mul": _multiply,
    "Neg": _on_numbers(operator.neg),
    "Not": _on_numbers(operator.not_),
    "Or": _on_numbers(max),
    "Sub": _subtract,
    "Where": lambda condition, a, b: None if condition is None else a if condition else b,
}
