"""Writing a split's record in one spelling."""

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.domains import DOMAIN, OP_TYPE
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.splits import lowering, slicing
from splitv_onnx.splits.pending import add_split
from splitv_onnx.splits.reading import resolved_sizes
from splitv_onnx.splits.record import Parts, Spelling, Split


def write(b: Builder, split: Split, spelling: Spelling) -> ir.Node:
    """Add the nodes of one spelling, and return the one that stands for the split."""
    data, axis, outputs = split.data, split.axis, split.outputs
    assert isinstance(axis, int)
    sizes = resolved_sizes(split)
    if spelling in (Spelling.CUSTOM, Spelling.PENDING) and isinstance(split.sizes, tuple):
        sizes = split.sizes  # A -1 costs these nothing, and survives a later change of shape.
    if b.opset < 11:
        axis = facts.front_axis(data, axis)  # These opsets do not define negative axes.
    if isinstance(sizes, ir.Value) and facts.dtype_of(sizes) not in (None, ir.DataType.INT64):
        sizes = b.op("Cast", sizes, to=ir.DataType.INT64)
    if spelling is Spelling.PENDING:
        return add_split(b, data, axis, sizes, outputs, is_resolved=split.is_resolved)
    if spelling is Spelling.SPLIT:
        return lowering.plain_split(b, data, axis, sizes, outputs)
    if spelling is Spelling.EXPANDED:
        return lowering.expanded_split(b, data, axis, sizes, outputs)
    if spelling is Spelling.SLICES:
        assert not isinstance(sizes, ir.Value)
        return slicing.sliced_split(b, data, facts.front_axis(data, axis), sizes, outputs)
    if isinstance(sizes, Parts):
        sizes = lowering.part_sizes_tensor(b, data, axis, sizes, len(outputs))
    elif isinstance(sizes, tuple):
        sizes = b.integers(sizes, "sizes")
    return b.node(
        OP_TYPE, [data, sizes], outputs, domain=DOMAIN, split_dim=axis, num_split=len(outputs)
    )


def rewrite(split: Split, spelling: Spelling, editor: Editor) -> None:
    """Replace the split's nodes with those of the spelling."""
    b = editor.builder(split.node)
    old = [split.node, *filter(None, (value.producer() for value in split.outputs))]
    for value in split.outputs:
        value.name = value.name or b.name("unused")
    inherit(write(b, split, spelling), split.node)
    editor.insert(b, split.node)
    editor.prune(dict.fromkeys(old))
