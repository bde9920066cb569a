"""The ops that `batch` knows, one module a family. Every module here is imported, and so entered."""

import importlib
import pkgutil

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.passes.batching.lanes.steps import (
    Step,
)
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.pieces import Piece
from splitv_onnx.passes.batching.ops.registry import (
    ENTRIES,
    LaneOp,
    Op,
    Stop,
    work_of,
)
from splitv_onnx.targets.emitting import Target

__all__ = ["ENTRIES", "read_step", "work_of"]

for module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(module.name)


def read_step(value: ir.Value, view: View) -> Step | str:
    """Read how a value is made, or say why its lane ends there, in words that follow its op."""
    node = value.producer()
    assert node is not None
    try:
        return Piece.of(value, view) or _match(node, view)
    except Stop as reason:
        return str(reason)


def _match(node: ir.Node, view: View) -> Step:
    op = ENTRIES.get((node.domain, node.op_type))
    if op is None or not issubclass(op, LaneOp):
        return Op.match(node, view)
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        raise Stop("whose attributes come from a function's caller")
    used = [*op.data_of(node), node.outputs[0]]
    if not all(map(view.is_plain, used)) or facts.dtype_of(node.outputs[0]) not in op.types:
        raise Stop("whose shapes are not proven, or whose types are rare")
    if any(each.is_initializer() and each.is_graph_input() for each in used):
        raise Stop("whose weights a caller may override")
    if view.opset < op.oldest_opset:
        raise Stop(f"which needs opset {op.oldest_opset} to be batched; try --opset")
    if not op.is_portable and view.context.target is Target.PORTABLE:
        raise Stop("which small runtimes may not take once batched; try --target standard")
    step = op.match(node, view)
    if any(output.name and output not in step.results for output in node.outputs):
        raise Stop
    return step
