"""Reading our own expansions back, so that conversion between targets goes both ways.

The arguments are guessed from the nodes, and the guess is proved: it is lowered again, and must
give the very same nodes.
"""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder, Names
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.walking import is_op, producer_of, subgraphs
from splitv_onnx.splits import lowering
from splitv_onnx.splits.record import Parts, Sizes, Spelling, Split


def read_expansion(node: ir.Node, opset: int) -> Split | None:
    """Read the split that this Split node is the heart of, if it is one of our expansions."""
    element_type = ir.DataType.FLOAT  # Only text is expanded in a way of its own.
    if opset >= lowering.SIZES_AS_INPUT:
        if len(node.inputs) != 2:
            return None
        data, resolved = node.inputs
        axis, outputs = _int_attribute(node, "axis"), tuple(node.outputs)
    else:
        cutters = [_cutter(size) for size in node.outputs]
        if not cutters or cutters[0] is None or None in cutters:
            return None
        data, resolved = cutters[0].inputs[0], node.inputs[0]
        axis, outputs = _cutter_axis(cutters[0]), tuple(c.outputs[0] for c in cutters if c)
        lookups = [_reader(output, "Gather", 1) for output in outputs]
        if opset < 10 and _source(data, "Tile") and lookups[0] and all(lookups):
            element_type = ir.DataType.STRING
            data = _source(lookups[0].inputs[0], "Reshape")
            outputs = tuple(lookup.outputs[0] for lookup in lookups if lookup)
    sizes = _guess_sizes(resolved)
    if data is None or axis is None or sizes is None:
        return None
    if isinstance(sizes, tuple) and len(sizes) != len(outputs):
        return None
    data_hole, sizes_hole = ir.val(None, element_type), ir.Value()
    pairs = {data_hole: data} | ({sizes_hole: sizes} if isinstance(sizes, ir.Value) else {})
    template = [ir.Value() for _ in outputs]
    open_sizes = sizes_hole if isinstance(sizes, ir.Value) else sizes
    lowering.expanded_split(_scratch(opset), data_hole, axis, open_sizes, template)
    if not all(
        _matches(mine, theirs, pairs) for mine, theirs in zip(template, outputs, strict=True)
    ):
        return None
    return Split(node, data, axis, sizes, outputs, Spelling.EXPANDED)


def read_part_sizes(
    sizes: ir.Value, data: ir.Value, axis: int, count: int, opset: int
) -> Parts | None:
    """Tell whether the sizes are equal parts that we work out at run time."""
    parts = _guess_sizes(sizes)
    if not isinstance(parts, Parts):
        return None
    hole = ir.Value()
    template = lowering.part_sizes_tensor(_scratch(opset), hole, axis, parts, count)
    return parts if _matches(template, sizes, {hole: data}) else None


def is_written_by(
    write: Callable[[Builder, ir.Value, list[ir.Value]], object],
    data: ir.Value,
    outputs: Sequence[ir.Value],
    opset: int,
) -> bool:
    """Tell whether the outputs are computed from the data by the very nodes that `write` adds."""
    hole, template = ir.Value(), [ir.Value() for _ in outputs]
    write(_scratch(opset), hole, template)
    pairs = {hole: data}
    return all(_matches(*each, pairs) for each in zip(template, outputs, strict=True))


def _scratch(opset: int) -> Builder:
    return Builder(opset, Names(), "", initializers=True)


def _int_attribute(node: ir.Node | None, name: str) -> int | None:
    attribute = None if node is None else node.attributes.get(name)
    return attribute.value if attribute is not None and isinstance(attribute.value, int) else None


def _source(value: ir.Value | None, op_type: str, index: int = 0) -> ir.Value | None:
    """Step back through a node of this type, to one of its inputs."""
    node = producer_of(value)
    if node is None or not is_op(node, op_type) or index >= len(node.inputs):
        return None
    return node.inputs[index]


def _reader(value: ir.Value | None, op_type: str, index: int) -> ir.Node | None:
    uses = () if value is None else value.uses()
    found = (node for node, at in uses if at == index and is_op(node, op_type) and node.outputs)
    return next(found, None)


def _cutter(size: ir.Value) -> ir.Node | None:
    """Find the Slice or Gather that cuts the piece of this size."""
    end = _reader(size, "Add", 1)
    if end and (cutter := _reader(end.outputs[0], "Slice", 2)):
        return cutter
    trips = _reader(size, "Reshape", 0)
    loop = trips and _reader(trips.outputs[0], "Loop", 0)
    return loop and _reader(loop.outputs[-1], "Gather", 1)


def _cutter_axis(cutter: ir.Node) -> int | None:
    if cutter.op_type == "Gather":
        return _int_attribute(cutter, "axis")
    position = cutter.inputs[-1]
    known = constant_integers(position)
    if known is not None:
        return int(known.item()) if known.size == 1 else None
    doubled = _source(_source(_source(position, "ArgMax"), "Cast"), "Shape")
    return _int_attribute(producer_of(doubled), "axis")


def _guess_sizes(resolved: ir.Value | None) -> Sizes | None:
    node = producer_of(resolved)
    if node is None or not node.inputs:
        return None
    if is_op(node, "Add"):
        return _source(node.inputs[0], "Add")
    if is_op(node, "Tile"):
        return Parts.EQUAL
    if not is_op(node, "Concat"):
        return None
    if _source(node.inputs[0], "Tile"):
        return Parts.LAST_SMALLER
    sizes: list[int] = []
    for part in node.inputs:
        known = constant_integers(part)
        sizes += [spec.REST] if known is None else list(known.flat)
    return tuple(sizes) if sizes.count(spec.REST) == 1 and min(sizes) == spec.REST else None


def _matches(
    mine: ir.Value | None, theirs: ir.Value | None, pairs: dict[ir.Value, ir.Value]
) -> bool:
    """Compare how two values are computed. `pairs` holds the values known to correspond."""
    if mine is None or theirs is None:
        return mine is theirs
    expected = _constant(mine)
    if expected is not None:
        actual = _constant(theirs)
        return actual is not None and np.array_equal(expected, actual)
    if mine in pairs:
        return pairs[mine] is theirs
    my_node, their_node = mine.producer(), theirs.producer()
    if my_node is None or their_node is None or mine.index() != theirs.index():
        return False
    if not _nodes_match(my_node, their_node, pairs):
        return False
    pairs.update(zip(my_node.outputs, their_node.outputs, strict=True))
    return True


def _constant(value: ir.Value) -> np.ndarray | None:
    stored = facts.constant_of(value)
    return stored if stored is not None else facts.constant_of(_source(value, "Cast"))


def _nodes_match(mine: ir.Node, theirs: ir.Node, pairs: dict[ir.Value, ir.Value]) -> bool:
    def outline(node: ir.Node) -> object:
        attributes = {
            name: a.type if a.type == ir.AttributeType.GRAPH else a.value
            for name, a in node.attributes.items()
        }
        return node.op_identifier(), len(node.inputs), len(node.outputs), attributes

    if outline(mine) != outline(theirs):
        return False
    compared = list(zip(mine.inputs, theirs.inputs, strict=True))
    for (_, my_body), (_, their_body) in zip(subgraphs(mine), subgraphs(theirs), strict=False):
        if (len(my_body.inputs), len(my_body.outputs)) != (
            len(their_body.inputs),
            len(their_body.outputs),
        ):
            return False
        pairs.update(zip(my_body.inputs, their_body.inputs, strict=True))
        compared += zip(my_body.outputs, their_body.outputs, strict=True)
    return all(_matches(first, second, pairs) for first, second in compared)
