"""Making a model fail on a request that its source refuses. ONNX has no op for that.

A guard must stand on the way to an output, or a runtime may drop it. There are two ways to fail:
a Reshape to a negative length, which copies nothing, and a Gather past the end of its table.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.walking import is_op, producer_of

T = TypeVar("T")

_OLDEST_OPSET = 9
_SHAPE_RANGE_OPSET = 15
_NO_LENGTH = -2
"""To Reshape, 0 keeps a length and -1 works one out."""


class Equal(NamedTuple):
    length: Length
    other: Length | int


class AtLeast(NamedTuple):
    length: Length
    least: int


class IsZero(NamedTuple):
    count: ir.Value  # type: ignore[assignment]
    """One int64 that the model works out, such as the number of faulty offsets."""


Condition = Equal | AtLeast | IsZero


def can_require(value: ir.Value, opset: int, is_portable: bool) -> bool:
    """Small runtimes work out their shapes at load, and so would never see a guard."""
    return bool(facts.rank_of(value)) and opset >= _OLDEST_OPSET and not is_portable


def require(
    b: Builder, value: ir.Value, conditions: Sequence[Condition], rank: int | None = None
) -> ir.Value:
    """Give the value again, in a node that fails unless all the conditions hold."""
    if not conditions:
        return value
    rank = facts.rank_of(value) or rank
    assert rank
    first, *others = (_miss(b, condition) for condition in dict.fromkeys(conditions))
    for other in others:
        first = b.op("Add", first, other)
    if others:
        first = b.op("Abs", first)
    shape = b.op("Mul", first, b.integers([_NO_LENGTH] * rank))
    guarded = b.op("Reshape", value, shape, label="input_shapes_do_not_fit")
    facts.remember(guarded, *facts.type_of(value))
    return guarded


def is_guard(node: ir.Node) -> bool:
    """Tell whether the node is one of `require`'s, which gives its input or fails."""
    is_plain = is_op(node, "Reshape") and len(node.inputs) == 2 and not node.attributes
    product = producer_of(node.inputs[1]) if is_plain else None
    if not product or not is_op(product, "Mul") or not is_op(producer_of(product.inputs[0]), "Abs"):
        return False
    factors, data = facts.constant_of(product.inputs[-1]), node.inputs[0]
    rank = facts.rank_of(data) if data else None
    return factors is not None and bool(rank) and factors.tolist() == [_NO_LENGTH] * (rank or 0)


def _miss(b: Builder, condition: Condition) -> ir.Value:
    """Give a number that is 0 where the condition holds, and above 0 elsewhere."""
    if isinstance(condition, IsZero):
        return b.op("Abs", condition.count)
    excess = b.op("Sub", *(measured(b, side) for side in condition))
    if isinstance(condition, AtLeast):
        excess = b.op("Sub", b.op("Abs", excess), excess)
    return b.op("Abs", excess)


def measured(b: Builder, length: Length | int) -> ir.Value:
    """Give the length at run time, as a vector of one number."""
    if isinstance(length, int):
        return b.integers([length])
    tensor, axis = length.tensor, length.axis
    facts.undeclare_doubtful([tensor])
    if b.opset >= _SHAPE_RANGE_OPSET and axis >= 0:
        measured = b.op("Shape", tensor, start=axis, end=axis + 1)
    else:
        measured = b.op("Gather", b.op("Shape", tensor), b.integers([axis]))
    return b.op("Add", measured, b.integers([length.offset])) if length.offset else measured


def require_ids(
    op: Callable[..., T], places: T, past_the_end: T, holds: T, unless: T | None = None
) -> T:
    """Give ids' places in a joined table, such that the Gather fails on an id outside its own.

    `op(op_type, *inputs)` adds a node. An id is sound where `holds` is true and `unless` is not.
    """
    if unless is not None:
        places = op("Where", unless, past_the_end, places)
    return op("Where", holds, places, past_the_end)


def zero_or_failure(op: Callable[..., T], faults: T) -> T:
    """Give 0 for a count of no faults, to be added to something. It needs no shapes."""
    return op("Gather", [0], faults)
