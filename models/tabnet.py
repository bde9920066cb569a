"""TabNet from the package pytorch-tabnet: embeddings beside raw columns, then gated steps."""

from __future__ import annotations

from pathlib import Path

import torch
from pytorch_tabnet.tab_network import TabNet
from torch import Tensor, nn

from models.exporting import export, seeded
from models.fields import DENSE, SMALL, packed


class Logits(nn.Module):
    """TabNet without its second output, a loss for training."""

    def __init__(self) -> None:
        super().__init__()
        columns = len(SMALL) + DENSE
        self.net = TabNet(
            columns,
            2,
            n_d=16,
            n_a=16,
            cat_idxs=list(range(len(SMALL))),
            cat_dims=list(SMALL),
            cat_emb_dim=[4] * len(SMALL),
            group_attention_matrix=torch.eye(columns),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)[0]


def build(path: Path) -> None:
    feeds = packed(SMALL, 64)
    export(seeded(Logits, feeds), feeds, path, ["logits"], {0: "batch"}, dynamo=False)
