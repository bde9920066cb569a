"""Keeping a model's opset imports true to its nodes."""

import onnx_ir as ir

from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.walking import all_nodes


def drop_imports(model: ir.Model, domains: set[str]) -> None:
    """Stop importing those of the domains that no node is of any more."""
    unused = domains - {"", DOMAIN} - {node.domain for node in all_nodes(model)}
    unused -= {function.domain for function in model.functions.values()}
    for root in (model.graph, *(function.graph for function in model.functions.values())):
        for domain in unused:
            root.opset_imports.pop(domain, None)
