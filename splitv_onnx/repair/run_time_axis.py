"""A split whose axis arrives at run time becomes a chain of Ifs, one branch for each axis."""

from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.splits.pending import add_split
from splitv_onnx.splits.record import Sizes, Split


def branch_on_axis(split: Split, editor: Editor) -> None:
    rank = facts.rank_of(split.data)
    assert rank and isinstance(split.axis, ir.Value)
    b = editor.builder(split.node)
    given = b.op("Reshape", b.op("Cast", split.axis, to=ir.DataType.INT64), b.integers([]))
    # Gather counts a negative axis from the back, and fails on one that is out of range.
    axis = b.op("Gather", b.integers(range(rank)), given, label="split_dim_must_fit_the_rank")
    inherit(_branch(b, split, axis, range(rank), split.outputs), split.node)
    editor.replace([split.node], b)


def _branch(
    b: Builder, split: Split, axis: ir.Value, choices: range, outputs: Sequence[ir.Value]
) -> ir.Node:
    def body(remaining: range) -> ir.Graph:
        inner = b.nested()
        pieces = [inner.value("piece") for _ in outputs]
        for piece in pieces:
            if dtype := facts.dtype_of(split.data):
                piece.dtype = dtype
        if len(remaining) == 1:
            add_split(inner, split.data, remaining[0], _checked_when_taken(inner, split), pieces)
        else:
            _branch(inner, split, axis, remaining, pieces)
        return ir.Graph([], pieces, nodes=inner.nodes, name=b.name("axis"))

    is_first = b.op("Equal", axis, b.integers(choices[0]))
    first, others = body(choices[:1]), body(choices[1:] or choices)
    return b.node("If", [is_first], outputs, then_branch=first, else_branch=others)


def _checked_when_taken(b: Builder, split: Split) -> Sizes:
    """Hide constant sizes from load-time checks: they need only fit the axis that is chosen."""
    if not isinstance(split.sizes, tuple):
        return split.sizes
    assert isinstance(split.axis, ir.Value)
    zero = b.op("Mul", b.op("Cast", split.axis, to=ir.DataType.INT64), b.integers([0]))
    return b.op("Add", b.integers(split.sizes), zero)
