"""Hold each result to the type and shape that MindSpore recorded for it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from splitv_onnx.converters._mindir import rules
from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.lost_ranks import ShapeOfLostRank
from splitv_onnx.converters._mindir.reader import Recorded
from splitv_onnx.converters._mindir.schema import DYNAMIC
from splitv_onnx.converters._mindir.tensors import Tensor


def conform(builder: Builder, result: Any, recorded: Any, op_type: str) -> Any:
    if recorded is ... and op_type == "Shape":
        return ShapeOfLostRank(result)
    if isinstance(recorded, tuple) and recorded and isinstance(recorded[0], Recorded):
        results = result if isinstance(result, tuple) else (result,)
        absent = [rules.Absent(op_type, k) for k in range(len(results), len(recorded))]
        pairs = zip(results, recorded[: len(results)], strict=True)
        return (*(conform(builder, *pair, op_type) for pair in pairs), *absent)
    if not isinstance(recorded, Recorded) or isinstance(result, str | rules.Absent):
        return result
    tensor = builder.cast(result, recorded.dtype)
    if recorded.dims is not None:
        tensor = _held_to(builder, tensor, recorded.dims)
    builder.value_info[tensor.name] = tensor.info()
    # Always a new object, so that writing to it in place leaves the operands alone.
    return dataclasses.replace(tensor)


def _held_to(builder: Builder, tensor: Tensor, recorded: Sequence[int]) -> Tensor:
    pairs = list(zip(tensor.shape, recorded, strict=False))
    if tensor.rank != len(recorded) or any(
        isinstance(ours, int) and theirs not in (ours, DYNAMIC) for ours, theirs in pairs
    ):
        raise ValueError(
            f"the ONNX result has shape {list(tensor.shape)}, "
            f"but MindSpore recorded {list(recorded)}"
        )
    claims = [(ours, theirs) for ours, theirs in pairs if theirs not in (ours, DYNAMIC)]
    if not claims:
        return tensor
    for ours, theirs in claims:
        builder.equate([ours], [theirs])
    # Only MindSpore knows these lengths. A Reshape makes the model fail where they are not so.
    wanted = builder.vector([max(length, 0) for length in recorded])
    shape = [ours if theirs == DYNAMIC else theirs for ours, theirs in pairs]
    return builder.op("Reshape", tensor, wanted, shape=shape)


def placeholder(builder: Builder, recorded: Any) -> Any:
    """Stand in for a refused result, so that the rest of the net can be looked at."""
    if isinstance(recorded, tuple):
        return tuple(placeholder(builder, item) for item in recorded)
    if not isinstance(recorded, Recorded) or recorded.dims is None:
        raise LookupError("MindSpore recorded too little of a refused result")
    return Tensor(builder.new_name("refused"), recorded.dtype, builder.dims(recorded.dims))
