"""Ranking models from torch-rechub and deepctr-torch, with the user's fields apart from the item's."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch_rechub.basic.features import DenseFeature, SequenceFeature, SparseFeature
from torch_rechub.models import matching, multi_task, ranking

from models import offline
from models.exporting import export, seeded
from models.fields import HISTORY, Feeds
from models.ranking_requests import ITEM, NUMBERS, PAST, USER
from models.rechub import FromInputs

WIDTH = 16
LAYERS = {"dims": [256, 128]}
TOWER = {"dims": [64]}
TASKS = ["classification"] * 2


def _rechub(architecture: str) -> nn.Module:
    user, item = ([SparseFeature(*each, WIDTH) for each in side.items()] for side in (USER, ITEM))
    sparse, dense = user + item, list(map(DenseFeature, NUMBERS))
    others, targets = user + item[len(PAST) :], item[: len(PAST)]

    def past(pooling: str) -> list[SequenceFeature]:
        return [SequenceFeature(k, ITEM[v], WIDTH, pooling, shared_with=v) for k, v in PAST.items()]

    makers: dict[str, Callable[[], nn.Module]] = {
        "BST": lambda: ranking.BST(others, past("concat"), targets, LAYERS, nhead=4),
        "DCN": lambda: ranking.DCN(sparse + dense, 3, LAYERS),
        "DeepFM": lambda: ranking.DeepFM(sparse + dense, sparse, LAYERS),
        "DIN": lambda: ranking.DIN(others, past("concat"), targets, LAYERS, {"dims": [36]}),
        "DSSM": lambda: matching.DSSM(user + past("mean"), item, LAYERS, LAYERS),
        "ESMM": lambda: multi_task.ESMM(user, item, LAYERS, LAYERS),
        "MMOE": lambda: multi_task.MMOE(sparse + dense, TASKS, 4, {"dims": [128]}, [TOWER] * 2),
        "WideDeep": lambda: ranking.WideDeep(dense, sparse, LAYERS),
    }
    return makers[architecture]()


def _deepctr(architecture: str) -> nn.Module:
    package = offline.deepctr()
    kinds, make = package.inputs, getattr(package.models, architecture)
    user, item = ([kinds.SparseFeat(*each, WIDTH) for each in s.items()] for s in (USER, ITEM))
    item += map(kinds.DenseFeat, NUMBERS)
    if architecture == "DIN":
        past = [
            kinds.SparseFeat(f"hist_{v}", ITEM[v], WIDTH, embedding_name=v) for v in PAST.values()
        ]
        user += [kinds.VarLenSparseFeat(each, HISTORY, length_name="length") for each in past]
        return make(user + item, list(PAST.values()))
    has_linear_part = architecture not in ("MMOE", "PLE", "PNN")
    return make(*[user + item] * (1 + has_linear_part))


class FromTwoSides(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, user: Tensor, item: Tensor) -> Tensor:
        return self.net(torch.cat([user, item], 1))


def build(
    path: Path, package: str, architecture: str, feed: Callable[[int], Feeds], dynamo: bool
) -> None:
    feeds = feed(64)

    def make() -> nn.Module:
        if package == "deepctr":
            return FromTwoSides(_deepctr(architecture))
        return FromInputs(_rechub(architecture), list(feeds))

    # With one user in every row, a BatchNormalization would learn a variance of 0.
    varied = {name: array.copy() for name, array in feeds.items()}
    for array in varied.values():
        array[1::2] //= 2
    export(seeded(make, varied), feeds, path, ["score"], {0: "batch"}, dynamo=dynamo)
