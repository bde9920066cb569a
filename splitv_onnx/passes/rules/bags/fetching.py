"""Looking up the rows of bags with offsets in standard ops, padded to one length.

Only the ids that a bag holds are looked up. Place 0 of every list holds a filler for the padding.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import guards, joined
from splitv_onnx.graph.builder import Builder
from splitv_onnx.passes.rules.bags import lists, tables
from splitv_onnx.passes.rules.bags.record import Bag
from splitv_onnx.passes.rules.bags.windows import Windows
from splitv_onnx.passes.rules.bags.writing import FLOAT, INT64, cast, least, total

PerBag = Mapping[str, ir.Value]
"""Integers by name, with an element for each bag, or one that broadcasts to them."""


class Fetcher:
    """Reads a joined table, or one table where it lies, or matrices of the source's own making."""

    def __init__(self, b: Builder, bags: Sequence[Bag], joins_tables: bool) -> None:
        bag = self.bag = bags[0]
        self.dtype = FLOAT if bag.dtype == ir.DataType.FLOAT16 else bag.dtype
        """A sum in float16 would overflow where the mean does not."""
        self._past_the_end: int | None = None
        self._is_masked = bag.rows.ids is not None and not joins_tables
        self.per_bag: dict[str, ir.Value] = {}
        listed = [each.rows.listed for each in bags]
        if bag.rows.ids is None:
            filler = b.constant(np.zeros((1, bag.width), bag.dtype.numpy()))
            found = lists.join(b, listed, bag.dtype, 1, filler)
            self._ids, self._table = None, found.whole
        else:
            found = lists.join(b, listed, INT64, 1, b.integers([0]))
            self._ids = found.whole
            self._table = self._joined(b, bags) if joins_tables else bag.rows.table_in(b)
        counted = [each.counted for each in bags]
        self.windows = Windows(
            b, bags, found.counts if counted == listed else lists.counts(b, counted, 1), 1
        )
        starts, self.per_bag["length"] = self.windows.slices(b, found.counts)
        self.per_bag["first"] = b.op("Add", starts, found.firsts)
        weights = [each.rows.weights for each in bags if each.rows.weights]
        self._weights = self._weighed(b, weights) if weights else None

    def _joined(self, b: Builder, bags: Sequence[Bag]) -> ir.Value:
        """Give the tables after a row of zeros."""
        tensors, starts = tables.in_a_row(bags)
        width = self.bag.width
        rows = np.array([tables.stored(bag.rows.table).size // width for bag in bags], np.int64)
        self.per_bag["rows"], self.per_bag["lowest"] = b.constant(rows), b.constant(-rows)
        self.per_bag["origin"] = b.constant(np.array(starts, np.int64) // width + 1)
        self._past_the_end = sum(tensor.size for tensor in tensors) // width + 1
        zeros = ir.Tensor(np.zeros(width, tensors[0].dtype.numpy()))
        return b.stored(joined.join([zeros, *tensors], [self._past_the_end, width]), "table")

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
            return b.op("Mul", b.op("Add", per_bag[first], taken), where)

        if self._weights is None:
            at = places("first", length if is_max else None, live)
        else:  # A lone id is looked up even where it has no weight.
            at = places("first", per_bag["ids"], cast(b, b.op("Less", zero, per_bag["ids"]), INT64))
        if self._ids is not None:
            at = b.op("Gather", self._ids, at)
        if self._past_the_end is not None:
            at = _in_joined_table(b, at, live, per_bag, self._past_the_end)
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


def _in_joined_table(
    b: Builder, ids: ir.Value, live: ir.Value, per_bag: PerBag, past_the_end: int
) -> ir.Value:
    rows = per_bag["rows"]
    is_sound = b.op("Xor", b.op("Less", ids, rows), b.op("Less", ids, per_bag["lowest"]))
    places = b.op("Mul", b.op("Add", b.op("Mod", ids, rows), per_bag["origin"]), live)
    return guards.require_ids(b.op, places, b.integers(past_the_end), is_sound)
