"""Bags that skip a padding row, as plain bags on a table where that row is harmless.

A mean or a maximum also needs the number of the other rows.
"""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.internals import use_count
from splitv_onnx.passes.rewrite.rule import Decline
from splitv_onnx.passes.rules.bags import tables
from splitv_onnx.passes.rules.bags.record import Bag, Offsets

Array = npt.NDArray[Any]


def contents(table: ir.Value) -> Array:
    array = facts.constant_of(table)
    if array is None:
        raise Decline("its padding row would have to change, and the table is not a stored one")
    return array


def refuse_copy(table: ir.Value, readers: int) -> None:
    if use_count(table) > readers and tables.is_large(table):
        raise Decline("its padding row would have to change, and other nodes read that table")


def check(bags: Sequence[Bag]) -> None:
    """Decline unless all the bags with a padding row can be made plain."""
    for bag in (bag for bag in bags if bag.padding is not None):
        rows = bag.rows
        if rows.ids is None or (rows.weights and isinstance(bag.bounds, Offsets)):
            raise Decline("it has a padding_idx and offsets, with weights or a shared table")
        if bag.dtype == ir.DataType.FLOAT16 and bag.pooling is Kind.MEAN:
            raise Decline("it is a mean with a padding_idx, whose sum could overflow in float16")
        if rows.weights and bag.pooling is not Kind.SUM:
            raise Decline("it has a padding_idx and weights, and is no sum")
        if contents(rows.table)[bag.padding].any() or bag.pooling is Kind.MAX:
            refuse_copy(rows.table, sum(other.rows.table is rows.table for other in bags))


class Tables:
    """Makes each changed table once."""

    def __init__(self) -> None:
        self._made: dict[Hashable, ir.Value] = {}

    def pooling_bag(self, b: Builder, bag: Bag) -> Bag:
        """The padding row becomes zeros, or for a maximum the least of each column."""
        if bag.padding is None:
            return bag
        table, is_max = bag.rows.table, bag.pooling is Kind.MAX
        if is_max or contents(table)[bag.padding].any():
            if (key := (table, bag.padding, is_max)) not in self._made:
                changed = contents(table).copy()
                changed[bag.padding] = 0
                if is_max:
                    changed[bag.padding] = np.fmin.reduce(changed)
                self._made[key] = b.constant(changed, "table")
            table = self._made[key]
        rows = dataclasses.replace(bag.rows, table=table)
        return dataclasses.replace(bag, rows=rows, pooling=Kind.MAX if is_max else Kind.SUM)

    def counting_bag(self, b: Builder, bag: Bag) -> Bag:
        """Its table is a column of ones, with 0 in the padding row."""
        array = contents(bag.rows.table)
        if (key := (len(array), array.dtype, bag.padding)) not in self._made:
            column = (np.arange(len(array)) != bag.padding).astype(array.dtype)[:, None]
            self._made[key] = b.constant(column, "is_counted")
        rows = dataclasses.replace(bag.rows, table=self._made[key])
        return dataclasses.replace(bag, rows=rows, pooling=Kind.SUM, width=1)


def is_kept(b: Builder, bag: Bag, ids: ir.Value) -> ir.Value:
    """Tell which ids name the padding row neither from the start of the table nor from its end."""
    assert bag.padding is not None and bag.rows.ids is not None
    dtype = (facts.dtype_of(ids) or ir.DataType.INT64).numpy()
    names = (bag.padding, bag.padding - len(contents(bag.rows.table)))
    tests = (b.op("Equal", ids, b.constant(np.array(name, dtype))) for name in names)
    return b.op("Not", b.op("Or", *tests))


def needs_count(bag: Bag) -> bool:
    return bag.padding is not None and bag.pooling is not Kind.SUM


def finished(b: Builder, bag: Bag, pooled: ir.Value, count: ir.Value) -> ir.Value:
    """A bag of nothing but padding gives zeros."""
    zero, one = (np.array(number, bag.dtype.numpy()) for number in (0, 1))
    if bag.pooling is Kind.MEAN:
        return b.op("Div", pooled, b.op("Max", count, b.constant(one)))
    nothing = b.constant(zero)
    return b.op("Where", b.op("Greater", count, nothing), pooled, nothing)
