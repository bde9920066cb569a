"""Convolutions."""

import math

from splitv_onnx.passes.batching.cost.work import VECTOR, Load, Work
from splitv_onnx.passes.batching.ops.registry import Op, entry


@entry("Conv")
class Conv(Op):
    @classmethod
    def work(cls, load: Load) -> Work:
        filters, *window = load.inputs[1]
        depth = math.prod(window)
        work = {"product node": 1.0, "multiplication": load.size * depth, "weight": filters * depth}
        return work | {"product row": load.size / VECTOR, **load.written()}
