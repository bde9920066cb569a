"""The only uses of onnx-ir's private members. Its public ways make wide graphs quadratic."""

from collections.abc import Iterator, Mapping, Sequence

import onnx_ir as ir


def set_inputs(node: ir.Node, inputs: Sequence[ir.Value | None]) -> None:
    """Replace all inputs at once, where onnx-ir copies the whole list for each one."""
    for index, value in enumerate(node.inputs):
        if value is not None:
            value._remove_usage(node, index)
    node._inputs = tuple(inputs)
    for index, value in enumerate(inputs):
        if value is not None:
            value._add_usage(node, index)


def replace_inputs(node: ir.Node, changes: Mapping[int, ir.Value]) -> None:
    """Replace the inputs at some positions, and leave the others' uses alone."""
    inputs = list(node.inputs)
    for index, new in changes.items():
        if (old := inputs[index]) is not None:
            old._remove_usage(node, index)
        new._add_usage(node, index)
        inputs[index] = new
    node._inputs = tuple(inputs)


def disown(value: ir.Value) -> None:
    """Free a value from its producer, so that it keeps its name, metadata and readers."""
    value._producer = None


def use_count(value: ir.Value) -> int:
    return len(value._uses)


def readers(value: ir.Value) -> Iterator[ir.Node]:
    """Yield the node of each use without copying the list, so that a search can stop early."""
    return (use.node for use in value._uses)
