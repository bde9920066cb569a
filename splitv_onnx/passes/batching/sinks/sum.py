"""A Sum, or a chain of Adds, as the end of lanes: the sum over their lane axis."""

from collections import defaultdict
from collections.abc import Container, Hashable, Sequence
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.batching.lanes.layout import LANE
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Sink, Written
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program.shapes import Shape, core
from splitv_onnx.passes.batching.program.terms import Term

_FEWEST_ADDENDS = 4
"""Fewer are more likely a residual within a lane than the end of several."""


class SumSink(Sink):
    @classmethod
    def may_end_at(cls, node: ir.Node) -> bool:
        if is_op(node, "Add"):
            return any(v and is_op(v.producer(), "Add") and sole_reader(v) for v in node.inputs)
        return is_op(node, "Sum") and len(node.inputs) > 1

    @classmethod
    def read(cls, node: ir.Node, view: View) -> Self | None:
        dtype = facts.dtype_of(node.outputs[0])
        if (
            dtype is None
            or not dtype.is_floating_point()
            or not view.is_readable(node, "Add", "Sum")
        ):
            return None
        shape, nodes, inputs = view.dims[node.outputs[0]], [node], list[ir.Value]()
        waiting = list(filter(None, reversed(node.inputs)))
        while waiting:
            value = waiting.pop()
            inner = value.producer() if sole_reader(value) and view.dims[value] == shape else None
            if inner and inner in view.nodes and view.is_readable(inner, "Add", "Sum"):
                nodes.append(inner)
                waiting += filter(None, reversed(inner.inputs))
            else:
                inputs.append(value)
        is_wide = node.op_type == "Sum" or len(inputs) >= _FEWEST_ADDENDS
        return cls(tuple(nodes), tuple(inputs)) if is_wide else None

    def write(self, p: Packer, rewritten: Container[ir.Node]) -> Written:
        (result,) = self.results
        return Written({result: _sum(p, self.inputs, p.dims[result])}, is_exact=False)


def _sum(p: Packer, values: Sequence[ir.Value], shape: Shape) -> Term:
    places = p.places([p.view.source(value) for value in values])
    together: defaultdict[Hashable, list[ir.Value]] = defaultdict(list)
    for value in values:
        place = places.get(p.view.source(value))
        together[(place.origin, p.dims[value]) if place else object()].append(value)
    addends = []
    for alike in together.values():
        term = p.given(alike[0])
        if len(alike) > 1:
            pack, own = p.pack(alike, may_share=False), term.shape
            rest = [axis for axis in pack.order if axis != LANE]
            summed = tuple(core(own)[axis] for axis in rest)
            term = p.program.op("ReduceSum", [pack.term], summed, axes=(pack.axis,))
            term = p.program.reshape(p.program.transpose(term, np.argsort(rest).tolist()), own)
        addends.append(term)
    return addends[0] if len(addends) == 1 else p.program.op("Sum", addends, shape)
