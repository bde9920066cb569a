"""Nodes that scale and shift each column by constants, such as a BatchNormalization."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns.weights import Array

MOST_LOSS = 4
"""How much coarser a quantizer's steps may become, once weights have taken a scale in."""


class Scaling(NamedTuple):
    """`data * scale + shift`. Both have the shape of the axes after the rows."""

    data: ir.Value
    scale: Array
    shift: Array


def read_scaling(node: ir.Node, rank: int) -> Scaling | None:
    """The first `rank` axes are rows, and the others must be static."""
    dims = (facts.shape_of(node.outputs[0]) or ())[rank:]
    shape = tuple(dim for dim in dims if isinstance(dim, int))
    if not dims or shape != dims or any(each.is_ref() for each in node.attributes.values()):
        return None
    with np.errstate(all="ignore"):
        if is_op(node, "BatchNormalization"):
            found = _norm(node, shape) if rank == 1 else None
        else:
            found = _arithmetic(node, shape) if is_op(node, "Add", "Div", "Mul", "Sub") else None
    if found is None or not facts.same_shape(found.data, node.outputs[0]):
        return None
    return Scaling(found.data, *(np.broadcast_to(each, shape) for each in found[1:]))


def _norm(node: ir.Node, shape: tuple[int, ...]) -> Scaling | None:
    data, statistics = node.inputs[0], list(map(facts.constant_of, node.inputs[1:]))
    if data is None or node.outputs[1:] or node.attributes.get_int("training_mode"):
        return None
    if not all(each is not None and each.shape == shape[:1] for each in statistics):
        return None
    gain, bias, mean, variance = (
        np.asarray(each, float).reshape(-1, *[1] * len(shape[1:])) for each in statistics
    )
    gain = gain / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
    return Scaling(data, gain, bias - mean * gain)


def _arithmetic(node: ir.Node, shape: tuple[int, ...]) -> Scaling | None:
    is_flipped = facts.stored_tensor(node.inputs[0] or node.outputs[0]) is not None
    data, other = node.inputs[::-1] if is_flipped else node.inputs
    array = facts.constant_of(other)
    if data is None or array is None or set(array.shape[: -len(shape)]) - {1}:
        return None
    array = array.reshape(array.shape[-len(shape) :]).astype(float)
    one, zero = np.ones(()), np.zeros(())
    if is_op(node, "Div"):
        return None if is_flipped else Scaling(data, 1 / array, zero)
    if is_op(node, "Sub"):
        return Scaling(data, -one, array) if is_flipped else Scaling(data, one, -array)
    return Scaling(data, array, zero) if is_op(node, "Mul") else Scaling(data, one, array)


def can_store(exact: Array, dtype: np.dtype[np.generic]) -> bool:
    """Tell whether no number overflows or vanishes in that type."""
    with np.errstate(all="ignore"):
        stored = exact.astype(dtype)
    return bool(np.isfinite(stored).all()) and np.count_nonzero(stored) == np.count_nonzero(exact)
