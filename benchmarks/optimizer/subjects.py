"""The models to measure, each with its inputs at each batch size."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from models import catalogue
from models.fields import Feeds


@dataclasses.dataclass(frozen=True)
class Subject:
    group: str
    path: Path
    cases: dict[str, Callable[[], Feeds]]

    @property
    def name(self) -> str:
        return self.path.stem


def named(name: str, batches: Sequence[int] | None) -> list[Subject]:
    """Read a folder of models, one model file, or the name of a model or a group in `models/`."""
    path = Path(name)
    if name not in catalogue.GROUPS and (path.is_dir() or path.suffix == ".onnx"):
        files = sorted(path.glob("*.onnx")) if path.is_dir() else [path]
        if not files:
            raise ValueError(f"there is no .onnx file in {name}")
        return [_stored(file, batches or catalogue.BATCHES) for file in files]
    labels = [f"batch {batch}" for batch in batches or ()]
    subjects = []
    for model in catalogue.chosen(name):
        if not model.path.exists():
            raise ValueError(f"{model.name} is not built: run `python -m models {name}`")
        group = next(group for group, members in catalogue.GROUPS.items() if model in members)
        cases = {label: model.cases[label] for label in labels if label in model.cases}
        subjects.append(Subject(group, model.path, cases or dict(model.cases)))
    return subjects


def _stored(path: Path, batches: Sequence[int]) -> Subject:
    """Take the inputs beside the model. The first dynamic axis of the first input is the batch."""
    if not path.is_file() or not path.with_suffix(".npz").is_file():
        raise ValueError(f"{path} must exist, with its inputs beside it in {path.stem}.npz")
    feeds = dict(np.load(path.with_suffix(".npz")))
    axes = {
        value.name: [
            axis for axis, dim in enumerate(value.type.tensor_type.shape.dim) if dim.dim_value < 1
        ]
        for value in onnx.load(path, load_external_data=False).graph.input
        if value.name in feeds
    }
    dynamic = {name: found[0] for name, found in axes.items() if found}
    cases = {f"batch {batch}": partial(resized, feeds, dynamic, batch) for batch in batches}
    return Subject(str(path.parent), path, cases if dynamic else {"stored": lambda: feeds})


def resized(feeds: Feeds, axes: dict[str, int], batch: int) -> Feeds:
    """Cut or repeat the inputs along those axes. An input `*offsets*` points into `*ids*`."""
    first = next(iter(axes))
    stored_batch = feeds[first].shape[axes[first]]
    result = dict(feeds)
    for name, axis in axes.items():
        length = -(-feeds[name].shape[axis] * batch // stored_batch)
        result[name] = feeds[name].take(np.arange(length), axis, mode="wrap")
    for name, axis in axes.items():
        if "offsets" in name and (ids := name.replace("offsets", "ids")) in axes:
            offsets = np.moveaxis(result[name], axis, -1)
            laps = np.arange(offsets.shape[-1]) // feeds[name].shape[axis]
            offsets += laps * feeds[ids].shape[axes[ids]]
            np.minimum(offsets, result[ids].shape[axes[ids]], out=offsets)
    return result
