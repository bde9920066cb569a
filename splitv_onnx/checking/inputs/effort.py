"""What a run costs, roughly. It is worked out and not timed, so that checks are repeatable."""

import math

import onnx_ir as ir

from splitv_onnx.checking.inputs.axes import elements_in
from splitv_onnx.checking.inputs.tracing import InputShapes
from splitv_onnx.domain.table import OPS
from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import all_nodes
from splitv_onnx.runtime.running import Feeds

BUDGET = 3e10
"""In multiplications: about a second."""
_A_NODE, _AN_ARRAY, _AN_ARRAY_AGAIN = 2e4, 1e6, 1e5
"""What calling a kernel costs, making up or comparing an array, and passing one again."""
_AN_ELEMENT = 2e3
_AN_ELEMENT_A_NODE = 50
_TABLE_PLACES = {"Gather": 0, "GatherBlockQuantized": 0} | {
    op.name: op.table_input for op in OPS.values()
}


class Effort:
    """Supposes that each element of the inputs meets each weight but those of tables."""

    def __init__(self, model: ir.Model) -> None:
        nodes = list(all_nodes(model))
        weights = (
            facts.stored_tensor(value)
            for node in nodes
            for place, value in enumerate(node.inputs)
            if value is not None and place != _TABLE_PLACES.get(node.op_type)
        )
        self.an_element: float = sum(tensor.size for tensor in weights if tensor is not None)
        self.an_element += _AN_ELEMENT + len(nodes) * _AN_ELEMENT_A_NODE
        arrays = len(model.graph.inputs) + len(model.graph.outputs)
        self.overhead = len(nodes) * _A_NODE + arrays * _AN_ARRAY
        """What a run costs whatever its size."""
        self.overhead_again = len(nodes) * _A_NODE + arrays * _AN_ARRAY_AGAIN
        self.overhead_again += len(model.graph.outputs) * _AN_ARRAY
        """The same, where most inputs are those of the last run."""

    def of(self, shapes: InputShapes) -> float:
        return self.overhead + self.an_element * sum(map(math.prod, shapes.values()))

    def of_feeds(self, feeds: Feeds) -> float:
        return self.overhead + self.an_element * elements_in(feeds)
