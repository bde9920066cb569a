"""Where each model is kept, and what to feed it. Needs numpy alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from models import fields, ranking_requests
from models.fields import CRITEO, SMALL, Feeds

CACHE = Path(__file__).resolve().parent / "cache"
FIELD_WIDTHS = tuple(int(width) for width in np.random.RandomState(0).randint(1, 17, size=300))
KERAS_VOCABULARIES = fields.small_vocabularies(40)
KERAS_GROUPS = (2, 3, 4, 5, 8) * 4
BATCHES = (1, 64, 1024)


@dataclass(frozen=True)
class Model:
    """A model file, and the cases that it is run at, by label."""

    name: str
    cases: Mapping[str, Callable[[], Feeds]]
    builder: str
    """A function in this package, by name, so that each model needs only its own libraries."""
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return CACHE / f"{self.name}.onnx"

    def feeds(self, case: str | None = None) -> Feeds:
        """Give the inputs of `case`, or of the first one. They are the same on every call."""
        return self.cases[case or next(iter(self.cases))]()


def _prompt(tokens: int) -> Feeds:
    ids = np.random.default_rng(0).integers(0, 50257, (1, tokens))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def _sentence(phonemes: int) -> Feeds:
    start, end, letters = 1, 2, (14, 39)
    spoken = [start, *np.random.default_rng(0).integers(*letters, phonemes), end]
    # Piper puts a blank, id 0, between phonemes.
    ids = np.zeros((1, 2 * len(spoken) - 1), np.int64)
    ids[0, ::2] = spoken
    return {
        "input": ids,
        "input_lengths": np.array([ids.shape[1]], np.int64),
        # Both noise scales are 0, or no two runs would agree.
        "scales": np.array([0, 1, 0], np.float32),
    }


def _image(side: int) -> Feeds:
    return {"images": np.random.default_rng(0).random((1, 3, side, side), np.float32)}


def _features(batch: int) -> Feeds:
    shape = (batch, sum(FIELD_WIDTHS))
    return {"features": np.random.default_rng(0).standard_normal(shape, np.float32)}


def _batches(feed: Callable[..., Feeds], *before: Any, **options: Any) -> dict[str, Any]:
    return {f"batch {batch}": partial(feed, *before, batch, **options) for batch in BATCHES}


def _deepctr(name: str, architecture: str, vocabularies: Any = SMALL, **options: Any) -> Model:
    options |= {"architecture": architecture, "vocabularies": vocabularies}
    return Model(name, _batches(fields.packed, vocabularies), "deepctr:build", options)


def _fed(builder: str, name: str, feed: Any, vocabularies: Any = SMALL, **options: Any) -> Model:
    options |= {"feed": feed, "vocabularies": vocabularies}
    return Model(name, _batches(feed, vocabularies), builder, options)


def _lanes(name: str, feed: Any, large: int = 1024, builder: str = "build") -> Model:
    feed = partial(fields.normal, feed) if isinstance(feed, dict) else feed
    batches = (1, 64 if large > 64 else 8, large)
    cases = {f"batch {batch}": partial(feed, batch) for batch in batches}
    return Model(name, cases, f"lanes:{builder}", {"net": name.partition("_")[0], "feed": feed})


def _ranking(package: str, architecture: str, dynamo: bool = False) -> Model:
    has_past = architecture in ("BST", "DIN", "DSSM")
    feed = partial(ranking_requests.packed, has_past=has_past)
    if package == "rechub":
        has_numbers = not has_past and architecture != "ESMM"
        feed = partial(ranking_requests.separate, has_past=has_past, has_numbers=has_numbers)
    options = {"package": package, "architecture": architecture, "feed": feed, "dynamo": dynamo}
    name = f"ranking_{package}_{architecture.lower()}"
    return Model(name, _batches(feed), "ranking:build", options)


_rechub, _bags = partial(_fed, "rechub:build"), partial(_fed, "bags:build")
_PACKED = _batches(fields.packed, SMALL)
_KERAS = _batches(fields.packed, KERAS_VOCABULARIES, dense=sum(KERAS_GROUPS))

GROUPS = {
    # Many fields, in the code of other people's packages or in the shape of their models.
    "fields": (
        _deepctr("deepfm", "DeepFM"),
        _deepctr("deepfm_200_fields", "DeepFM", fields.small_vocabularies(200)),
        Model("deepfm_int8", _PACKED, "deepctr:build_quantized", {"architecture": "DeepFM"}),
        _deepctr("dcn", "DCN"),
        _deepctr("mmoe", "MMOE"),
        _deepctr("autoint", "AutoInt"),
        _deepctr("fibinet", "FiBiNET"),
        _rechub("rechub_deepfm", fields.separate, architecture="DeepFM"),
        _rechub("rechub_deepfm_packed", fields.packed, architecture="DeepFM", dynamo=True),
        Model("tabnet", _PACKED, "tabnet:build"),
        Model("keras_tabular", _KERAS, "keras_tabular:build"),
        _bags("bags", fields.ragged_bags),
        Model("bands", _batches(fields.spectrum), "bands:build"),
    ),
    # Tables of up to a million rows.
    "criteo": (
        _deepctr("deepfm_criteo", "DeepFM", CRITEO),
        _rechub("rechub_deepfm_criteo", fields.separate, CRITEO, architecture="DeepFM"),
        _bags("bags_criteo", fields.ragged_bags, CRITEO),
    ),
    # Other architectures, and the other exporter.
    "variants": (
        _deepctr("deepfm_dynamo", "DeepFM", dynamo=True),
        _deepctr("pnn", "PNN"),
        _deepctr("afm", "AFM"),
        _deepctr("difm", "DIFM"),
        _deepctr("ple", "PLE"),
        _rechub("rechub_dcn_v2", fields.packed, architecture="DCNv2"),
        _rechub("rechub_din", fields.with_history, architecture="DIN"),
        _rechub("rechub_dssm", fields.with_history, architecture="DSSM"),
        _rechub("rechub_mmoe_dynamo", fields.separate, architecture="MMOE", dynamo=True),
        Model("keras_separate", _batches(fields.separate, SMALL), "keras_tabular:build_separate"),
        _bags("bags_dynamo", fields.ragged_bags, dynamo=True),
        _bags("bags_fixed", fields.fixed_bags, mode="mean"),
        _bags("bags_jagged", fields.jagged_bags, mode="mean"),
        Model("bands_dynamo", _batches(fields.spectrum), "bands:build", {"dynamo": True}),
    ),
    # Parallel branches of other kinds, from other people's packages. `_dy` is the dynamo exporter.
    "lanes": (
        _lanes("bags_padding_dy", fields.padded_bags, 64, "build_dynamo"),
        _lanes("bsr_bandsplit", {"x": (fields.FRAMES, sum(fields.ROFORMER_BANDS))}, 32),
        _lanes("dssm", fields.two_towers),
        _lanes("heads_dy", {"x": (16, 96)}, 256, "build_dynamo"),
        _lanes("heads_dy_ort", {"x": (16, 96)}, 256, "build_saved_by_runtime"),
        _lanes("nam", {"x": (30,)}),
        _lanes("nam_int8", {"x": (30,)}, builder="build_quantized"),
        _lanes("sb3_multidiscrete", fields.observations),
        _lanes("tft_vsn", {"x": (24, 20), "context": (16,)}, 256),
        _lanes("timm_mixconv", {"x": (40, 14, 14)}, 32),
        _lanes(
            "widedeep_tabmlp_dy",
            partial(fields.packed, fields.CATEGORIES, dense=12),
            builder="build_dynamo",
        ),
    ),
    # One user and many candidates.
    "ranking": (
        *(_ranking("rechub", name) for name in ("DeepFM", "DCN", "DSSM", "ESMM")),
        *(_ranking("rechub", name, dynamo=True) for name in ("WideDeep", "MMOE", "DIN", "BST")),
        *(_ranking("deepctr", name) for name in ("DeepFM", "xDeepFM", "PNN", "DIN")),
        *(_ranking("deepctr", name, dynamo=True) for name in ("NFM", "PLE")),
    ),
    # Images, text and speech, where splits are a small part of the time.
    "general": (
        Model("distilgpt2", {"64 tokens": partial(_prompt, 64)}, "distilgpt2:build"),
        Model("piper", {"40 phonemes": partial(_sentence, 40)}, "piper:build"),
        Model("detector", {"640x640": partial(_image, 640)}, "detector:build"),
        Model("shufflenet", {"224x224": partial(_image, 224)}, "shufflenet:build"),
        Model("ghostnet", {"224x224": partial(_image, 224)}, "ghostnet:build"),
    ),
    "ours": (
        Model("recommender", _batches(_features), "recommender:build"),
        Model("recommender_elementwise", _batches(_features), "recommender:build_elementwise"),
    ),
}
MODELS = {model.name: model for group in GROUPS.values() for model in group}


def chosen(name: str) -> tuple[Model, ...]:
    """Give the model or the group of that name."""
    if name not in GROUPS and name not in MODELS:
        raise ValueError(f"no model is named {name}; choose from {', '.join([*GROUPS, *MODELS])}")
    return GROUPS[name] if name in GROUPS else (MODELS[name],)
