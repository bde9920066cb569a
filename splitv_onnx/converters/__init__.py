"""Export from MindSpore, TensorFlow and PyTorch. Each submodule is imported when first used."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from splitv_onnx.converters import mindspore, tensorflow, torch

__all__ = ["mindspore", "tensorflow", "torch"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return __all__
