"""The inputs on which an export is checked, beyond the user's own example."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import onnx

from splitv_onnx import files
from splitv_onnx.checking import values
from splitv_onnx.checking.feeds import FeedMaker
from splitv_onnx.converters._inputs import Array, Feeds
from splitv_onnx.repair import survey

_ATTEMPTS = 8  # Each one that a framework refuses may have cost it a compilation.
# Ways to change the k-th dynamic length n. The first tells the axes apart.
_OTHER_LENGTHS: tuple[Callable[[int, int], int], ...] = (
    lambda n, k: n + k + 1,
    lambda n, k: 2 * n,
    lambda n, k: max(n // 2, 1),
)


def made_up(proto: onnx.ModelProto) -> Iterator[Feeds]:
    """Give inputs of one shape after another, with values that suit most nets."""
    model = files.load(proto)
    maker = FeedMaker(model, [split for split, _ in survey.analyse(model)], None, None)
    for shapes in itertools.islice(maker.lengths.ladder(), _ATTEMPTS):
        # Wilder integers may be ids that a framework accepts out of range, and onnxruntime not.
        yield maker.fill(shapes, values.TAME)


def others(model: onnx.ModelProto, example: Feeds) -> Iterator[Feeds]:
    """Give inputs like `example`, but with other floats, and other lengths on the dynamic axes."""
    labels = {
        (value.name, axis): dim.dim_param or (value.name, axis)
        for value in model.graph.input
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        if not dim.HasField("dim_value")
    }
    if not labels:
        yield {name: _refilled(array, array.shape) for name, array in example.items()}
        return
    numbers = {label: k for k, label in enumerate(dict.fromkeys(labels.values()))}

    def resized(name: str, change: Callable[[int, int], int]) -> Array:
        shape = [
            change(n, numbers[labels[name, axis]]) if (name, axis) in labels else n
            for axis, n in enumerate(example[name].shape)
        ]
        return _refilled(example[name], shape)

    varied = ({name: resized(name, change) for name in example} for change in _OTHER_LENGTHS)
    for feeds in itertools.chain(varied, made_up(model)):
        if any(array.shape != example[name].shape for name, array in feeds.items()):
            yield example | feeds


def _refilled(example: Array, shape: Sequence[int]) -> Array:
    if "float" not in example.dtype.name:  # Integers may be ids or sizes, and must stay in range.
        return np.resize(example, shape)
    low = -1 if (example < 0).any() else 0.1  # A positive example may be headed for a logarithm.
    return np.asarray(np.random.default_rng(0).uniform(low, 1, shape)).astype(example.dtype)
