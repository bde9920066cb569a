"""A DeepFM written in MindSpore, saved for any batch size. To export it and batch its lookups:

python mindspore_deepfm.py
splitv-onnx optimize deepfm.mindir -o deepfm.onnx
"""

import mindspore as ms
from mindspore import nn, ops

VOCABULARIES = [100 + 50 * field for field in range(26)]
DENSE, WIDTH = 13, 8


def tables(width: int) -> nn.CellList:
    init = ms.common.initializer.Normal(0.1)
    return nn.CellList([nn.EmbeddingLookup(rows, width, init) for rows in VOCABULARIES])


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
ids = ms.Tensor(shape=[None, len(VOCABULARIES)], dtype=ms.int32)
dense = ms.Tensor(shape=[None, DENSE], dtype=ms.float32)
ms.export(DeepFM(), ids, dense, file_name="deepfm", file_format="MINDIR")
