"""Compute at export the nodes whose inputs are all constants."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy.typing as npt
import onnx

from splitv_onnx.converters._mindir.dims import Dim
from splitv_onnx.converters._mindir.tensors import Tensor
from splitv_onnx.graph.evaluation import compute
from splitv_onnx.graph.traits import Trait, ops_with

# On these, onnx's reference implementation and the runtimes agree.
_PLAIN = ops_with(
    Trait.ELEMENTWISE | Trait.LOGICAL | Trait.REDUCES | Trait.RESHAPES | Trait.COPIES
) | {"CumSum", "Expand", "GatherND", "MatMul", "Mod", "Range", "ScatterND", "Tile"}
_GROWTH = 1 << 14  # The elements by which a result may outgrow its inputs, and so the file.


def fold(
    node: onnx.NodeProto, inputs: Sequence[Tensor], shape: Sequence[Dim], opset: int
) -> npt.NDArray[Any] | None:
    arrays = {x.name: x.data for x in inputs if x.data is not None}
    lengths = [dim for dim in shape if isinstance(dim, int)]
    if (
        node.op_type not in _PLAIN
        or any(x.data is None for x in inputs)
        or len(lengths) < len(shape)
        or math.prod(lengths) > sum(data.size for data in arrays.values()) + _GROWTH
        or _is_disputed(node.op_type, arrays)
    ):
        return None
    result = compute(node, [arrays.get(name) for name in node.input], opset)
    return result if result is not None and result.shape == tuple(lengths) else None


def _is_disputed(op_type: str, arrays: Mapping[str, npt.NDArray[Any]]) -> bool:
    """Older references round a negative quotient down, and numpy has no bfloat16 arithmetic."""
    if op_type == "Div" and any(x.dtype.kind == "i" and (x < 0).any() for x in arrays.values()):
        return True
    moves = op_type in ops_with(Trait.RESHAPES | Trait.COPIES)
    return not moves and any(x.dtype.kind == "V" for x in arrays.values())
