"""GhostNet from the package timm, with random weights. Its Slices take the whole of a Concat."""

from __future__ import annotations

from pathlib import Path

import timm

from models.catalogue import MODELS
from models.exporting import export, seeded


def build(path: Path) -> None:
    feeds = MODELS["ghostnet"].feeds()
    # Batch statistics need two images where a layer's output is one pixel.
    pair = {name: image.repeat(2, axis=0) for name, image in feeds.items()}
    pair["images"][1] **= 2
    net = seeded(lambda: timm.create_model("ghostnet_100", pretrained=False), pair)
    export(net, feeds, path, ["logits"], dynamo=False)
