"""What the search finds: steps, the groups that can share a node, and the sinks where they end."""

import abc
import dataclasses
import enum
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Annotated,
    ClassVar,
    NamedTuple,
    Self,
    TypeVar,
    cast,
    get_origin,
)

import onnx_ir as ir

from splitv_onnx.passes.batching.lanes.layout import Order, Pack
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program.terms import Term
from splitv_onnx.passes.patterns.weights import Array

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


Packed = Pack | Mapping[ir.Value, Place]
"""One result of all of a group's lanes: in their order, or wherever each lies."""

T = TypeVar("T")
Own = Annotated[T, "own"]
"""Marks a step's parameter that may differ from lane to lane."""


@dataclasses.dataclass(frozen=True, eq=False)
class Step(abc.ABC):
    """How one lane computes its results. Each op adds its parameters, as further fields."""

    results: Own[tuple[ir.Value, ...]]
    nodes: Own[tuple[ir.Node, ...]]
    """The last in the graph comes first."""
    operands: Own[tuple[ir.Value, ...]]

    is_ragged: ClassVar[bool] = False
    """Whether lanes of any widths can share a node."""
    is_heavy: ClassVar[bool] = False
    """Whether it may be best to start or to stop batching here."""

    @property
    def value(self) -> ir.Value:
        return self.results[0]

    @property
    def table(self) -> ir.Value | None:
        """The table that the step looks into, if it is a lookup."""
        return None

    @property
    def stacked_weights(self) -> ir.Value | None:
        """The weights that would be stored as one tensor with those of the other lanes."""
        return self.table

    @property
    def fewest_lanes(self) -> int:
        return 2

    def form(self) -> Hashable:
        """Give what steps must have in common, beside the types and shapes of their operands."""
        common = (f.name for f in dataclasses.fields(self) if get_origin(f.type) is not Annotated)
        return type(self), *(getattr(self, name) for name in common)

    def peers(self, group: "Group") -> list[Self]:
        return cast(list[Self], group.steps)

    def named_nodes(self) -> Sequence[ir.Node]:
        """Give the nodes that a report names, in the graph's order."""
        return self.nodes[::-1]

    @abc.abstractmethod
    def write(self, p: "Packer", group: "Group") -> Packed | list[Packed]:
        """Compute the group that this step leads. A list has an entry for each result."""

    @abc.abstractmethod
    def is_exact(self) -> bool:
        """Tell whether floats round as they did, also after the runtime's own fusions."""


class Written(NamedTuple):
    """A sink, written from packs."""

    terms: Mapping[ir.Value, Term]
    is_exact: bool = True
    layers: Sequence[ir.Node] = ()
    """The sink's readers, if its columns are now in another order, which their weights must take."""
    columns: Array | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Sink(abc.ABC):
    """Where lanes end."""

    nodes: tuple[ir.Node, ...]
    """Those that it replaces, the last in the graph first."""
    inputs: tuple[ir.Value, ...]

    @property
    def results(self) -> Sequence[ir.Value]:
        return self.nodes[0].outputs if self.nodes else ()

    @property
    def anchor(self) -> ir.Node:
        """The node that a report names, and before which new nodes go."""
        return self.nodes[0]

    @classmethod
    @abc.abstractmethod
    def may_end_at(cls, node: ir.Node) -> bool:
        """Tell cheaply, so that a graph with no sink is never searched."""

    @classmethod
    @abc.abstractmethod
    def read(cls, node: ir.Node, view: View) -> Self | None: ...

    @abc.abstractmethod
    def write(self, p: "Packer", rewritten: Container[ir.Node]) -> Written:
        """Give the results. `rewritten` holds the nodes that go with the same region."""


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
