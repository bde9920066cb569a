"""Bags of one length as a Gather and a reduction, and the guards for what their Loops refused."""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import facts, guards
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.rules.bags import operands, skipping
from splitv_onnx.passes.rules.bags.record import Bag, Fixed
from splitv_onnx.passes.rules.bags.writing import INT64, cast, concat, measured, reshape

_REDUCTIONS = {Kind.SUM: "ReduceSum", Kind.MEAN: "ReduceMean", Kind.MAX: "ReduceMax"}
_TAKE_PARTS = ("Cast", "Gather", "Identity", "Slice", "Split", "Squeeze")
_FEWEST_MERGED = 3


def write(b: Builder, bag: Bag, matrix: ir.Value | None, made: skipping.Tables) -> ir.Value:
    """Give [bags, width]. `matrix` stands for that of the bag's bounds."""
    assert isinstance(bag.bounds, Fixed)
    plain, length = made.pooling_bag(b, bag), bag.bounds.length
    rows, result = plain.rows, plain.rows.table
    if matrix is None and length:
        matrix = rows.ids and reshape(b, cast(b, rows.ids, INT64), -1, length)
    if matrix is None or rows.ids is None:
        assert length is not None
        return b.reduce(_REDUCTIONS[bag.pooling], reshape(b, result, -1, length, bag.width), [1])
    result = b.op("Gather", rows.table_in(b), matrix)
    is_kept = None if bag.padding is None else skipping.is_kept(b, bag, matrix)
    if rows.weights is not None:
        # The Reshape refuses weights that are more or fewer than the ids.
        facts.undeclare_doubtful([matrix])
        weights = b.op("Reshape", rows.weights, b.op("Shape", matrix))
        if is_kept:
            zero = np.zeros((), skipping.contents(rows.table).dtype)
            weights = b.op("Where", is_kept, weights, b.constant(zero))
        result = b.op("Mul", result, b.with_axes("Unsqueeze", weights, [2]))
    if rows.cast:
        result = b.op("Cast", result, to=rows.cast)
    pooled = b.reduce(_REDUCTIONS[plain.pooling], result, [1])
    if is_kept is None or not skipping.needs_count(bag):
        return pooled
    count = b.reduce("ReduceSum", cast(b, is_kept, bag.dtype), [1])
    return skipping.finished(b, bag, pooled, b.with_axes("Unsqueeze", count, [1]))


def guard(editor: Editor, bags: Sequence[Bag]) -> dict[Bag, ir.Value | None]:
    """Add the guards that the bags need, and give the matrix of ids that each should read.

    A guard on each matrix would hide from `batch` that they are parts of one input. So what can be
    told from the graph's inputs is checked once, on the tensor that the first matrix comes from.
    """
    matrices = {bag: bag.bounds.matrix for bag in bags if isinstance(bag.bounds, Fixed)}
    shared: dict[guards.Condition, tuple[Bag, ir.Value]] = {}
    for bag, matrix in matrices.items():
        if matrix is None:
            continue
        own = []
        for condition in _conditions(bag, matrix):
            sides = (side for side in condition if isinstance(side, Length))
            if all(side.tensor.is_graph_input() for side in sides):
                shared.setdefault(condition, (bag, matrix))
            else:
                own.append(condition)
        b = editor.builder(bag.loop)
        matrices[bag] = guards.require(b, matrix, own)
        editor.insert(b, bag.loop)
    if not shared:
        return matrices
    bag, matrix = next(iter(shared.values()))
    source, b = _source(matrix, bag.loop), editor.builder(bag.loop)
    readers = [node for node in source.consumers() if node.graph is bag.loop.graph]
    guarded = guards.require(b, source, _merged(b, list(shared)))
    editor.insert(b, bag.loop)
    for node in readers:
        editor.set_inputs(node, [guarded if each is source else each for each in node.inputs])
    return {bag: guarded if each is source else each for bag, each in matrices.items()}


def _conditions(bag: Bag, matrix: ir.Value) -> Iterator[guards.Condition]:
    assert isinstance(bag.bounds, Fixed)
    rows, length = (
        operands.on_an_input(facts.dim_of(matrix, axis), bag.loop) or Length(matrix, axis)
        for axis in (0, 1)
    )
    if bag.bounds.counted_on:
        yield guards.Equal(rows, bag.bounds.counted_on)
    if bag.needs_a_bag and not rows.as_sum().number:
        yield guards.AtLeast(bag.bounds.counted_on or rows, 1)
    if bag.bounds.length is None:  # The source's Range refuses a step of 0.
        yield guards.AtLeast(length, 1)


def _merged(b: Builder, conditions: Sequence[guards.Condition]) -> Sequence[guards.Condition]:
    """Compare the lengths of many inputs in one vector, which takes a node for each and not four."""
    pairs = [each for each in conditions if isinstance(each, guards.Equal)]
    if len(pairs) < _FEWEST_MERGED:
        return conditions
    lengths = [
        [side for side in sides if isinstance(side, Length)] for sides in zip(*pairs, strict=True)
    ]
    ours, theirs = (
        concat(b, *(measured(b, each.tensor, each.axis) for each in side)) for side in lengths
    )
    faults = b.op("ReduceSum", b.op("Abs", b.op("Sub", ours, theirs)))
    return [guards.IsZero(faults), *(each for each in conditions if each not in pairs)]


def _source(matrix: ir.Value, loop: ir.Node) -> ir.Value:
    """Climb to the tensor that the matrix is a part of."""
    while (node := matrix.producer()) and node.graph is loop.graph and is_op(node, *_TAKE_PARTS):
        source = node.inputs[0]
        if source is None or not facts.rank_of(source) or facts.stored_tensor(source) is not None:
            break
        matrix = source
    return matrix
