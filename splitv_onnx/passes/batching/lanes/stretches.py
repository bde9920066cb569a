"""What the fused ops share: each reads its lanes from one last axis, and writes them along one."""

import itertools
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.batching.lanes.layout import in_order
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Place
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program.shapes import Shape, core, static_size
from splitv_onnx.passes.batching.program.terms import Term
from splitv_onnx.passes.batching.sinks.joining import stretches


def is_readable(node: ir.Node | None, view: View, *op_types: str) -> bool:
    return (
        node is not None
        and is_op(node, *op_types)
        and all(view.is_plain(value) for value in (*node.outputs, *node.inputs) if value)
        and not any(attribute.is_ref() for attribute in node.attributes.values())
    )


def side_by_side(p: Packer, values: Sequence[ir.Value], rows: Shape) -> tuple[Term, list[int]]:
    """Give a tensor whose last axis holds all the values, and where each starts."""
    sources = list(map(p.view.source, values))
    distinct = list(dict.fromkeys(sources))
    widths = [static_size(core(p.dims[value])[len(rows) :]) or 1 for value in distinct]
    leading = rows or (1,)
    parts = stretches(p, distinct, widths, (*leading, sum(widths)), len(leading))
    term, starts = parts[0].term, [part.start for part in parts]
    if any(part.term is not term for part in parts):
        starts = list(itertools.accumulate(widths, initial=0))
        if len(lanes := {core(p.dims[value]) for value in distinct}) == 1:
            term = p.pack(distinct, in_order(len(lanes.pop()), len(rows))).term
        else:
            term = p.assembled(parts, len(leading))
        term = p.program.reshape(term, (*leading, sum(widths)))
    start_of = dict(zip(distinct, starts, strict=False))
    return term, [start_of[source] for source in sources]


def along_last_axis(term: Term, widths: Mapping[ir.Value, int]) -> dict[ir.Value, Place]:
    edges = itertools.pairwise(itertools.accumulate(widths.values(), initial=0))
    axis = len(term.shape) - 1
    return {v: Place(term, axis, None, *pair) for v, pair in zip(widths, edges, strict=True)}
