"""Reading a graph's nodes, in order, as expressions for their columns. Nothing is edited."""

import math
from collections.abc import Collection, Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.ml import ML_DOMAIN
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rules.pipelines.reading import arithmetic, encoders, moves, rowwise
from splitv_onnx.passes.rules.pipelines.reading.state import (
    Reading,
    Site,
    Unread,
    dtype_of,
    row_shape,
)

READERS = {**moves.READERS, **arithmetic.READERS, **rowwise.READERS, **encoders.READERS}
# What a reader meets in a malformed node, which onnxruntime will refuse as it did.
_MALFORMED = (LookupError, TypeError, ValueError)


def read(nodes: Sequence[ir.Node], context: Context, cuts: Collection[ir.Value] = ()) -> Reading:
    reading = Reading(context, cuts)
    for node in nodes:
        if (node.domain, node.op_type) in READERS:
            try:
                _read_node(Site(node, reading))
            except (Unread, *_MALFORMED) as error:
                reading.unread[node] = str(error if isinstance(error, Unread) else Unread())
    return reading


def _read_node(site: Site) -> None:
    node, reading = site.node, site.reading
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        raise Unread
    if node.domain != ML_DOMAIN and not any(_may_be_lanes(v, reading) for v in node.inputs if v):
        raise Unread
    found = READERS[node.domain, node.op_type](site)
    grids = dict(zip(node.outputs, found if isinstance(found, list) else [found], strict=False))
    for value, grid in grids.items():
        keeps_rows = any(facts.same_dim(value, 0, each, 0) for each in site.record.operands)
        if not keeps_rows or (grid.shape, grid.flat[0].dtype) != (
            row_shape(value),
            dtype_of(value),
        ):
            raise Unread
    reading.grids |= grids
    reading.records[node] = site.record


def _may_be_lanes(value: ir.Value, reading: Reading) -> bool:
    """The wide tensors inside a network are none, and would take long to read."""
    if value in reading.grids:
        return True
    is_given = facts.stored_tensor(value) is None and value not in reading.constants
    shape = facts.shape_of(value) if is_given else None
    if not shape or not all(isinstance(dim, int) for dim in shape[1:]):
        return False
    return value.producer() is None or math.prod(row_shape(value)) <= arithmetic.WIDE
