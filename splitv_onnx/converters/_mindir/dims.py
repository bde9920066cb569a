"""The lengths of axes at export: numbers, names, and products of both.

Products are what keeps a name alive: after `x.reshape(-1, 6).reshape(-1, 4, 6)`, the first axis
is known to be the batch again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

from splitv_onnx.graph import symbols

Dim: TypeAlias = int | str


def is_named(dim: Dim) -> bool:
    """Tell whether this is the length of an input's dynamic axis."""
    return isinstance(dim, str) and not dim.startswith(symbols.INVENTED)


class Dims:
    """Lengths pass through onnx's shape inference as names. This keeps what each stands for."""

    def __init__(self) -> None:
        self._symbols: dict[str, symbols.Symbol] = {}
        self._derived: dict[tuple[Dim, ...], str] = {}

    def new(self) -> str:
        return str(self._named(symbols.fresh()))

    def factors(self, dims: Iterable[Dim]) -> tuple[int, Counter[str]]:
        """Give a product as a number and the names that multiply it."""
        total = self._multiplied(dims)
        if isinstance(total, int):
            return total, Counter()
        return total.product.factor, Counter(each.name for each in total.product.unknowns)

    def product(self, dims: Iterable[Dim]) -> Dim:
        return self._named(self._multiplied(dims))

    def sum(self, *dims: Dim) -> Dim:
        terms = [self.factors([dim]) for dim in dims if dim != 0] or [self.factors([0])]
        if all(names == terms[0][1] for _, names in terms):
            return self.product([sum(number for number, _ in terms), *terms[0][1].elements()])
        return self.derived("+", *sorted(dims, key=str))

    def derived(self, operation: str, *dims: Dim) -> str:
        """Name the result of any other arithmetic, alike each time."""
        key = (operation, *dims)
        return self._derived.get(key) or self._derived.setdefault(key, self.new())

    def is_of_inputs(self, dim: Dim) -> bool:
        """Tell whether a length is a product of the inputs' own."""
        return all(map(is_named, self.factors([dim])[1]))

    def quotient(self, whole: Iterable[Dim], part: Iterable[Dim]) -> Dim | None:
        """Divide one product by another, if that leaves no remainder at any length."""
        quotient = symbols.divide(self._multiplied(whole), self._multiplied(part))
        return None if quotient is None else self._named(quotient)

    def _multiplied(self, dims: Iterable[Dim]) -> int | symbols.Symbol:
        total = symbols.multiply(dim if isinstance(dim, int) else self._symbol(dim) for dim in dims)
        assert isinstance(total, int | symbols.Symbol)
        return total

    def _symbol(self, name: str) -> symbols.Symbol:
        return self._symbols.get(name) or self._symbols.setdefault(name, symbols.fresh(name))

    def _named(self, dim: Dim) -> Dim:
        if isinstance(dim, symbols.Symbol):
            self._symbols[str(dim)] = dim
        return dim if isinstance(dim, int) else str(dim)
