"""What one EmbeddingBag computes, whichever exporter wrote it."""

import dataclasses

import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.walking import is_op


@dataclasses.dataclass(frozen=True)
class Rows:
    """A matrix with a row for each id: `cast(table[ids] * weights[:, None])`."""

    table: ir.Value
    ids: ir.Value | None = None
    """None where the model works out the rows in another way, and `table` is the matrix itself."""
    weights: ir.Value | None = None
    cast: ir.DataType | None = None
    is_inside: bool = False
    """Whether the table is stored in the Loop's body, where some optimizers put it."""
    whole: ir.Value | None = None
    """The matrix, where the model makes all of it before the Loop, and so checks every id."""
    nodes: tuple[ir.Node | None, ...] = ()
    """Its Gather and its Mul."""

    @property
    def listed(self) -> ir.Value:
        """Give a value whose first axis has one element for each row."""
        return self.ids or self.table

    def table_in(self, b: Builder) -> ir.Value:
        """Give the table as a node beside the Loop can read it."""
        inner = facts.stored_tensor(self.table) if self.is_inside else None
        return self.table if inner is None else b.stored(inner, "table")


@dataclasses.dataclass(frozen=True)
class Offsets:
    """Bag `b` is the rows that Slice takes from `starts[b]` to `starts[b + 1]`."""

    starts: ir.Value
    has_end: bool
    """Whether the last element ends the last bag. If not, that bag takes the remaining rows."""
    wraps: bool = False
    """Whether each place between two offsets is read by a Gather instead, which refuses one outside
    the ids, and goes on from the last id to the first."""


@dataclasses.dataclass(frozen=True)
class Fixed:
    """Every bag has the same number of rows."""

    length: int | None
    matrix: ir.Value | None
    """The ids as [bags, length], if the model has them so. It does where the length is dynamic."""
    counted_on: Length | None = None
    """Where the bags were counted, if on an input whose dimension only has the matrix's name."""
    nodes: tuple[ir.Node | None, ...] = ()
    """The Range that gives the offsets."""


@dataclasses.dataclass(frozen=True)
class Bag:
    loop: ir.Node
    result: ir.Value
    """Of [bags, width]."""
    rows: Rows
    counted: ir.Value
    """The list whose length the Loop takes for the number of rows."""
    width: int
    dtype: ir.DataType
    pooling: Kind
    bounds: Offsets | Fixed
    clears_empty: bool
    """Whether the Loop gives zeros for an empty bag, in place of a reduction of nothing."""
    overruns: bool
    """Whether the last maximum or divisor reaches to the last row, wherever that bag ends."""
    needs_a_bag: bool
    """Whether an empty batch is refused, as by a Loop whose rows are joined from a sequence."""
    padding: int | None = None
    """A row of the table that is left out of every bag."""

    def operands(self) -> list[ir.Value | None]:
        """Give what any loop-free form reads."""
        bounds = self.bounds.starts if isinstance(self.bounds, Offsets) else self.bounds.matrix
        return [self.rows.table, self.rows.ids, self.rows.weights, bounds]

    def nodes(self) -> list[ir.Node]:
        """Give the nodes whose checks any loop-free form repeats."""
        sequences = (value.producer() for value in self.loop.inputs if value)
        nodes = [self.loop, self.result.producer(), *self.rows.nodes]
        nodes += self.bounds.nodes if isinstance(self.bounds, Fixed) else ()
        return [*filter(None, nodes), *(n for n in sequences if n and is_op(n, "SequenceEmpty"))]
