"""A split in standard ops, at every opset from 7.

Bad sizes never reach Split as negative numbers, which some runtimes do not check. They become
sizes that miss the sum, which every runtime refuses.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.splits.record import Parts, Sizes

OLDEST_OPSET = 7
SIZES_AS_INPUT = 13
NUM_OUTPUTS = 18

Axis = int | ir.Attr
"""An axis, or inside a function the attribute that gives it."""

_INT64 = ir.DataType.INT64


def has_plain_form(sizes: Sizes, opset: int) -> bool:
    """Tell whether one Split node can say these sizes, given that they hold no -1 at run time."""
    if isinstance(sizes, tuple):
        return spec.REST not in sizes
    if isinstance(sizes, Parts):
        return sizes is Parts.EQUAL or opset >= NUM_OUTPUTS
    return opset >= SIZES_AS_INPUT


def plain_split(
    b: Builder, data: ir.Value, axis: Axis, sizes: Sizes, outputs: int | Sequence[ir.Value]
) -> ir.Node:
    if isinstance(sizes, Parts):
        if b.opset < NUM_OUTPUTS:
            return b.node("Split", [data], outputs, axis=axis)
        count = outputs if isinstance(outputs, int) else len(outputs)
        return b.node("Split", [data], outputs, axis=axis, num_outputs=count)
    if isinstance(sizes, tuple):
        if b.opset < SIZES_AS_INPUT:
            return b.node("Split", [data], outputs, axis=axis, split=sizes)
        sizes = b.integers(sizes, "sizes")
    return b.node("Split", [data, sizes], outputs, axis=axis)


def expanded_split(
    b: Builder, data: ir.Value, axis: Axis, sizes: Sizes, outputs: Sequence[ir.Value]
) -> ir.Node:
    """Work the sizes out at run time, and cut by them. Return the one Split node in the result."""
    position = _axis_tensor(b, data, axis)
    length = _length(b, data, position)
    if isinstance(sizes, Parts):
        resolved = _part_sizes(b, length, sizes, len(outputs))
    elif isinstance(sizes, tuple):
        resolved = _sizes_with_rest(b, length, sizes)
    else:
        resolved = _checked_sizes(b, length, sizes, len(outputs))
    if b.opset >= SIZES_AS_INPUT:
        return plain_split(b, data, axis, resolved, outputs)
    return _cut_piece_by_piece(b, data, axis, position, length, resolved, outputs)


def part_sizes_tensor(b: Builder, data: ir.Value, axis: int, parts: Parts, count: int) -> ir.Value:
    return _part_sizes(b, _length(b, data, _axis_tensor(b, data, axis)), parts, count)


def _axis_tensor(b: Builder, data: ir.Value, axis: Axis) -> ir.Value:
    """Give the axis as a vector of one element."""
    if isinstance(axis, int) and (axis >= 0 or b.opset >= 11):
        return b.integers([axis])
    if b.opset >= 12:
        return b.op("Reshape", b.op("Constant", value_int=axis), b.integers([1]))
    # No op here turns an attribute into a tensor, so double a [1, ..., 1] tensor along the axis
    # and see which dimension grew.
    ones = b.op("Add", b.op("Mul", b.op("Shape", data), b.integers(0)), b.integers(1))
    probe = b.op("Reshape", b.constant(np.zeros(1, np.float32)), ones)
    doubled = b.op("Shape", b.op("Gather", probe, b.integers([0, 0]), axis=axis))
    return b.op("ArgMax", b.op("Cast", doubled, to=ir.DataType.FLOAT), axis=0, keepdims=1)


def _length(b: Builder, data: ir.Value, position: ir.Value) -> ir.Value:
    return b.op("Gather", b.op("Shape", data), position, axis=0)


def _sizes_with_rest(b: Builder, length: ir.Value, sizes: tuple[int, ...]) -> ir.Value:
    index = sizes.index(spec.REST)
    rest = b.op("Abs", b.op("Sub", length, b.integers([spec.explicit_total(sizes)])))
    before, after = (
        [b.integers(part)] if part else [] for part in (sizes[:index], sizes[index + 1 :])
    )
    return b.op("Concat", *before, rest, *after, axis=0)


def _part_sizes(b: Builder, length: ir.Value, parts: Parts, count: int) -> ir.Value:
    if parts is Parts.EQUAL or count == 1:
        return b.op("Tile", b.op("Div", length, b.integers([count])), b.integers([count]))
    others = b.integers([count - 1])
    size = b.op("Div", b.op("Add", length, others), b.integers([count]))
    last = b.op("Abs", b.op("Sub", length, b.op("Mul", size, others)))
    return b.op("Concat", b.op("Tile", size, others), last, axis=0)


def _checked_sizes(b: Builder, length: ir.Value, sizes: ir.Value, count: int) -> ir.Value:
    """Resolve a -1, and turn any size outside [0, length] into length + 1.

    Each -1 gains what the sum lacks. With two or more of them the sum then fits only if they
    all come out negative, so that fault needs no check of its own.
    """
    is_rest = b.op("Cast", b.op("Equal", sizes, b.integers(spec.REST)), to=_INT64)
    whole = b.op("Reshape", length, b.integers([]))  # A scalar, so that no rank of sizes is hidden.
    # Split checks the count too, but takes an empty list for equal parts.
    counted = b.op("Reshape", sizes, b.integers([count]), label="size_splits_must_match_num_split")
    lack = b.op("Sub", whole, b.op("ReduceSum", counted, keepdims=0))
    resolved = b.op("Add", sizes, b.op("Mul", is_rest, lack))
    spare = b.op("Sub", whole, resolved)
    is_bad = b.op("Or", _is_negative(b, resolved), _is_negative(b, spare))
    excess = b.op("Mul", b.op("Cast", is_bad, to=_INT64), b.op("Add", spare, b.integers(1)))
    return b.op("Add", resolved, excess)


def _is_negative(b: Builder, numbers: ir.Value) -> ir.Value:
    if b.opset >= 9:
        return b.op("Less", numbers, b.integers(0))
    as_float = b.op("Cast", numbers, to=ir.DataType.FLOAT)
    return b.op("Less", as_float, b.constant(np.zeros((), np.float32)))


def _cut_piece_by_piece(
    b: Builder,
    data: ir.Value,
    axis: Axis,
    position: ir.Value,
    length: ir.Value,
    sizes: ir.Value,
    outputs: Sequence[ir.Value],
) -> ir.Node:
    """Before opset 13 Split takes no sizes at run time, and Slice checks nothing."""
    miss = b.op("Abs", b.op("Sub", length, b.op("ReduceSum", sizes, keepdims=0)))
    one_if_sum_fits = b.op("Add", miss, b.integers([1]))
    start = b.op("Reshape", miss, one_if_sum_fits, label="size_splits_must_fit_the_dimension")
    each = plain_split(b, sizes, 0, (1,) * len(outputs), len(outputs))
    if b.opset < 10:
        _gather_pieces(b, data, axis, start, each.outputs, outputs)
        return each
    for size, output in zip(each.outputs, outputs, strict=True):
        end = b.op("Add", start, size)
        b.node("Slice", [data, start, end, position], [output])
        start = end
    return each


def may_be_text(data: ir.Value) -> bool:
    return facts.dtype_of(data) in (None, ir.DataType.STRING)


def _gather_pieces(
    b: Builder,
    data: ir.Value,
    axis: Axis,
    start: ir.Value,
    sizes: Sequence[ir.Value],
    outputs: Sequence[ir.Value],
) -> None:
    # onnxruntime's Gather copies only the first string of each block, so text is gathered one
    # element at a time: the elements' numbers are split, and then looked up.
    flat = b.op("Reshape", data, b.integers([-1])) if may_be_text(data) else None
    source = data if flat is None else _element_numbers(b, data)
    # A second Reshape would be merged with the one that checks the sum, and undo the check.
    start = b.op("ReduceSum", start, keepdims=0)
    for size, output in zip(sizes, outputs, strict=True):
        start, indices = _count_up(b, start, size)
        piece = b.node("Gather", [source, indices], [output] if flat is None else 1, axis=axis)
        if flat is not None:
            b.node("Gather", [flat, piece.outputs[0]], [output], axis=0)


def _element_numbers(b: Builder, data: ir.Value) -> ir.Value:
    """Give a tensor of the same shape that counts its own elements."""
    shape = b.op("Shape", data)
    # Reshape reads a 0 as "keep", so empty axes start as 1 and are then repeated 0 times.
    is_empty = b.op("Cast", b.op("Equal", shape, b.integers(0)), to=_INT64)
    padded = b.op("Add", shape, is_empty)
    numbers = _count_up(b, b.integers(0), b.op("ReduceProd", padded))[1]
    return b.op("Tile", b.op("Reshape", numbers, padded), b.op("Sub", b.integers(1), is_empty))


def _count_up(b: Builder, start: ir.Value, count: ir.Value) -> Sequence[ir.Value]:
    """Give the end and the numbers of a range. Before opset 10 only a Loop can."""
    body = b.nested()
    step, index = (ir.val(b.name(label), _INT64, []) for label in ("step", "index"))
    going = ir.val(b.name("going"), ir.DataType.BOOL, [])
    results = [
        body.op("Identity", going),
        body.op("Add", index, body.integers(1)),
        body.op("Identity", index),
    ]
    for result, like in zip(results, (going, index, index), strict=True):
        result.type, result.shape = like.type, like.shape
    graph = ir.Graph([step, going, index], results, nodes=body.nodes, name=b.name("count_up"))
    trips = b.op("Reshape", count, b.integers([]))
    return b.node("Loop", [trips, b.constant(np.array(True)), start], 2, body=graph).outputs
