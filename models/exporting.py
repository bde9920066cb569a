"""Seeded weights and the call to PyTorch's exporter, shared by the models written here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from torch import nn

from models.catalogue import Feeds


def seeded(make: Callable[[], nn.Module], feeds: Feeds) -> nn.Module:
    """Make a net whose random weights keep activations near 1, as trained ones do.

    With PyTorch's defaults the signal fades with depth, and a wrong rewrite would go unseen.
    """
    torch.manual_seed(0)
    net = make()
    for layer in net.modules():
        if isinstance(layer, nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, nn.BatchNorm2d):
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
    dynamic_axes: Mapping[int, str] | None = None,
) -> None:
    """Write `net` as one file. `dynamic_axes` applies to every input."""
    torch.onnx.export(
        net,
        tuple(map(torch.from_numpy, feeds.values())),
        path,
        input_names=list(feeds),
        output_names=outputs,
        dynamic_shapes=[dict(dynamic_axes) for _ in feeds] if dynamic_axes else None,
        opset_version=18,
        external_data=False,
        verbose=False,
    )
