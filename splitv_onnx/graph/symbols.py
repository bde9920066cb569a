"""Dynamic lengths that can be proven equal, and all the arithmetic on them.

A dimension's name proves nothing: nothing checks it, and exporters reuse names freely. So each
dynamic dimension of an input, and each that an op makes, is an unknown of its own.
"""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from splitv_onnx.spec import Dim

INVENTED = "?"
"""Starts the name of a dimension that inference made up. Such names are never stored."""

_serials = itertools.count()


class Unknown(NamedTuple):
    serial: int
    name: str


class Product(NamedTuple):
    """A positive number times one or more unknown lengths."""

    factor: int
    unknowns: tuple[Unknown, ...]


class Symbol(str):
    """A dynamic length. It reads and compares as its name, so ask `same` for a proof."""

    product: Product


@dataclasses.dataclass(frozen=True)
class Sum:
    """A constant plus some unknowns, which are products of lengths or whatever a caller names."""

    constant: int = 0
    terms: frozenset[tuple[Hashable, int]] = frozenset()
    """Each unknown, with its factor."""

    @classmethod
    def of(cls, unknown: Hashable, factor: int = 1) -> "Sum":
        return cls(0, frozenset({(unknown, factor)}))

    @classmethod
    def of_dim(cls, dim: Dim) -> "Sum | None":
        known = identity(dim)
        if known is None:
            return None
        return cls(known) if isinstance(known, int) else cls.of(known.unknowns, known.factor)

    def __add__(self, other: "Sum | int") -> "Sum":
        other = other if isinstance(other, Sum) else Sum(other)
        factors = dict(self.terms)
        for unknown, factor in other.terms:
            factors[unknown] = factors.get(unknown, 0) + factor
        terms = frozenset(term for term in factors.items() if term[1])
        return Sum(self.constant + other.constant, terms)

    def __sub__(self, other: "Sum | int") -> "Sum":
        return self + (other.times(-1) if isinstance(other, Sum) else -other)

    def times(self, number: int) -> "Sum":
        terms = frozenset((unknown, factor * number) for unknown, factor in self.terms if number)
        return Sum(self.constant * number, terms)

    @property
    def number(self) -> int | None:
        return None if self.terms else self.constant

    @property
    def unknown(self) -> Hashable:
        """Give the one unknown that this is, or None if it is anything else."""
        unknown = next(iter(self.terms), (None, 0))[0]
        return unknown if self == Sum.of(unknown) else None


def next_serial() -> int:
    """Give a number above those of all the unknowns so far."""
    return next(_serials)


def fresh(name: str | None = None) -> Symbol:
    serial = next_serial()
    return symbol_for(Product(1, (Unknown(serial, name or f"{INVENTED}{serial}"),)))


def symbol_for(product: Product) -> Symbol:
    factor, unknowns = product
    if factor == len(unknowns) == 1:
        symbol = Symbol(unknowns[0].name)
    else:
        symbol = Symbol(f"{INVENTED}{factor}*{'*'.join(str(u.serial) for u in unknowns)}")
    symbol.product = product
    return symbol


def identity(dim: Dim) -> int | Product | None:
    """Give what equal lengths have in common, or None for a length that equals no other."""
    return dim if isinstance(dim, int) else dim.product if isinstance(dim, Symbol) else None


def same(one: Dim, other: Dim) -> bool:
    """Tell whether two lengths are equal in every run."""
    known = identity(one)
    return known is not None and known == identity(other)


def is_older(dim: Dim, serial: int) -> bool:
    """Tell whether the length is static, or made only of unknowns from before that serial."""
    if isinstance(dim, Symbol):
        return dim.product.unknowns[-1].serial < serial
    return isinstance(dim, int)


def product(lengths: Iterable[int | Product]) -> int | Product:
    factor, unknowns = 1, list[Unknown]()
    for length in lengths:
        if isinstance(length, int):
            factor *= length
        else:
            factor *= length.factor
            unknowns += length.unknowns
    return Product(factor, tuple(sorted(unknowns))) if factor and unknowns else factor


def multiply(dims: Iterable[Dim]) -> Dim:
    lengths = list(map(identity, dims))
    total = product(length for length in lengths if length is not None)
    if total and None in lengths:
        return None
    return total if isinstance(total, int) else symbol_for(total)


def divide(whole: Dim, part: Dim) -> Dim:
    """Give the quotient, if there is never a remainder."""
    (above, have), (below, need) = _factors(whole), _factors(part)
    if above is None or not below or above % below or not need <= have:
        return None
    left = tuple(sorted((have - need).elements()))
    return symbol_for(Product(above // below, left)) if left else above // below


def vanishes_with(one: Dim, other: Dim) -> bool:
    """Tell whether the first length is 0 whenever the second, a dynamic one, is."""
    return one == 0 or (
        isinstance(other, Symbol) and _factors(other)[1].keys() <= _factors(one)[1].keys()
    )


def _factors(dim: Dim) -> tuple[int | None, Counter[Unknown]]:
    if isinstance(dim, Symbol):
        return dim.product.factor, Counter(dim.product.unknowns)
    return dim if isinstance(dim, int) else None, Counter()
