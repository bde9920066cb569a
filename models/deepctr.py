"""Click models from the package deepctr-torch. Ids and dense values share one float input."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from models import offline
from models.exporting import export, seeded
from models.fields import DENSE, SMALL, packed

WIDTH = 8


def _net(architecture: str, vocabularies: Sequence[int]) -> nn.Module:
    package = offline.deepctr()
    columns = [
        package.inputs.SparseFeat(f"C{k}", rows, WIDTH) for k, rows in enumerate(vocabularies)
    ]
    dense = [package.inputs.DenseFeat(f"I{k}") for k in range(DENSE)]
    make = getattr(package.models, architecture)
    if architecture in ("MMOE", "PLE", "PNN"):  # These have no linear part.
        return make(columns + dense)
    return make(columns + dense, columns + dense * (architecture != "AFM"))


def build(
    path: Path, architecture: str, vocabularies: Sequence[int] = SMALL, dynamo: bool = False
) -> None:
    feeds = packed(vocabularies, 64)
    net = seeded(lambda: _net(architecture, vocabularies), feeds)
    export(net, feeds, path, ["score"], {0: "batch"}, dynamo=dynamo)


def build_quantized(path: Path, architecture: str) -> None:
    """The model after onnxruntime's dynamic quantization, which makes 8-bit tables."""
    from onnxruntime.quantization import quantize_dynamic

    build(path, architecture)
    quantize_dynamic(path, path)
