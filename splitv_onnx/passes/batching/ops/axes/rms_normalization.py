"""RMSNormalization takes a lane axis as LayerNormalization does, with no mean and no bias."""

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.axes.normalize import LayerNormalization
from splitv_onnx.passes.batching.ops.registry import Stop, entry, operands_of


@entry("RMSNormalization")
class RMSNormalization(LayerNormalization):
    oldest_opset = 23

    @classmethod
    def match(cls, node: ir.Node, view: View) -> "RMSNormalization":
        if len(set(map(facts.dtype_of, operands_of(node)))) > 1:
            raise Stop("whose scale is of another type than its data")
        return super().match(node, view)

    @classmethod
    def work(cls, load: Load) -> Work:
        """It keeps one sum for each row, and not two."""
        return super().work(load) | {"normalized element": load.size / 2}
