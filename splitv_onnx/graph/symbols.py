"""Dynamic lengths that can be proven equal.

A dimension's name proves nothing: nothing checks it, and exporters reuse names freely. So each
dynamic dimension of an input, and each that an op makes, is an unknown of its own.
"""

import itertools
from collections import Counter
from collections.abc import Iterable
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


def multiply(dims: Iterable[Dim]) -> Dim:
    factor, is_known = 1, True
    unknowns: list[Unknown] = []
    for dim in dims:
        if isinstance(dim, Symbol):
            factor *= dim.product.factor
            unknowns += dim.product.unknowns
        elif isinstance(dim, int):
            factor *= dim
        else:
            is_known = False
    if not factor or (is_known and not unknowns):
        return factor
    return symbol_for(Product(factor, tuple(sorted(unknowns)))) if is_known else None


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
