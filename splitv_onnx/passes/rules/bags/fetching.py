"""Looking up the rows of bags with offsets in standard ops, padded to one length.

Only the ids that a bag holds are looked up. Place 0 of every list holds a filler for the padding.
"""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import guards, joined
from splitv_onnx.graph.builder import Builder
from splitv_onnx.passes.rules.bags import lists, tables
from splitv_onnx.passes.rules.bags.record import Bag
from splitv_onnx.passes.rules.bags.windows import Windows
from splitv_onnx.passes.rules.bags.writing import FLOAT, INT64, cast, greatest, least, total

PerBag = Mapping[str, ir.Value]
"""Integers by name, with an element for each bag, or one that broadcasts to them."""


class Fetcher:
    """Reads a joined table, or one table where it lies, or matrices of the source's own making."""

    def __init__(self, b: Builder, bags: Sequence[Bag], joins_tables: bool) -> None:
        bag = self.bag = bags[0]
        self.dtype = FLOAT if bag.dtype == ir.DataType.FLOAT16 else bag.dtype
        """A sum in float16 would overflow where the mean does not."""
        self._past_the_end = _height(bags) if joins_tables else None
        self._is_masked = bag.rows.ids is not None and not joins_tables
        self.per_bag: dict[str, ir.Value] = {}
        listed = [each.rows.listed for each in bags]
        if bag.rows.ids is None:
            filler = b.constant(np.zeros((1, bag.width), bag.dtype.numpy()))
            found = lists.join(b, listed, bag.dtype, 1, filler)
            self._ids, self._table = None, found.whole
        else:
            locate = functools.partial(self._located, b, bags) if joins_tables else None
            found = lists.join(b, listed, INT64, 1, b.integers([0]), locate)
            self._ids = found.whole
            self._table = self._joined(b, bags) if joins_tables else bag.rows.table_in(b)
        counted = [each.counted for each in bags]
        self.windows = Windows(
            b, bags, found.counts if counted == listed else lists.counts(b, counted, 1), 1
        )
        starts, self.per_bag["length"] = self.windows.slices(b, found.counts)
        if self.windows.wraps:
            period = greatest(b, found.counts, b.integers(1))
            self.per_bag |= {"first": starts, "period": period, "list": found.firsts}
        else:
            self.per_bag["first"] = b.op("Add", starts, found.firsts)
        weights = [each.rows.weights for each in bags if each.rows.weights]
        self._weights = self._weighed(b, weights) if weights else None

    def _joined(self, b: Builder, bags: Sequence[Bag]) -> ir.Value:
        """Give the tables after a row of zeros."""
        tensors, width = tables.in_a_row(bags)[0], self.bag.width
        zeros = ir.Tensor(np.zeros(width, tensors[0].dtype.numpy()))
        return b.stored(joined.join([zeros, *tensors], [_height(bags), width]), "table")

    def _located(
        self, b: Builder, bags: Sequence[Bag], ids: ir.Value, spread: lists.Spread
    ) -> ir.Value:
        """Give the ids' rows in the joined table. A bad id fails only once it is looked up."""
        width = self.bag.width
        rows = spread([tables.stored(bag.rows.table).size // width for bag in bags])
        origins = spread([start // width + 1 for start in tables.in_a_row(bags)[1]])
        is_sound = b.op("Xor", b.op("Less", ids, rows), b.op("Less", ids, b.op("Neg", rows)))
        places = b.op("Add", b.op("Mod", ids, rows), origins)
        return guards.require_ids(b.op, places, b.integers(_height(bags)), is_sound)

    def _weighed(self, b: Builder, weights: Sequence[ir.Value]) -> ir.Value:
        """The source slices the weights on their own, and its Mul then broadcasts a length of 1."""
        dtype, per_bag, one = self.bag.dtype, self.per_bag, b.integers(1)
        found = lists.join(b, weights, dtype, 1, b.constant(np.zeros(1, dtype.numpy())))
        starts, theirs = self.windows.slices(b, found.counts)
        ours = per_bag["length"]
        per_bag["first weight"] = b.op("Add", starts, found.firsts)
        is_single, has_one_weight = (b.op("Equal", each, one) for each in (ours, theirs))
        fits = b.op("Or", b.op("Equal", ours, theirs), b.op("Or", is_single, has_one_weight))
        faults = total(b, cast(b, b.op("Not", fits), INT64))
        length = b.op("Where", is_single, theirs, ours)
        per_bag["length"] = guards.require(b, length, [guards.IsZero(faults)], rank=2)
        per_bag["ids"], per_bag["weights"] = ours, theirs
        return cast(b, found.whole, self.dtype)

    def rows(self, b: Builder, per_bag: PerBag, steps: ir.Value) -> ir.Value:
        """Give [steps, *bags, width]. A maximum is padded with its last row, a sum with zeros."""
        length, zero = per_bag["length"], b.integers(0)
        is_max = self.bag.pooling is Kind.MAX
        is_live = b.op("Less", zero if is_max else steps, length)
        live = cast(b, is_live, INT64)

        def places(first: str, count: ir.Value | None, where: ir.Value) -> ir.Value:
            taken = least(b, steps, b.op("Sub", count, b.integers(1))) if count else steps
            at = b.op("Add", per_bag[first], taken)
            if self.windows.wraps:
                at = b.op("Add", b.op("Mod", at, per_bag["period"]), per_bag["list"])
            return b.op("Mul", at, where)

        if self._weights is None:
            at = places("first", length if is_max else None, live)
        else:  # A lone id is looked up even where it has no weight.
            at = places("first", per_bag["ids"], cast(b, b.op("Less", zero, per_bag["ids"]), INT64))
        if self._ids is not None:
            at = b.op("Gather", self._ids, at)
        if self._weights is not None and self._past_the_end is not None:
            end = b.integers(self._past_the_end)
            at = guards.require_ids(b.op, b.op("Mul", at, live), end, b.op("Less", at, end))
        rows = b.op("Gather", self._table, at)
        if self.bag.rows.cast:
            rows = b.op("Cast", rows, to=self.bag.dtype)
        if self.dtype != self.bag.dtype:
            rows = b.op("Cast", rows, to=self.dtype)
        if self._is_masked:
            nothing = b.constant(np.zeros((), self.dtype.numpy()))
            rows = b.op("Where", b.with_axes("Unsqueeze", is_live, [-1]), rows, nothing)
        if self._weights is None:
            return rows
        weights = b.op("Gather", self._weights, places("first weight", per_bag["weights"], live))
        return b.op("Mul", rows, b.with_axes("Unsqueeze", weights, [-1]))


def _height(bags: Sequence[Bag]) -> int:
    return 1 + sum(tensor.size for tensor in tables.in_a_row(bags)[0]) // bags[0].width
