"""Where each model is kept, and what to feed it. Needs numpy alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Feeds: TypeAlias = dict[str, npt.NDArray[Any]]

CACHE = Path(__file__).resolve().parent / "cache"
FIELD_WIDTHS = tuple(int(width) for width in np.random.RandomState(0).randint(1, 17, size=300))


@dataclass(frozen=True)
class Model:
    """A model file, and the cases that it is run at, by label."""

    name: str
    cases: Mapping[str, Callable[[], Feeds]]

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


_BATCHES = {f"batch {batch}": partial(_features, batch) for batch in (1, 64, 1024)}

MODELS = {
    model.name: model
    for model in (
        Model("distilgpt2", {"64 tokens": partial(_prompt, 64)}),
        Model("piper", {"40 phonemes": partial(_sentence, 40)}),
        Model("detector", {"640x640": partial(_image, 640)}),
        Model("shufflenet", {"224x224": partial(_image, 224)}),
        Model("recommender", _BATCHES),
        Model("recommender_elementwise", _BATCHES),
    )
}
