"""Convolutions, plain and transposed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from splitv_onnx.converters._mindir.builder import (
    Builder,
    Index,
    Tensor,
    known,
)
from splitv_onnx.converters._mindir.rules import layout, windows
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.rules.windows import Sizes, spatial


def _window(weight: Tensor, dilations: Sequence[int]) -> list[int]:
    return windows.spans([known(size, "a kernel size") for size in weight.shape[2:]], dilations)


@rule("Conv2D Conv3D")
def _convolve(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Sizes,
    dilation: Sizes,
    pad_mode: int | str,
    pad: Sizes,
    group: int,
    format: int | str = 0,
) -> Tensor:
    windows.check_channels_first(format)
    strides, dilations = spatial(x, stride), spatial(x, dilation)
    pads = windows.padding(x, pad_mode, pad, _window(weight, dilations), strides)
    return g.op("Conv", x, weight, bias, strides=strides, dilations=dilations, group=group, **pads)


@rule("Conv1DExt Conv2DExt Conv3DExt")
def _convolve_ext(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    attributes = {"strides": spatial(x, stride), "dilations": spatial(x, dilation)}
    return g.op("Conv", x, weight, bias, pads=spatial(x, padding) * 2, group=groups, **attributes)


@rule("ConvTranspose2D")
def _transposed_ext(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Tensor:
    attributes = {
        "strides": spatial(x, stride),
        "dilations": spatial(x, dilation),
        "pads": spatial(x, padding) * 2,
        "output_padding": spatial(x, output_padding),
    }
    return g.op("ConvTranspose", x, weight, bias, group=groups, **attributes)


@rule("Convolution")
def _either(g: Builder, *arguments: Any) -> Tensor:
    *leading, dilation, transposed, output_padding, groups = arguments
    if transposed:
        return _transposed_ext(g, *[*leading, output_padding, groups, dilation])
    return _convolve_ext(g, *[*leading, dilation, groups])


@rule("Conv2DTranspose")
def _transposed(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    shape: Sequence[Index],
    *,
    stride: Sizes,
    dilation: Sizes,
    pad_mode: int | str,
    pad: Sequence[int],
    group: int,
    format: int | str = 0,
) -> Tensor:
    windows.check_channels_first(format)
    mode, lengths = windows.mode_name(pad_mode), g.items(shape)
    strides, dilations = spatial(x, stride), spatial(x, dilation)
    before, after = [], []
    for axis, size in enumerate(_window(weight, dilations)):
        step, length, wanted = strides[axis], x.shape[axis + 2], lengths[axis + 2]
        # How much longer the unpadded result is than the one asked for.
        if isinstance(length, int) and isinstance(wanted, int):
            excess = (length - 1) * step + size - wanted
        else:
            usual = {"same": size - step, "valid": min(size - step, 0)}
            excess = usual.get(mode, pad[2 * axis] + pad[2 * axis + 1])
        before.append({"same": max(excess, 0) // 2, "valid": 0}.get(mode, pad[2 * axis]))
        after.append(excess - before[-1])
    attributes = {
        "strides": strides,
        "dilations": dilations,
        "pads": before + [max(amount, 0) for amount in after],
        "output_padding": [max(-amount, 0) for amount in after],
    }
    y = g.op("ConvTranspose", x, weight, group=group, **attributes)
    # On a dynamic axis the length was assumed to be the usual one. This fails where it is not.
    return y if all(isinstance(n, int) for n in y.shape[2:]) else layout.reshape(g, y, lengths)
