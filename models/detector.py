"""A detector with the layout and size of YOLOv8n, and random weights."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from models.catalogue import MODELS
from models.exporting import export, seeded

SIDE = 640
STRIDES = (8, 16, 32)
CLASSES = 80
BINS = 16  # The distance to each side of a box is a distribution over this many cells.


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.SiLU(),
    )


class C2f(nn.Module):
    """Split in two, run one half through a chain of bottlenecks, and concatenate every step."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.residual = residual
        self.enter = _conv(inputs, outputs, 1)
        self.chain = nn.ModuleList(
            nn.Sequential(_conv(half, half, 3), _conv(half, half, 3)) for _ in range(depth)
        )
        self.leave = _conv((2 + depth) * half, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        steps = list(self.enter(x).chunk(2, dim=1))
        for bottleneck in self.chain:
            step = bottleneck(steps[-1])
            steps.append(steps[-1] + step if self.residual else step)
        merged: Tensor = self.leave(torch.cat(steps, dim=1))
        return merged


class PoolingPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = _conv(channels, channels // 2, 1)
        self.pool = nn.MaxPool2d(5, 1, 2)
        self.leave = _conv(2 * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        steps = [self.enter(x)]
        for _ in range(3):
            steps.append(self.pool(steps[-1]))
        merged: Tensor = self.leave(torch.cat(steps, dim=1))
        return merged


def _tower(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        _conv(inputs, width, 3), _conv(width, width, 3), nn.Conv2d(width, width, 1)
    )


def _cell_centres(stride: int) -> Tensor:
    line = torch.arange(SIDE // stride) + 0.5
    return torch.stack(torch.meshgrid(line, line, indexing="xy")).flatten(1)


class Head(nn.Module):
    """Concatenate the levels, split boxes from classes, and decode the boxes into pixels."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.boxes = nn.ModuleList(_tower(width, 4 * BINS) for width in widths)
        self.classes = nn.ModuleList(_tower(width, CLASSES) for width in widths)
        self.expectation = nn.Conv2d(BINS, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(float(BINS)).reshape(1, BINS, 1, 1)
        self.centres = nn.Buffer(torch.cat([_cell_centres(s) for s in STRIDES], dim=1)[None])
        self.strides = nn.Buffer(
            torch.cat([torch.full(((SIDE // s) ** 2,), float(s)) for s in STRIDES])
        )

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        cells = [
            torch.cat([boxes(level), classes(level)], dim=1).flatten(2)
            for level, boxes, classes in zip(levels, self.boxes, self.classes, strict=True)
        ]
        bins, logits = torch.split(torch.cat(cells, dim=2), [4 * BINS, CLASSES], dim=1)
        odds = bins.reshape(len(bins), 4, BINS, -1).transpose(1, 2).softmax(dim=1)
        before, after = self.expectation(odds).reshape(len(bins), 4, -1).chunk(2, dim=1)
        low, high = self.centres - before, self.centres + after
        box = torch.cat([(low + high) / 2, high - low], dim=1) * self.strides
        return torch.cat([box, logits.sigmoid()], dim=1)


def _stage(inputs: int, depth: int) -> nn.Module:
    outputs = 2 * inputs
    return nn.Sequential(_conv(inputs, outputs, 3, 2), C2f(outputs, outputs, depth, residual=True))


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to_fine = nn.Sequential(_conv(3, 16, 3, 2), _stage(16, 1), _stage(32, 2))
        self.to_middle = _stage(64, 2)
        self.to_coarse = nn.Sequential(_stage(128, 1), PoolingPyramid(256))
        self.enlarge = nn.Upsample(scale_factor=2)
        self.up_middle, self.up_fine = C2f(384, 128), C2f(192, 64)
        self.shrink_fine, self.down_middle = _conv(64, 64, 3, 2), C2f(192, 128)
        self.shrink_middle, self.down_coarse = _conv(128, 128, 3, 2), C2f(384, 256)
        self.head = Head([64, 128, 256])

    def forward(self, images: Tensor) -> Tensor:
        fine = self.to_fine(images)
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = self.up_middle(torch.cat([self.enlarge(coarse), middle], dim=1))
        fine = self.up_fine(torch.cat([self.enlarge(middle), fine], dim=1))
        middle = self.down_middle(torch.cat([self.shrink_fine(fine), middle], dim=1))
        coarse = self.down_coarse(torch.cat([self.shrink_middle(middle), coarse], dim=1))
        detections: Tensor = self.head([fine, middle, coarse])
        return detections


def build(path: Path) -> None:
    feeds = MODELS["detector"].feeds()
    export(seeded(Detector, feeds), feeds, path, ["detections"])
