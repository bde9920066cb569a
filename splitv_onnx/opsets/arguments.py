"""Moves and pieces that several families share."""

import numpy as np
import onnx_ir as ir

from splitv_onnx.opsets.site import CannotMove, Move, Site, front


def to_inputs(*names: str) -> Move:
    """Make the step after which these lists of integers are the inputs from the second on."""

    def step(s: Site) -> None:
        for position, name in enumerate(names, 1):
            if (numbers := s.pop(name)) is not None:
                s.set_input(position, s.b.integers(np.ravel(numbers).tolist(), name))

    return step


def to_attributes(*names: str) -> Move:
    def step(s: Site) -> None:
        for position, name in enumerate(names, 1):
            if s.input(position) is not None:
                s.set(name, s.constant(position, name).ravel().tolist())
                s.set_input(position, None)

    return step


def from_the_front(name: str, default: int | None = None, new_axes: bool = False) -> Move:
    """Make the step below opset 11, where axes are not negative. `new_axes` are the result's."""

    def step(s: Site) -> None:
        given = s.get(name, default)
        axes = [] if given is None else np.ravel(given).tolist()
        if min(axes, default=0) < 0:
            axes = [front(axis, s.rank() + new_axes * len(axes)) for axis in axes]
            s.set(name, axes[0] if isinstance(given, int) else axes)

    return step


def refusing(name: str, *values: object) -> Move:
    """Make the step for an attribute of which the other version lacks some values."""

    def step(s: Site) -> None:
        if s.get(name) in values:
            raise CannotMove(f"that opset has no {name} '{s.get(name)}'")

    return step


def dropping(name: str) -> Move:
    def step(s: Site) -> None:
        s.node.attributes.pop(name, None)

    return step


def spread(
    s: Site, values: ir.Value, axes: list[int], others: ir.Value, parts: int = 1
) -> ir.Value:
    """Turn a list for some axes into one for all. Both have `parts` runs, as starts and ends do."""
    rank = s.rank()
    axes = [front(axis, rank) for axis in axes]
    order = [
        part * len(axes) + axes.index(axis)
        if axis in axes
        else parts * len(axes) + part * rank + axis
        for part in range(parts)
        for axis in range(rank)
    ]
    return s.b.op("Gather", s.b.op("Concat", values, others, axis=0), s.b.integers(order))


def positions(s: Site, tensor: ir.Value, axis: int, rank: int) -> ir.Value:
    """Count along one axis of a tensor, in a shape that broadcasts against it."""
    b = s.b
    length = b.op("Gather", b.op("Shape", tensor), b.integers(axis))
    counted = b.op("Range", b.integers(0), length, b.integers(1))
    later = range(1, rank - axis % rank)
    return b.with_axes("Unsqueeze", counted, later) if later else counted
