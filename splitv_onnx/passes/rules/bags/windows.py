"""Which rows each bag takes, whatever its offsets.

Where the source looks up all its ids before the Loop, it refuses a bad one that no bag holds. So
there a *spare* bag goes before the first offset and after the last, and their results are dropped.
"""

from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import guards
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.elements import Length
from splitv_onnx.passes.rules.bags import lists
from splitv_onnx.passes.rules.bags.record import Bag, Offsets
from splitv_onnx.passes.rules.bags.writing import (
    END,
    FLOAT,
    INT64,
    cast,
    concat,
    cut,
    greatest,
    total,
)


class Windows:
    """The offsets of bags that are read alike. `counts` gives the number of each table's ids.

    In every matrix here `axis` numbers the tables, and the other axis the bags.
    """

    def __init__(
        self, b: Builder, bags: Sequence[Bag], counts: ir.Value, axis: int, is_on_card: bool = False
    ) -> None:
        bag, self.counts, self._along = bags[0], counts, 1 - axis
        offsets = [each.bounds for each in bags if isinstance(each.bounds, Offsets)]
        self.has_end, self.has_spares = offsets[0].has_end, bag.rows.whole is not None
        self.wraps = offsets[0].wraps
        self._overruns = self.has_end and bag.overruns and bag.pooling is Kind.MAX
        self.zeros = lists.for_each_table(b, [0] * len(bags), axis)
        self.given = lists.side_by_side(b, [each.starts for each in offsets], axis, bag.needs_a_bag)
        if is_on_card and self.given.is_graph_input():
            # onnxruntime would join an input and a shape on the host, but not a node's result.
            self.given = greatest(b, self.given, b.integers(-END))
        if bag.needs_a_bag:
            is_filled = guards.AtLeast(Length(self.given, self._along), 1 + self.has_end)
            self.given = guards.require(b, self.given, [is_filled], rank=2)

    def _cut(self, b: Builder, matrix: ir.Value, start: int, end: int) -> ir.Value:
        return cut(b, matrix, start, end, self._along)

    def _concat(self, b: Builder, *parts: ir.Value) -> ir.Value:
        return concat(b, *parts, axis=self._along)

    def bounds(self, b: Builder) -> ir.Value:
        """Give the start of each bag, the spare ones too, and then the end of the last."""
        given = self._cut(b, self.given, 0, -1) if self._overruns else self.given
        before = [self.zeros] if self.has_spares else []
        after = [self.counts] if self.has_spares or self._overruns or not self.has_end else []
        return self._concat(b, *before, given, *after)

    def without_spares(self, b: Builder, tensor: ir.Value, axis: int = 0) -> ir.Value:
        if not self.has_spares:
            return tensor
        return cut(b, tensor, 1, -1 if self.has_end and not self._overruns else END, axis)

    def slices(self, b: Builder, counts: ir.Value) -> tuple[ir.Value, ir.Value]:
        """Give each bag's first row and its number of rows, in lists of these lengths.

        Where places wrap, the first may be negative.
        """
        bounds, zero = self.bounds(b), b.integers(0)
        # In onnxruntime-gpu 1.32, the CPU's Min and Max misjudge numbers between 2^31 and 2^32.
        clamped = b.op("Where", b.op("Less", bounds, counts), bounds, counts)
        lowest = b.op("Neg", counts)
        if self.wraps:
            inside = b.op("Where", b.op("Less", clamped, lowest), lowest, clamped)
        else:
            from_the_end = greatest(b, b.op("Add", bounds, counts), zero)
            inside = b.op("Where", b.op("Less", bounds, zero), from_the_end, clamped)
        starts = self._cut(b, inside, 0, -1)
        lengths = greatest(b, b.op("Sub", self._cut(b, inside, 1, END), starts), zero)
        if self.wraps:
            start, end = self._as_given(b)
            is_outside = b.op("Or", b.op("Less", start, lowest), b.op("Greater", end, counts))
            faults = total(b, cast(b, b.op("And", b.op("Less", start, end), is_outside), INT64))
            lengths = guards.require(b, lengths, [guards.IsZero(faults)], rank=2)
        return starts, lengths

    def _as_given(self, b: Builder) -> tuple[ir.Value, ir.Value]:
        bounds = self.given if self.has_end else self._concat(b, self.given, self.counts)
        return self._cut(b, bounds, 0, -1), self._cut(b, bounds, 1, END)

    def are_alike(self, b: Builder) -> ir.Value:
        """Tell which bags end at the very offset at which they start."""
        return b.op("Equal", *self._as_given(b))

    def divisors(self, b: Builder, lengths: ir.Value, overruns: bool) -> ir.Value:
        """Give what the sums are divided by for a mean."""
        if overruns:
            start = self._cut(b, self.given, *((-2, -1) if self.has_end else (-1, END)))
            rest = b.op("Sub", self.counts, start)
            lengths = self._concat(b, self._cut(b, lengths, 0, -1), rest)
        return greatest(b, lengths, b.integers(1))

    def maxima_of_nothing(self, b: Builder, lengths: ir.Value, clears_empty: bool) -> ir.Value:
        """Give minus infinity for the bags that reduce no rows, and 0 for the others.

        As a constant it would ruin a quantizer's ranges even where no bag is empty.
        """
        is_finite = b.op("Greater", lengths, b.integers(0))
        if clears_empty:
            is_finite = b.op("Or", is_finite, self.are_alike(b))
        return b.op("Log", cast(b, is_finite, FLOAT))
