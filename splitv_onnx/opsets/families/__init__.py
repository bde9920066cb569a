"""The steps across each version that changed an op's form or meaning, one module a family.

A step changes its node in place, or writes new nodes at opset 17, which then move like any other.
An attribute at its default needs no step, nor does a change of types alone.
A step down from an op's first version writes it in older ops.
"""

import importlib

from splitv_onnx.opsets.site import Moves

_NAMES = """activations arithmetic constants control einsum indexing layout normalization pooling
quantization reductions resampling"""
_FAMILIES = [importlib.import_module(f"{__name__}.{name}") for name in _NAMES.split()]
UP: Moves = {key: step for family in _FAMILIES for key, step in family.UP.items()}
DOWN: Moves = {key: step for family in _FAMILIES for key, step in family.DOWN.items()}


def knows(version: int) -> bool:
    """Tell whether every op's changes at this opset have been gone through."""
    return 7 < version <= 28
