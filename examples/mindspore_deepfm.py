"""A DeepFM written in MindSpore, exported and batched: python mindspore_deepfm.py [FOLDER]

It writes deepfm.onnx, deepfm_fast.onnx and inputs for them, to be timed with `splitv-onnx bench`.
"""

import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import onnx
from mindspore import nn, ops

import splitv_onnx as sv

VOCABULARIES = [100 + 50 * field for field in range(26)]
DENSE, WIDTH = 13, 8


def tables(width: int) -> nn.CellList:
    init = ms.common.initializer.Normal(0.1)
    return nn.CellList([nn.EmbeddingLookup(rows, width, init, "DEVICE") for rows in VOCABULARIES])


class DeepFM(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.columns = ops.SplitV([1] * len(VOCABULARIES), 1, len(VOCABULARIES))
        self.weights, self.vectors = tables(1), tables(WIDTH)
        self.deep = nn.SequentialCell(
            nn.Dense(len(VOCABULARIES) * WIDTH + DENSE, 128, activation="relu"),
            nn.Dense(128, 64, activation="relu"),
            nn.Dense(64, 1),
        )

    def construct(self, ids: ms.Tensor, dense: ms.Tensor) -> ms.Tensor:
        weights, vectors = [], []
        for field, column in enumerate(self.columns(ids)):
            weights.append(self.weights[field](column))
            vectors.append(self.vectors[field](column))
        wide, fields = ops.cat(weights, 1).sum(1), ops.cat(vectors, 1)
        pairs = (fields.sum(1).square() - fields.square().sum(1)).sum(1, keepdims=True) / 2
        deep = self.deep(ops.cat([fields.reshape(-1, len(VOCABULARIES) * WIDTH), dense], 1))
        return ops.sigmoid(wide + pairs + deep)


ms.set_seed(0)
random = np.random.default_rng(0)
ids = random.integers(0, VOCABULARIES, (64, len(VOCABULARIES)), np.int32)
dense = random.random((64, DENSE), np.float32)
folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")

# Both steps check their result: against MindSpore, and then against the first model.
axes = {"ids": {0: "batch"}, "dense": {0: "batch"}}
model = sv.converters.mindspore.export(
    DeepFM(), ids, dense, dynamic_axes=axes, path=folder / "deepfm.onnx"
)
fast = sv.optimize(model, shapes={"ids": ids.shape, "dense": dense.shape})
sv.verify(model, fast)
onnx.save(fast, folder / "deepfm_fast.onnx")
np.savez(folder / "deepfm.npz", ids=ids, dense=dense)
print(*(sum(node.op_type == "Gather" for node in each.graph.node) for each in (model, fast)))
