"""The strides and padding that convolution and pooling share."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import layout, scalars
from splitv_onnx.converters._mindir.rules.padding import Pairs
from splitv_onnx.converters._mindir.rules.table import meaning
from splitv_onnx.converters._mindir.tensors import (
    Index,
    Tensor,
    UnsupportedError,
)

Sizes: TypeAlias = Sequence[int] | int

_MODES = {0: "pad", 1: "same", 2: "valid", "calculated": "pad"}
_MODES |= {name: name for name in _MODES.values()}


def check_channels_first(format: int | str) -> None:
    if format not in (0, 14, "NCHW", "NCDHW"):
        raise UnsupportedError(f"the layout {format!r}: only channels first exports")


def spatial(count: int, sizes: Sizes) -> list[int]:
    """Give one size for each spatial axis, from one for all or one for every axis."""
    values = [sizes] if isinstance(sizes, int) else list(sizes)
    return values * count if len(values) == 1 else values[-count:]


def mode_name(mode: int | str) -> str:
    return meaning("pad_mode", mode, _MODES)


def batched(g: Builder, x: Tensor, count: int, layer: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a layer of `count` spatial axes, to a tensor that may have no batch axis."""
    if x.rank == count + 2:
        return layer(x)
    if x.rank != count + 1:
        raise UnsupportedError(f"an input of rank {x.rank}")
    return layout.drop_axis(g, layer(layout.unsqueeze(g, x, 0)), 0)


@dataclasses.dataclass(frozen=True)
class Footprint:
    kernel: list[int]
    strides: list[int]
    dilations: list[int]

    @classmethod
    def of(
        cls, count: int, kernel: Sizes, strides: Sizes | None, dilations: Sizes = 1
    ) -> Footprint:
        return cls(*(spatial(count, sizes) for sizes in (kernel, strides or kernel, dilations)))

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.kernel, self.dilations, strict=True)]

    def pairs(self, g: Builder, x: Tensor, mode: int | str, amounts: Sizes) -> Pairs:
        """Give the padding before and after each axis. `amounts` lists it so, for mode "pad"."""
        if mode_name(mode) == "same":
            return [self._same(g, x, axis) for axis in range(len(self.kernel))]
        flat = spatial(2 * len(self.kernel), amounts if mode_name(mode) == "pad" else 0)
        if min(flat) < 0:
            raise UnsupportedError(f"the padding {flat}")
        return list(zip(flat[::2], flat[1::2], strict=True))

    def _same(self, g: Builder, x: Tensor, axis: int) -> tuple[Index, Index]:
        span, stride = self.spans[axis], self.strides[axis]
        if stride == 1 or span == 1:
            return (span - 1) // 2, span // 2
        beyond = scalars.modulo(g, scalars.add(g, g.length(x, axis + 2), stride - 1), stride)
        total = scalars.larger(g, scalars.subtract(g, span - 1, beyond), 0)
        before = scalars.floor_divide(g, total, 2)
        return before, scalars.subtract(g, total, before)

    def attributes(self, pairs: Pairs) -> dict[str, Any] | None:
        """Give ONNX's attributes for the padding, or None if a node of its own must do it."""
        amounts = [amount for side in zip(*pairs, strict=True) for amount in side]
        if all(isinstance(amount, int) for amount in amounts):
            return {"pads": amounts}
        # Only "same" varies. onnxruntime gets that wrong with dilation, or gaps between windows.
        covers = all(size >= step for size, step in zip(self.kernel, self.strides, strict=True))
        return {"auto_pad": "SAME_UPPER"} if covers and set(self.dilations) == {1} else None
