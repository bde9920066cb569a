"""The strides and padding that convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from splitv_onnx.converters._mindir.builder import (
    Tensor,
    UnsupportedError,
)

Sizes = Sequence[int] | int

_MODES = {0: "pad", 1: "same", 2: "valid"}


def check_channels_first(layout: int | str) -> None:
    if layout not in (0, 14, "NCHW", "NCDHW"):
        raise UnsupportedError("a layout with the channels last")


def spatial(x: Tensor, sizes: Sizes) -> list[int]:
    """Give one size for each spatial axis, from one for all or one for every axis."""
    values = [sizes] if isinstance(sizes, int) else list(sizes)
    count = x.rank - 2
    return values * count if len(values) == 1 else values[-count:]


def mode_name(mode: int | str) -> str:
    return _MODES[mode] if isinstance(mode, int) else mode.lower()


def spans(kernel: Sequence[int], dilations: Sequence[int]) -> list[int]:
    return [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]


def padding(
    x: Tensor, mode: int | str, pairs: Sizes, window: Sequence[int], strides: Sequence[int]
) -> dict[str, Any]:
    """Give ONNX's attributes for a pad mode. `pairs` holds each axis's before and after."""
    if mode_name(mode) == "valid":
        return {}
    if mode_name(mode) == "pad":
        amounts = [pairs] * 2 * len(window) if isinstance(pairs, int) else list(pairs)
        return {"pads": amounts[::2] + amounts[1::2]}
    totals = []
    for length, size, stride in zip(x.shape[2:], window, strides, strict=True):
        if isinstance(length, str) and stride > 1:
            return {"auto_pad": "SAME_UPPER"}
        last = stride if isinstance(length, str) else length % stride or stride
        totals.append(max(size - last, 0))
    return {"pads": [total // 2 for total in totals] + [total - total // 2 for total in totals]}
