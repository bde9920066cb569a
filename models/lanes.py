"""Nets of many parallel branches, each from another package, which only its own function imports."""

from __future__ import annotations

import importlib
import sys
import types
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from models import fields, offline
from models.exporting import export, seeded

Feed = Callable[[int], fields.Feeds]


class Wired(nn.Module):
    """A net, called in the way that a function says."""

    def __init__(self, net: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.net, self.call = net, call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.net, *inputs)


def _padded_bags() -> nn.Module:
    def call(net: nn.ModuleList, ids: Tensor) -> Tensor:
        *bags, top = net
        return top(torch.cat([bag(ids[:, k]) for k, bag in enumerate(bags)], dim=1))

    bags = [nn.EmbeddingBag(500, 16, mode="mean", padding_idx=0) for _ in range(12)]
    top = nn.Sequential(nn.Linear(12 * 16, 64), nn.ReLU(), nn.Linear(64, 1))
    return Wired(nn.ModuleList([*bags, top]), call)


def _band_split() -> nn.Module:
    unused = ("rotary_embedding_torch", "PoPE_pytorch", "hyper_connections")
    return offline.part("bs_roformer.bs_roformer", unused).BandSplit(64, fields.ROFORMER_BANDS)


def _two_towers() -> nn.Module:
    from torch_rechub.basic.features import SequenceFeature, SparseFeature
    from torch_rechub.models.matching import DSSM

    from models.rechub import LAYERS, FromInputs

    sparse = [SparseFeature(name, 200, 16) for name in fields.TOWER_FIELDS]
    past = [SequenceFeature(name, 500, 16, "mean", padding_idx=0) for name in fields.HISTORIES]
    net = DSSM(sparse[:6] + past, sparse[6:], LAYERS, LAYERS)
    return FromInputs(net, fields.TOWER_FIELDS + fields.HISTORIES)


def _heads() -> nn.Module:
    return offline.part("llms_from_scratch.ch03").MultiHeadAttentionWrapper(96, 8, 16, 0.0, 12)


def _additive() -> nn.Module:
    config = types.SimpleNamespace(dropout=0.0, hidden_sizes=[64, 32], activation="exu")
    return offline.part("nam.models.nam").NAM(config, "nam", num_inputs=30, num_units=64)


def _policy() -> nn.Module:
    from gymnasium.spaces import MultiDiscrete
    from stable_baselines3.common.policies import ActorCriticPolicy

    spaces = MultiDiscrete(fields.OBSERVATIONS), MultiDiscrete((3, 3, 5, 5, 11, 2) * 3)
    net = ActorCriticPolicy(*spaces, lr_schedule=lambda _: 0.0)
    return Wired(net, lambda net, obs: net(obs, deterministic=True))


def _variable_selection() -> nn.Module:
    def call(net: nn.Module, x: Tensor, context: Tensor) -> Tensor:
        variables = {name: x[..., k].unsqueeze(-1) for k, name in enumerate(names)}
        return net(variables, context[:, None].expand(-1, x.shape[1], -1))[0]

    names = [f"v{k}" for k in range(20)]
    layers = offline.part("pytorch_forecasting.models.temporal_fusion_transformer.sub_modules")
    return Wired(layers.VariableSelectionNetwork(dict.fromkeys(names, 8), 16, {}, 0.0, 16), call)


def _mixed_convolutions() -> nn.Module:
    from timm.models._efficientnet_blocks import InvertedResidual

    kernels = {"dw_kernel_size": [3, 5, 7, 9], "exp_kernel_size": [1, 1], "pw_kernel_size": [1, 1]}
    block = partial(InvertedResidual, 40, 40, exp_ratio=6, act_layer=nn.SiLU, **kernels)
    return nn.Sequential(block(), block(), block())


def _tab_mlp() -> nn.Module:
    offline.part("pytorch_widedeep.utils.general_utils")
    # Its table of types imports every model, those of text and images too.
    names = sys.modules["pytorch_widedeep.wdtypes"] = types.ModuleType("wdtypes")
    vars(names).update(vars(importlib.import_module("typing")), Tensor=Tensor)
    categories = {f"c{k}": count for k, count in enumerate(fields.CATEGORIES)}
    dense = [f"d{k}" for k in range(12)]
    net = offline.part("pytorch_widedeep.models.tabular.mlp.tab_mlp").TabMlp(
        {name: k for k, name in enumerate([*categories, *dense])},
        cat_embed_input=[(name, n, round(1.6 * n**0.56)) for name, n in categories.items()],
        continuous_cols=dense,
        cont_norm_layer="batchnorm",
    )
    return nn.Sequential(net, nn.Linear(net.output_dim, 1))


NETS = {
    "bags": _padded_bags,
    "bsr": _band_split,
    "dssm": _two_towers,
    "heads": _heads,
    "nam": _additive,
    "sb3": _policy,
    "tft": _variable_selection,
    "timm": _mixed_convolutions,
    "widedeep": _tab_mlp,
}
_OUTPUTS = {"nam": 2, "sb3": 3}


def build(path: Path, net: str, feed: Feed, dynamo: bool = False) -> None:
    feeds, outputs = feed(8), [f"y{k}" for k in range(_OUTPUTS.get(net, 1))]
    made = seeded(NETS[net], feeds)
    for weight in made.parameters():  # Untrained gains and biases are equal, and would be merged.
        if weight.min() == weight.max():
            weight.data += torch.randn_like(weight) / 10
    export(made, feeds, path, outputs, {0: "batch"}, dynamo=dynamo)


build_dynamo = partial(build, dynamo=True)


def build_quantized(path: Path, net: str, feed: Feed) -> None:
    from onnxruntime.quantization import quantize_dynamic

    build(path, net, feed)
    quantize_dynamic(path, path)


def build_saved_by_runtime(path: Path, net: str, feed: Feed) -> None:
    """The model with onnxruntime's own fused ops, as it saves them."""
    import onnxruntime

    build_dynamo(path, net, feed)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
