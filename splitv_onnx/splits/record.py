"""The record that every spelling of a split is read into."""

import contextlib
import dataclasses
import enum
from typing import TypeAlias

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph.domains import DOMAIN, OP_TYPE


class Parts(enum.Enum):
    """Sizes that follow from the dimension and the output count."""

    EQUAL = "equal parts"
    LAST_SMALLER = "equal parts, the last smaller"


Sizes: TypeAlias = tuple[int, ...] | Parts | ir.Value


class Spelling(enum.Enum):
    SPLIT = "Split"
    EXPANDED = "Split with shape nodes"
    CUSTOM = f"{DOMAIN}::{OP_TYPE}"
    FOREIGN = "foreign SplitV"
    SEQUENCE = "SplitToSequence"
    PENDING = "pending"
    SLICES = "Slices"
    """Written for the target `portable`. No record is read from it."""


@dataclasses.dataclass(frozen=True)
class Fault:
    """Something wrong with a split. `convert` mends it if it is repairable, and else refuses."""

    code: str
    cause: str
    cure: str
    repairable: bool


@dataclasses.dataclass
class Split:
    node: ir.Node
    """The node that stands for the split. `outputs` may come from nodes after it."""
    data: ir.Value
    axis: int | ir.Value
    sizes: Sizes
    outputs: tuple[ir.Value, ...]
    spelling: Spelling
    faults: list[Fault] = dataclasses.field(default_factory=list)
    is_resolved: bool = False
    """Whether run-time sizes are free of -1, as those of a valid Split have to be."""

    def mend(self, code: str, cause: str, cure: str) -> None:
        self.faults.append(Fault(code, cause, cure, repairable=True))

    def refuse(self, code: str, cause: str, cure: str) -> None:
        self.faults.append(Fault(code, cause, cure, repairable=False))

    def has_fault(self, code: str) -> bool:
        return any(fault.code == code for fault in self.faults)

    @property
    def is_refused(self) -> bool:
        return any(not fault.repairable for fault in self.faults)


def part_sizes(parts: Parts, count: int, length: int) -> tuple[int, ...]:
    """Work out equal parts of a known length. Raise ValueError if there are none."""
    if parts is Parts.EQUAL and length % count:
        raise ValueError(f"a dimension of {length} has no {count} equal parts")
    size = -(-length // count)
    last = length - size * (count - 1)
    if last < 0:
        raise ValueError(
            f"cutting {length} into {count} gives pieces of {size}, which leave {last} for the "
            "last one, and runtimes disagree on what to do then"
        )
    return (size,) * (count - 1) + (last,)


def piece_shapes(
    shape: spec.Shape | None, axis: object, sizes: object, count: int
) -> list[spec.Shape | None]:
    """Give as much of the pieces' shapes as follows from whichever arguments are known."""
    if not shape or not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
        return [shape and (None,) * len(shape)] * count
    axis %= len(shape)
    length = shape[axis]
    lengths: tuple[spec.Dim, ...] = (None,) * count
    with contextlib.suppress(ValueError):  # Reading the split reports the cause.
        if isinstance(sizes, tuple):
            lengths = spec.piece_lengths(sizes, length)
        elif isinstance(sizes, Parts) and isinstance(length, int):
            lengths = part_sizes(sizes, count, length)
    return [(*shape[:axis], each, *shape[axis + 1 :]) for each in lengths]
