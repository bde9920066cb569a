"""A graph's outputs as the end of lanes, as in a model with many heads."""

from collections import Counter
from collections.abc import Container
from typing import Self

import onnx_ir as ir

from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Sink, Written
from splitv_onnx.passes.batching.lanes.view import View

_FEWEST_ALIKE = 3


class OutputsSink(Sink):
    """It has nothing to write: a lane that is an output is taken out of its pack in any case."""

    @property
    def anchor(self) -> ir.Node:
        node = self.inputs[0].producer()
        assert node is not None
        return node

    @classmethod
    def may_end_at(cls, node: ir.Node) -> bool:
        graph = node.graph
        is_last = any(value.is_graph_output() for value in node.outputs)
        return is_last and graph is not None and len(graph.outputs) >= _FEWEST_ALIKE

    @classmethod
    def read(cls, node: ir.Node, view: View) -> Self | None:
        """Give all the outputs, if several come from one kind of op."""
        makers = {
            value: maker.op_type
            for value in view.graph.outputs
            if view.is_plain(value) and (maker := view.source(value).producer()) in view.nodes
            if maker and value.producer() in view.nodes and not view.piece(view.source(value))
        }
        counts = Counter(makers.values())
        ends = tuple(value for value, op_type in makers.items() if counts[op_type] >= _FEWEST_ALIKE)
        return cls((), ends) if ends else None

    def write(self, p: Packer, rewritten: Container[ir.Node]) -> Written:
        return Written({})
