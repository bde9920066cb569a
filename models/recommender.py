"""A click model over 300 feature fields that arrive side by side in one tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from models.catalogue import FIELD_WIDTHS, MODELS
from models.exporting import export, seeded

EMBEDDING = 8


class Recommender(nn.Module):
    """Split into fields, encode each, concatenate, and score with an MLP."""

    def __init__(self, encoders: Sequence[nn.Module], encoded_width: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(encoders)
        self.mlp = nn.Sequential(
            nn.Linear(encoded_width, 128),
            nn.ReLU(),
            nn.Linear(128, 64),
            nn.ReLU(),
            nn.Linear(64, 1),
            nn.Sigmoid(),
        )

    def forward(self, features: Tensor) -> Tensor:
        fields = torch.split(features, list(FIELD_WIDTHS), dim=1)
        encoded = [encode(field) for encode, field in zip(self.encoders, fields, strict=True)]
        score: Tensor = self.mlp(torch.cat(encoded, dim=1))
        return score


def _with_projections() -> Recommender:
    encoders = [nn.Sequential(nn.Linear(width, EMBEDDING), nn.ReLU()) for width in FIELD_WIDTHS]
    return Recommender(encoders, EMBEDDING * len(FIELD_WIDTHS))


def _with_squashing() -> Recommender:
    return Recommender([nn.Tanh() for _ in FIELD_WIDTHS], sum(FIELD_WIDTHS))


def _build(make: Callable[[], Recommender], path: Path) -> None:
    feeds = MODELS["recommender"].feeds("batch 64")
    export(seeded(make, feeds), feeds, path, ["score"], {0: "batch"})


def build(path: Path) -> None:
    """Each field has its own Linear and ReLU."""
    _build(_with_projections, path)


def build_elementwise(path: Path) -> None:
    """Each field goes through the same Tanh."""
    _build(_with_squashing, path)
