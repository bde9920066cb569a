"""ShuffleNetV2 x1.0 (Ma et al., 2018), with random weights."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor, nn

from models.catalogue import MODELS
from models.exporting import export, seeded

STEM = 24
STAGES = ((116, 4), (232, 8), (464, 4))  # channels, units


def _pointwise(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


def _depthwise(channels: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, channels, 3, stride, 1, groups=channels, bias=False),
        nn.BatchNorm2d(channels),
    )


def _branch(inputs: int, half: int, stride: int) -> nn.Module:
    return nn.Sequential(_pointwise(inputs, half), _depthwise(half, stride), _pointwise(half, half))


def _interleave(left: Tensor, right: Tensor) -> Tensor:
    """Concatenate, then shuffle the channels by Reshape, Transpose and Reshape."""
    both = torch.cat([left, right], dim=1)
    batch, channels, height, width = both.shape
    halves = both.reshape(batch, 2, channels // 2, height, width)
    return halves.transpose(1, 2).reshape(batch, channels, height, width)


class Unit(nn.Module):
    """Half of the channels pass untouched."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.right = _branch(channels // 2, channels // 2, stride=1)

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = x.chunk(2, dim=1)
        return _interleave(kept, self.right(changed))


class DownUnit(nn.Module):
    """Both branches see every channel, and halve the image."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.left = nn.Sequential(_depthwise(inputs, stride=2), _pointwise(inputs, outputs // 2))
        self.right = _branch(inputs, outputs // 2, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return _interleave(self.left(x), self.right(x))


def _shufflenet() -> nn.Module:
    net = nn.Sequential(
        nn.Conv2d(3, STEM, 3, 2, 1, bias=False),
        nn.BatchNorm2d(STEM),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
    )
    inputs = STEM
    for channels, units in STAGES:
        net.extend([DownUnit(inputs, channels), *(Unit(channels) for _ in range(units - 1))])
        inputs = channels
    return net.extend(
        [_pointwise(inputs, 1024), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1024, 1000)]
    )


def build(path: Path) -> None:
    feeds = MODELS["shufflenet"].feeds()
    export(seeded(_shufflenet, feeds), feeds, path, ["logits"])
