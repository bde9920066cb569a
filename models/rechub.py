"""Click models from the package torch-rechub, which take a dictionary of fields."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from torch import Tensor, nn
from torch_rechub.basic.features import DenseFeature, SequenceFeature, SparseFeature
from torch_rechub.models import matching, multi_task, ranking

from models import fields
from models.exporting import export, seeded

WIDTH = 16
LAYERS = {"dims": [128, 64]}


def _history(sparse: list[SparseFeature], pooling: str) -> list[SequenceFeature]:
    return [
        SequenceFeature(f"H{k}", field.vocab_size, WIDTH, pooling, shared_with=field.name)
        for k, field in enumerate(sparse[:2])
    ]


ARCHITECTURES: dict[str, Callable[[list[SparseFeature], list[DenseFeature]], nn.Module]] = {
    "DeepFM": lambda sparse, dense: ranking.DeepFM(sparse + dense, sparse, LAYERS),
    # Its mixture of low ranks squeezes a batch of one away.
    "DCNv2": lambda sparse, dense: ranking.DCNv2(
        sparse + dense, 2, LAYERS, use_low_rank_mixture=False
    ),
    "DIN": lambda sparse, dense: ranking.DIN(
        sparse[2:], _history(sparse, "concat"), sparse[:2], LAYERS, {"dims": [32]}
    ),
    "DSSM": lambda sparse, dense: matching.DSSM(
        sparse[2:] + _history(sparse, "mean"), sparse[:2], LAYERS, LAYERS
    ),
    "MMOE": lambda sparse, dense: multi_task.MMOE(
        sparse + dense, ["classification"] * 2, 8, {"dims": [32]}, [{"dims": [16]}] * 2
    ),
}


class FromInputs(nn.Module):
    def __init__(self, net: nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.net, self.names = net, names

    def forward(self, *columns: Tensor) -> Tensor:
        return self.net(dict(zip(self.names, columns, strict=True)))


class FromColumns(FromInputs):
    def forward(self, x: Tensor) -> Tensor:
        return self.net({name: x[:, k] for k, name in enumerate(self.names)})


def build(
    path: Path,
    architecture: str,
    feed: Callable[[Sequence[int], int], fields.Feeds] = fields.separate,
    vocabularies: Sequence[int] = fields.SMALL,
    dynamo: bool = False,
) -> None:
    feeds = feed(vocabularies, 64)

    def make() -> nn.Module:
        sparse = [SparseFeature(f"C{k}", rows, WIDTH) for k, rows in enumerate(vocabularies)]
        dense = [DenseFeature(f"I{k}") for k in range(fields.DENSE)]
        net = ARCHITECTURES[architecture](sparse, dense)
        if feed is fields.packed:
            return FromColumns(net, [field.name for field in sparse + dense])
        return FromInputs(net, list(feeds))

    export(seeded(make, feeds), feeds, path, ["score"], {0: "batch"}, dynamo=dynamo)
