"""The ops of our domain. An entry here is all that the Python side needs of a new one."""

import onnx_ir as ir

from splitv_onnx.domain import split_gather, split_matmul, split_v
from splitv_onnx.domain.op import Op
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.walking import all_nodes

OPS: dict[str, Op] = {op.name: op for op in (split_v.OP, split_gather.OP, split_matmul.OP)}


def op_of(node: ir.Node) -> Op | None:
    return OPS.get(node.op_type) if node.domain == DOMAIN else None


def our_nodes(model: ir.Model) -> list[ir.Node]:
    return [node for node in all_nodes(model) if node.domain == DOMAIN]


def is_exact(node: ir.Node) -> bool:
    """Tell whether one of our nodes gives the same bits on its kernel as through its function."""
    op = op_of(node)
    return op is None or op.is_exact(node)
