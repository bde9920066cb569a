"""The ways in which a node may use a tensor's contents: as ids, or as offsets into a list."""

import dataclasses

import onnx_ir as ir

from splitv_onnx.graph.elements import Length


@dataclasses.dataclass(frozen=True)
class Ids:
    ids: ir.Value
    rows: tuple[int | Length, ...]
    """Of the one table, or of one for each column. A column with 0 holds no ids."""
    column_axis: int | None = None


@dataclasses.dataclass(frozen=True)
class Cuts:
    """Positions in one list, which ascend."""

    positions: ir.Value
    within: Length
    starts_a_bag: bool
    column_axis: int | None = None
