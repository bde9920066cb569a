"""The small integer inputs that set up an op, such as a shape that a lane works out for itself."""

from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.batching.lanes.view import View


def nodes_behind(arguments: Sequence[ir.Value | None], view: View) -> tuple[ir.Node, ...]:
    """Give the nodes that only work out these arguments, and so go when they are no longer read."""
    found, waiting = list[ir.Node](), list(filter(None, arguments))
    while waiting:
        value = waiting.pop()
        node = value.producer() if facts.stored_tensor(value) is None else None
        is_private = node and node in view.nodes and sole_reader(value) and len(node.outputs) == 1
        if node and is_private and not view.may_refuse(node):
            found.append(node)
            waiting += () if is_op(node, "Shape", "Size") else filter(None, node.inputs)
    return tuple(dict.fromkeys(found))
