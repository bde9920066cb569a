"""Where MindSpore has lost a tensor's rank, it sometimes saves `shape[-1]` as `shape[0]`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from splitv_onnx.converters._mindir import branches
from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.schema import REFERENCE, Message

# MindSpore's own functions that read `shape[-1]` and never `shape[0]`, and what they pass it to.
_READ_THE_LAST = {
    "mindspore_nn_layer_basic_Dense_construct": "MakeTuple",
    "tensor_setitem_by_tuple_with_tensor": "SequenceSlice",
}


class ShapeOfLostRank(tuple[Any, ...]):
    """A shape whose length MindSpore did not know."""


def first_or_last(builder: Builder, shape: ShapeOfLostRank, is_last: bool) -> Any:
    """Give what index 0 stands for, and warn if the file cannot tell."""
    if is_last:
        return shape[-1]
    if not all(branches.is_same(shape[0], length) for length in shape):
        builder.caution(
            "reads shape[0] of a tensor whose rank the file lost, and MindSpore sometimes saves a "
            "negative index there as 0. If the net wrote shape[-1], the file is wrong: export the "
            "live net, or use static shapes"
        )
    return shape[0]


def is_known_last(graph: Message, node: Message, primitives: Mapping[str, Message]) -> bool:
    """A scope gives only the name of a class. The graph of an `if` also gives its module."""
    readers = [other for other in graph.node if node.output[0] in other.input]
    kinds = [primitives.get(other.op_type.removeprefix(REFERENCE)) for other in readers]
    return any(
        function in graph.name and all(kind and kind.op_type == reader for kind in kinds)
        for function, reader in _READ_THE_LAST.items()
    )
