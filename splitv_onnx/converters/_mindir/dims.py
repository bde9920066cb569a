"""The lengths of axes at export: numbers, names, and products of both.

Products are what keeps a name alive: after `x.reshape(-1, 6).reshape(-1, 4, 6)`, the first axis
is known to be the batch again.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

Dim: TypeAlias = int | str

_MADE_UP = "?"  # Starts the name of a length that no input names.


def is_named(dim: Dim) -> bool:
    """Tell whether this is the length of an input's dynamic axis."""
    return isinstance(dim, str) and not dim.startswith(_MADE_UP)


class Dims:
    def __init__(self) -> None:
        self._counter = itertools.count()
        self._products: dict[str, tuple[int, Counter[str]]] = {}
        self._derived: dict[tuple[Dim, ...], str] = {}

    def new(self) -> str:
        return f"{_MADE_UP}{next(self._counter)}"

    def factors(self, dims: Iterable[Dim]) -> tuple[int, Counter[str]]:
        """Give a product as a number and the names that multiply it."""
        number, names = 1, Counter[str]()
        for dim in dims:
            if isinstance(dim, int):
                number *= dim
            else:
                factor, own = self._products.get(dim, (1, Counter([dim])))
                number, names = number * factor, names + own
        return number, names

    def product(self, dims: Iterable[Dim]) -> Dim:
        return self._named(*self.factors(dims))

    def sum(self, *dims: Dim) -> Dim:
        terms = [self.factors([dim]) for dim in dims if dim != 0] or [self.factors([0])]
        if all(names == terms[0][1] for _, names in terms):
            return self._named(sum(number for number, _ in terms), terms[0][1])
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
        (above, names), (below, others) = self.factors(whole), self.factors(part)
        if not below or above % below or others - names:
            return None
        return self._named(above // below, names - others)

    def _named(self, number: int, names: Counter[str]) -> Dim:
        if not names or not number:
            return number
        if number == 1 and names.total() == 1:
            return next(iter(names))
        name = f"{_MADE_UP}{number}*{sorted(names.elements())}"
        self._products[name] = number, names
        return name
