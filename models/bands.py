"""The way into and out of a band-split source separator, without the model between them."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor, nn

from models.exporting import export, seeded
from models.fields import BAND_WIDTHS, spectrum

WIDTH = 16


class Bands(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(bins), nn.Linear(bins, WIDTH)) for bins in BAND_WIDTHS
        )
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.leave = nn.ModuleList(
            nn.Sequential(
                nn.Linear(WIDTH, 2 * WIDTH), nn.Tanh(), nn.Linear(2 * WIDTH, 2 * bins), nn.GLU()
            )
            for bins in BAND_WIDTHS
        )

    def forward(self, x: Tensor) -> Tensor:
        bands = x.split(list(BAND_WIDTHS), dim=-1)
        features = [enter(band) for enter, band in zip(self.enter, bands, strict=True)]
        mixed = self.mix(torch.stack(features, dim=-2)).unbind(dim=-2)
        return torch.cat([leave(band) for leave, band in zip(self.leave, mixed, strict=True)], -1)


def build(path: Path, dynamo: bool = False) -> None:
    feeds = spectrum(8)
    export(seeded(Bands, feeds), feeds, path, ["mask"], {0: "batch"}, dynamo=dynamo)
