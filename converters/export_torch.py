"""Export a PyTorch module that uses split_v: python export_torch.py OUT.onnx"""

import sys

import numpy as np
import torch

import splitv_onnx as sv
from splitv_onnx.converters.torch import split_v


class ScorePatches(torch.nn.Module):
    """Score each patch token against the class token, and drop the two register tokens."""

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        summary, patches, _ = split_v(tokens, [1, -1, 2], 1)
        return (patches * summary).sum(-1)


model = sv.converters.torch.export(
    ScorePatches(),
    torch.randn(2, 9, 16),
    dynamic_shapes={"tokens": {0: "batch", 1: "length"}},
    path=sys.argv[1] if len(sys.argv) > 1 else "score_patches.onnx",
)
(y,) = sv.session(model).run(None, {"tokens": np.ones((3, 7, 16), np.float32)})
print(y.shape)
