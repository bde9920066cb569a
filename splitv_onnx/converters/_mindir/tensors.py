"""A value of the ONNX graph being written, and the errors of one that cannot be written."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy.typing as npt
import onnx
from onnx import TensorProto, helper

from splitv_onnx.converters._mindir.dims import Dim, is_named

INT32, INT64, BOOL = TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL
FLOAT, DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE
LOST = ""  # The name of a tensor whose value the model does not have.


class UnsupportedError(Exception):
    """A rule cannot say this use of its operator in ONNX. The message says which use."""


class NotStaticError(UnsupportedError):
    """The same use would export with static shapes."""


@dataclasses.dataclass(eq=False)
class Tensor:
    """An ONNX value. Two variables of the net hold one object only if they share memory."""

    name: str
    dtype: int
    shape: tuple[Dim, ...]
    data: npt.NDArray[Any] | None = None
    symbol: str | None = None
    """The dimension of which this scalar is the length."""
    parts: tuple[Any, ...] | None = None
    """The scalars of which this vector was made."""
    tests_emptiness: bool = False
    """Whether this condition says that some length is 0."""
    unsqueezed: tuple[int, ...] = ()
    """The dynamic axes that MindSpore's tensor lacks when they are 1 long."""
    counts_from: Index | None = None
    """The first of the consecutive numbers that this line holds."""
    origin: tuple[str, Sequence[Any]] | None = None
    """The primitive that made this tensor, and its operands at the time."""

    @property
    def kind(self) -> str:
        """One of "f", "i", "u" and "b", as in numpy."""
        return helper.tensor_dtype_to_np_dtype(self.dtype).kind.replace("V", "f")

    @property
    def rank(self) -> int:
        return len(self.shape)

    def made_from(self, op_type: str) -> Any:
        """Give the first operand of the primitive that made this tensor, if it is of that type."""
        return self.origin[1][0] if self.origin and self.origin[0] == op_type else None

    def shape_with(self, axis: int, dim: Dim) -> tuple[Dim, ...]:
        return (*self.shape[:axis], dim, *self.shape[axis:][1:])

    def info(self) -> onnx.ValueInfoProto:
        """Declare the value to others, without made-up names."""
        dims = [dim if isinstance(dim, int) or is_named(dim) else None for dim in self.shape]
        return helper.make_tensor_value_info(self.name, self.dtype, dims)


Number: TypeAlias = Tensor | float
Index: TypeAlias = Tensor | int


def known(value: object, what: str) -> int:
    """Give an integer that ONNX needs at export."""
    if isinstance(value, Tensor) and value.data is not None:
        value = value.data.item()
    if not isinstance(value, int):
        raise NotStaticError(f"{what} that is known only at run time")
    return value
