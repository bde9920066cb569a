"""Seeded weights and the call to PyTorch's exporter, shared by the PyTorch models."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import onnx
import torch
from torch import nn

from models.fields import Feeds

Axes = Mapping[int, str]
_FEWEST_EXTERNAL_ROWS = 100_000


def seeded(make: Callable[[], nn.Module], feeds: Feeds) -> nn.Module:
    """Make a net whose random weights keep activations near 1, as trained ones do.

    With PyTorch's defaults the signal fades with depth, and a wrong rewrite would go unseen.
    """
    torch.manual_seed(0)
    net = make()
    for layer in net.modules():
        if isinstance(layer, nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            nn.init.normal_(layer.weight, std=0.1)
        if isinstance(layer, nn.LayerNorm):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, std=0.25)
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.0)
            nn.init.normal_(layer.bias, 0.5, 0.25)
            # The one pass below then sets the running statistics outright.
            layer.momentum = 1.0
    with torch.no_grad():
        net.train()(*map(torch.from_numpy, feeds.values()))
    return net.eval()


def export(
    net: nn.Module,
    feeds: Feeds,
    path: Path,
    outputs: Sequence[str],
    dynamic_axes: Axes | Mapping[str, Axes] | None = None,
    *,
    dynamo: bool = True,
) -> None:
    """Write `net`, with large tables as external data. Axes are for every input, or by input."""
    inputs = tuple(map(torch.from_numpy, feeds.values()))
    axes = {name: dict(dynamic_axes.get(name, dynamic_axes)) for name in feeds if dynamic_axes}
    if dynamo:
        shapes = torch.export.ShapesCollection()
        for tensor, dims in zip(inputs, axes.values(), strict=False):
            shapes[tensor] = dims
        options = {"dynamic_shapes": shapes.dynamic_shapes(net, inputs), "opset_version": 18}
    else:
        options = {"dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(
        net,
        inputs,
        path,
        input_names=list(feeds),
        output_names=outputs,
        dynamo=dynamo,
        external_data=False,
        verbose=False,
        **options,
    )
    tables = (m.weight for m in net.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag))
    if any(len(table) >= _FEWEST_EXTERNAL_ROWS for table in tables):
        onnx.save(onnx.load(path), path, save_as_external_data=True, location=f"{path.name}.data")
