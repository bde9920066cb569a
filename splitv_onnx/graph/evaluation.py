"""Computing a node whose inputs are all known. Its caller decides which nodes to trust it with."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx


def compute(
    node: onnx.NodeProto, arrays: Sequence[npt.NDArray[Any] | None], opset: int
) -> npt.NDArray[Any] | None:
    """Give the node's first output for these inputs, or None if it fails on them."""
    from onnx.reference import ReferenceEvaluator  # It takes a second to import.

    names = ["" if array is None else f"x{at}" for at, array in enumerate(arrays)]
    renamed = onnx.NodeProto(
        op_type=node.op_type, input=names, output=["y"], attribute=node.attribute
    )
    feeds = {name: array for name, array in zip(names, arrays, strict=True) if name}
    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(renamed, opsets={"": opset}).run(None, feeds)
    except (IndexError, RuntimeError, TypeError, ValueError):
        return None
    return np.asarray(next(iter(results)))
