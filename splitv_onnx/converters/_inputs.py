"""A model's inputs, as declared and as fed."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeAlias

import numpy.typing as npt

from splitv_onnx.spec import Shape

Array: TypeAlias = npt.NDArray[Any]
Feeds: TypeAlias = dict[str, Array]


@dataclasses.dataclass(frozen=True)
class Input:
    """`dtype` is ONNX's number for the element type."""

    name: str
    dtype: int
    shape: Shape
