"""Export a MindSpore net that holds ops.SplitV: python export_mindspore.py OUT.onnx"""

import sys

import numpy as np
from mindspore import Tensor, nn, ops

import splitv_onnx as sv


class Gated(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Dense(8, 12)
        self.split = ops.SplitV([4, 4, -1], split_dim=-1, num_split=3)

    def construct(self, x: Tensor) -> Tensor:
        value, gate, rest = self.split(self.project(x))
        return ops.cat([value * ops.sigmoid(gate), rest], axis=-1)


model = sv.converters.mindspore.export(
    Gated(),
    Tensor(np.random.rand(2, 5, 8).astype(np.float32)),
    dynamic_axes={"x": {0: "batch", 1: "steps"}},
    path=sys.argv[1] if len(sys.argv) > 1 else "gated.onnx",
)
(y,) = sv.session(model).run(None, {"x": np.ones((3, 7, 8), np.float32)})
print(y.shape)
