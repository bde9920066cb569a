"""A Sum, or a chain of Adds, as the end of lanes: the sum over their lane axis."""

import functools
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.batching.lanes.layout import LANE, Pack
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Sink, Written
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program.shapes import product, static_dims
from splitv_onnx.passes.batching.program.terms import CONSTANT, Program, Term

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
            is_partial = sole_reader(value) and static_dims(view.dims[value]) == static_dims(shape)
            inner = value.producer() if is_partial else None
            if inner and inner in view.nodes and view.is_readable(inner, "Add", "Sum"):
                nodes.append(inner)
                waiting += filter(None, reversed(inner.inputs))
            else:
                inputs.append(value)
        is_wide = node.op_type == "Sum" or len(inputs) >= _FEWEST_ADDENDS
        return cls(tuple(nodes), tuple(inputs)) if is_wide else None

    def write(self, p: Packer, rewritten: Container[ir.Node]) -> Written:
        (result,) = self.results
        shape = p.dims[result]
        addends = sorted(
            _addends(p, self.inputs), key=lambda a: static_dims(a.shape) != static_dims(shape)
        )
        # One Sum has all its addends in memory at once, where a chain frees each in its turn.
        is_chain = len(self.nodes) > 1 and static_dims(addends[0].shape) == static_dims(shape)
        if is_chain or len(addends) == 1:
            term = functools.reduce(lambda *pair: p.program.op("Add", pair, shape), addends)
        else:
            term = p.program.op("Sum", addends, shape)
        return Written({result: term}, is_exact=False)


def _addends(p: Packer, values: Sequence[ir.Value]) -> Iterator[Term]:
    places = p.places([p.view.source(value) for value in values])
    together: defaultdict[Hashable, list[ir.Value]] = defaultdict(list)
    for value in values:
        place = places.get(p.view.source(value))
        together[(place.origin, p.dims[value]) if place else object()].append(value)
    for alike in together.values():
        term = p.given(alike[0])
        if len(alike) > 1:
            pack, own = p.pack(alike, may_share=False), term.shape
            rest = [axis for axis in pack.order if axis != LANE]
            term = p.program.reshape(
                p.program.transpose(_summed(p, pack), np.argsort(rest).tolist()), own
            )
        yield term


def _summed(p: Packer, pack: Pack) -> Term:
    shape = (*pack.term.shape[: pack.axis], *pack.term.shape[pack.axis + 1 :])
    ways = [p.program.op("ReduceSum", [pack.term], shape, axes=(pack.axis,))]
    if not pack.axis and (layer := _as_one_layer(p.program, pack.term, pack.count)):
        ways.append(p.program.reshape(layer, shape))
    return p.view.costs.cheapest(ways)


def _as_one_layer(program: Program, term: Term, lanes: int) -> Term | None:
    """The sum of the lanes' layers is one layer, on their inputs side by side."""
    while term.op == "Reshape" and len(term.inputs) == 1:
        term = term.inputs[0]
    if len(term.shape) != 3 or term.shape[0] != lanes or term.dtype != ir.DataType.FLOAT:
        return None
    if term.write or [each.op == CONSTANT for each in term.inputs] != [False, True]:
        return None
    data, stored = term.inputs
    if term.op == "Add" and data.shape == term.shape:
        layer = _as_one_layer(program, data, lanes) if data.op == "MatMul" else None
        biases = stored.array() * np.ones((lanes, 1, 1), np.float32)
        return layer and program.op("Add", [layer, program.constant(biases.sum(0))], layer.shape)
    if term.op != "MatMul" or data.shape[:-1] != term.shape[:-1] or stored.shape[:-2] != (lanes,):
        return None
    _, rows, width = term.shape
    depth = product([lanes, data.shape[-1]])
    inputs = program.reshape(program.transpose(data, (1, 0, 2)), (rows, depth))
    return program.op("MatMul", [inputs, program.reshape(stored, (depth, width))], (rows, width))
