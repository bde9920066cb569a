"""Many stored tensors as one, without holding them in memory."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.files import external
from splitv_onnx.files.external import Extent
from splitv_onnx.files.joined import JoinedTensor, Part
from splitv_onnx.graph.facts import is_out_of_reach

_MOST_ELEMENTS = 2**31 - 1
"""onnxruntime's CUDA Gather indexed with 32 bits until 2026."""


def shares(sizes: Sequence[int]) -> list[int]:
    """Number the joined table that each part goes into, so that none grows too large."""
    numbers, number, total = [], 0, 0
    for size in sizes:
        if total and total + size > _MOST_ELEMENTS:
            number, total = number + 1, 0
        numbers.append(number)
        total += size
    return numbers


def can_join(tensor: ir.TensorProtocol | None) -> bool:
    """Tell whether the tensor is whole bytes that can be found."""
    return (
        tensor is not None
        and tensor.dtype != ir.DataType.STRING
        and tensor.size * tensor.dtype.bitwidth % 8 == 0
        and not is_out_of_reach(tensor)
    )


def join(parts: Sequence[ir.TensorProtocol], shape: Sequence[int]) -> ir.TensorProtocol:
    """Give the parts' bytes end to end, under a new shape. Each part must pass `can_join`."""
    if len({part.dtype for part in parts}) != 1 or not all(map(can_join, parts)):
        raise ValueError("parts must have one type, and be whole bytes that can be found")
    if (size := sum(part.size for part in parts)) != math.prod(shape):
        raise ValueError(f"{size} elements do not make the shape {list(shape)}")
    leaves = [leaf for part in parts for leaf in _leaves(part)]
    return JoinedTensor(leaves, parts[0].dtype, [int(dim) for dim in shape])


def scaled(tensor: ir.TensorProtocol, factor: float) -> ir.TensorProtocol:
    """Give a float32 tensor that passes `can_join`, times the factor."""

    def part_of(leaf: Part) -> Part:
        if isinstance(leaf, Extent):
            return dataclasses.replace(leaf, factor=leaf.factor * factor)

        def read() -> ir.TensorProtocol:
            return ir.Tensor(np.frombuffer(external.times(leaf.tobytes(), factor), np.uint8))

        return ir.LazyTensor(read, ir.DataType.UINT8, ir.Shape([leaf.nbytes]))

    if factor == 1:
        return tensor
    return JoinedTensor(map(part_of, _leaves(tensor)), tensor.dtype, tensor.shape.numpy())


def _stretches(tensor: ir.TensorProtocol) -> Iterator[npt.NDArray[Any]]:
    """Yield all elements of a byte or more, a few megabytes at a time where they lie on disk."""
    runs = (leaf if isinstance(leaf, Extent) else leaf.tobytes() for leaf in _leaves(tensor))
    for chunk in external.chunks(runs) if tensor.size and tensor.dtype.bitwidth >= 8 else ():
        yield np.frombuffer(chunk, tensor.dtype.numpy())


def peak_of(tensor: ir.TensorProtocol | None) -> float:
    """Give the largest finite magnitude of floats that can be found, or else 0."""
    if tensor is None or not tensor.dtype.is_floating_point() or not can_join(tensor):
        return 0.0
    return max(map(_peak, _stretches(tensor)), default=0.0)


def _peak(numbers: npt.NDArray[Any]) -> float:
    with np.errstate(invalid="ignore"):
        sizes = np.abs(numbers)
        peak = float(sizes.max(initial=0))
        return peak if math.isfinite(peak) else float(sizes[np.isfinite(sizes)].max(initial=0))


def _leaves(tensor: ir.TensorProtocol) -> Iterator[Part]:
    if isinstance(tensor, JoinedTensor):
        tensor.check_files()
        yield from tensor.parts
    elif isinstance(tensor, ir.ExternalTensor):
        if not tensor.valid():
            raise ValueError(f"the data of tensor '{tensor.name}' has been overwritten")
        extent = Extent(Path(tensor.location), tensor.offset or 0, tensor.nbytes)
        external.refuse_foreign_path(tensor.name, extent.path)
        if not extent.path.is_absolute():
            extent = external.anchored(extent, tensor.name, Path(tensor.base_dir, "model"))
        yield extent
    else:
        yield tensor
