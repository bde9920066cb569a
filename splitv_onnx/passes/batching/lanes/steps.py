"""What the search finds: steps, the groups that can share a node, and the sinks where they end."""

import dataclasses
import enum
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import onnx_ir as ir

from splitv_onnx.passes.batching.lanes.layout import Order, Pack
from splitv_onnx.passes.batching.program.shapes import Dim
from splitv_onnx.passes.batching.program.terms import Term

if TYPE_CHECKING:
    from splitv_onnx.passes.batching.lanes.packer import Packer


class Style(enum.Enum):
    """Where the lane axis goes, when an op leaves the choice."""

    ROWS = "after the rows"
    LANES = "first"
    COLUMNS = "first, and the rows last"


class Place(NamedTuple):
    """Where a lane's value lies in a wider tensor."""

    term: Term
    axis: int
    order: Order | None
    """None if the lane's own axes are in order."""
    start: int
    end: int

    @property
    def origin(self) -> Hashable:
        return self[:3]


Writer = Callable[["Packer", "Group"], Pack | Mapping[ir.Value, Place]]


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """How one lane computes one value."""

    value: ir.Value
    nodes: tuple[ir.Node, ...]
    operands: tuple[ir.Value, ...]
    write: Writer
    form: Hashable = ()
    """What else steps must have in common, beside their writer and their operands' types."""
    detail: Any = None
    table: ir.Value | None = None
    is_ragged: bool = False
    """Whether lanes of any widths can share a node."""


@dataclasses.dataclass(frozen=True, eq=False)
class Sink:
    """A Concat or a sum, with any that only feed it."""

    nodes: tuple[ir.Node, ...]
    inputs: tuple[ir.Value, ...]
    axis: int | None = None
    """None for a sum."""
    lengths: tuple[Dim, ...] = ()
    """How much of the axis each input fills."""

    @property
    def value(self) -> ir.Value:
        return self.nodes[0].outputs[0]


@dataclasses.dataclass(eq=False)
class Group:
    """Steps that are alike, and of which none depends on another."""

    steps: list[Step]
    readers: list["Group | Sink"] = dataclasses.field(default_factory=list)
    kin: list["Group"] = dataclasses.field(default_factory=list)
    """For lookups, all whose ids are alike and go the same way, this one among them."""

    @property
    def first(self) -> Step:
        return self.steps[0]

    @property
    def node(self) -> ir.Node:
        return self.first.nodes[0]

    def later(self) -> set["Group"]:
        """Give the groups that read this one, directly or not."""
        found: set[Group] = set()
        waiting = list(self.readers)
        while waiting:
            if isinstance(reader := waiting.pop(), Group) and reader not in found:
                found.add(reader)
                waiting += reader.readers
        return found

    def operand(self, position: int) -> list[ir.Value]:
        return [step.operands[position] for step in self.steps]
