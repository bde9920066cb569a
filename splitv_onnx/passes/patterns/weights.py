"""Reading a layer's weights for a rewrite."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.internals import use_count
from splitv_onnx.passes.rewrite.rule import Decline, Forward, Plan

Array = npt.NDArray[Any]

_LARGEST_COPY = 2**16
_LARGEST_COMPARED = 64


def is_too_large_to_copy(value: ir.Value) -> bool:
    stored = facts.stored_tensor(value)
    return stored is not None and not stored.dtype.is_string() and stored.nbytes > _LARGEST_COPY


def sharing_of(value: ir.Value) -> ir.Value | None:
    """Give the value if it is large weights that have other readers, and so must stay one tensor."""
    is_shared = use_count(value) + value.is_graph_output() > 1
    return value if is_shared and is_too_large_to_copy(value) else None


def identity_of(value: ir.Value | None) -> Hashable:
    """Give something that is equal for one value, and for small constants that are equal."""
    stored = facts.stored_tensor(value) if value else None
    is_small = (
        stored is not None and stored.size <= _LARGEST_COMPARED and not stored.dtype.is_string()
    )
    array = facts.constant_of(value) if is_small else None
    return value if array is None else (array.dtype, array.shape, array.tobytes())


def own_weights(value: ir.Value | None) -> Array:
    """Give a constant that a rule may replace. Decline if it is not one, or would be doubled."""
    if value is not None and value.is_initializer() and value.is_graph_input():
        raise Decline("the weights are an input that a caller may override")
    if value is not None and sharing_of(value):
        raise Decline("the weights are shared, and would be stored twice")
    array = facts.constant_of(value)
    if array is None:
        raise Decline("the weights are not a constant")
    return array


@dataclasses.dataclass(frozen=True)
class ToConstants(Plan):
    """Let constants stand for a node's outputs."""

    node: ir.Node
    arrays: Mapping[ir.Value, Array]

    def apply(self, editor: Editor) -> None:
        b = editor.builder(self.node)
        constants = {value: b.constant(array) for value, array in self.arrays.items()}
        editor.insert(b, self.node)
        Forward(self.node, constants).apply(editor)
