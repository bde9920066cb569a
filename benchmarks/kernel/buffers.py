"""The memory of one case. Every contestant reads and writes the same addresses."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime as ort

from .cases import Case


class Tensor:
    """Memory from onnxruntime's allocator, so aligned and paged as in a model, seen from numpy."""

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self.value = ort.OrtValue.ortvalue_from_shape_and_type(shape, np.dtype(dtype).type)
        self.array: npt.NDArray[Any] = np.empty(shape, dtype)
        if self.array.size:
            memory = (ctypes.c_byte * self.array.nbytes).from_address(self.value.data_ptr())
            self.array = np.frombuffer(memoryview(memory), dtype).reshape(shape)


class Buffers:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.input = Tensor(case.shape, case.dtype)
        self.pieces = [Tensor(shape, case.dtype) for shape in case.piece_shapes()]
        # Small positive integers are exact in every type, and a Relu leaves them alone.
        values = np.random.default_rng(0).integers(1, 250, case.shape, np.uint8)
        self.input.array[...] = values

    def clear(self) -> None:
        for piece in self.pieces:
            piece.array.fill(0)

    def hold_the_split(self) -> bool:
        expected = np.split(self.input.array, np.cumsum(self.case.sizes)[:-1], self.case.axis)
        return all(
            np.array_equal(piece.array, wanted)
            for piece, wanted in zip(self.pieces, expected, strict=True)
        )
