"""A click model in the shape of DLRM, with one `torch.nn.EmbeddingBag` for each table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from models import fields
from models.exporting import export, seeded

WIDTH = 16


class Bags(nn.Module):
    """Takes every table's ids in one input, and its offsets, if any, in another."""

    def __init__(self, vocabularies: Sequence[int], mode: str) -> None:
        super().__init__()
        self.bags = nn.ModuleList(nn.EmbeddingBag(rows, WIDTH, mode=mode) for rows in vocabularies)
        self.bottom = nn.Sequential(nn.Linear(fields.DENSE, 64), nn.ReLU(), nn.Linear(64, WIDTH))
        self.top = nn.Sequential(
            nn.Linear(WIDTH * (1 + len(vocabularies)), 256),
            nn.ReLU(),
            nn.Linear(256, 64),
            nn.ReLU(),
            nn.Linear(64, 1),
            nn.Sigmoid(),
        )

    def score(self, dense: Tensor, arguments: Iterable[Sequence[Tensor]]) -> Tensor:
        pooled = [bag(*each) for bag, each in zip(self.bags, arguments, strict=True)]
        return self.top(torch.cat([self.bottom(dense), *pooled], dim=1))

    def forward(self, dense: Tensor, *stacked: Tensor) -> Tensor:
        return self.score(dense, ([each[k] for each in stacked] for k in range(len(self.bags))))


class JaggedBags(Bags):
    """Takes ids and offsets for each table apart."""

    def forward(self, dense: Tensor, *lists: Tensor) -> Tensor:
        return self.score(dense, zip(lists[::2], lists[1::2], strict=True))


def build(
    path: Path,
    feed: Callable[[Sequence[int], int], fields.Feeds] = fields.ragged_bags,
    mode: str = "sum",
    vocabularies: Sequence[int] = fields.SMALL,
    dynamo: bool = False,
) -> None:
    feeds = feed(vocabularies, 64)
    axes = {"dense": {0: "batch"}}
    if feed is fields.jagged_bags:
        axes |= {name: {0: f"{name}_count" if "ids" in name else "batch"} for name in feeds}
    elif feed is fields.ragged_bags:
        axes |= {"ids": {1: "count"}, "offsets": {1: "batch"}}
    else:
        axes |= {"ids": {1: "batch"}}
    kind = JaggedBags if feed is fields.jagged_bags else Bags
    net = seeded(lambda: kind(vocabularies, mode), feeds)
    export(net, feeds, path, ["score"], axes, dynamo=dynamo)
