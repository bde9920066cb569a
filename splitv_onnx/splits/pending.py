"""A split that a rewrite has made, and whose spelling is left to the emitter."""

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.domains import OP_TYPE, PENDING_DOMAIN
from splitv_onnx.splits.record import Parts, Sizes


def pending_attributes(axis: int, sizes: Sizes) -> dict[str, Any]:
    """Give a pending node's attributes. Run-time sizes are its second input instead."""
    if isinstance(sizes, ir.Value):
        return {"split_dim": axis}
    if isinstance(sizes, Parts):
        return {"split_dim": axis, "parts": sizes.name}
    return {"split_dim": axis, "size_splits": sizes}


def add_split(
    b: Builder,
    data: ir.Value,
    axis: int,
    sizes: Sizes,
    outputs: Sequence[ir.Value],
    is_resolved: bool = False,
) -> ir.Node:
    inputs = [data, sizes] if isinstance(sizes, ir.Value) else [data]
    attributes = pending_attributes(axis, sizes)
    if is_resolved and isinstance(sizes, ir.Value):
        attributes["is_resolved"] = 1
    return b.node(OP_TYPE, inputs, outputs, domain=PENDING_DOMAIN, **attributes)
