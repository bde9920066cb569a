"""What one EmbeddingBag computes, whichever exporter wrote it."""

import dataclasses

import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind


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

    @property
    def listed(self) -> ir.Value:
        """Give a value whose first axis has one element for each row."""
        return self.ids or self.table


@dataclasses.dataclass(frozen=True)
class Offsets:
    """Bag `b` is the rows that Slice takes from `starts[b]` to `starts[b + 1]`."""

    starts: ir.Value
    has_end: bool
    """Whether the last element ends the last bag. If not, that bag takes the remaining rows."""


@dataclasses.dataclass(frozen=True)
class Fixed:
    """Every bag has the same number of rows."""

    length: int | None
    matrix: ir.Value | None
    """The ids as [bags, length], if the model has them so. It does where the length is dynamic."""
    trusts_names: bool = False
    """Whether the bags were counted on another input, whose dimension only has the same name."""


@dataclasses.dataclass(frozen=True)
class Bag:
    loop: ir.Node
    result: ir.Value
    """Of [bags, width]."""
    rows: Rows
    width: int
    dtype: ir.DataType
    pooling: Kind
    bounds: Offsets | Fixed
    clears_empty: bool
    """Whether the Loop gives zeros for an empty bag, in place of a reduction of nothing."""
    overruns: bool
    """Whether the last maximum or divisor reaches to the last row, wherever that bag ends."""
