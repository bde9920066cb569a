"""Max and average pooling."""

from __future__ import annotations

import functools
from typing import Any

from splitv_onnx.converters._mindir.builder import (
    Builder,
    Tensor,
    UnsupportedError,
    known,
)
from splitv_onnx.converters._mindir.rules import windows
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.rules.windows import Sizes, spatial


def _by_mode(
    op_type: str,
    g: Builder,
    x: Tensor,
    kernel_size: Sizes,
    strides: Sizes,
    pad_mode: int | str,
    format: int | str = 0,
    *,
    pad_list: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int = 0,
) -> Tensor:
    windows.check_channels_first(format)
    window, steps = spatial(x, kernel_size), spatial(x, strides)
    attributes = windows.padding(x, pad_mode, pad_list, window, steps)
    if op_type == "AveragePool":
        attributes |= _averaging(count_include_pad, divisor_override)
    ceil = int(ceil_mode and windows.mode_name(pad_mode) == "pad")
    return g.op(op_type, x, kernel_shape=window, strides=steps, ceil_mode=ceil, **attributes)


def _averaging(count_include_pad: bool, divisor_override: int | None) -> dict[str, Any]:
    if divisor_override:
        raise UnsupportedError("divisor_override")
    return {"count_include_pad": int(count_include_pad)}


def _geometry(
    x: Tensor, kernel: Sizes, strides: Sizes | None, pads: Sizes, ceil_mode: bool
) -> dict[str, Any]:
    return {
        "kernel_shape": spatial(x, kernel),
        "strides": spatial(x, strides or kernel),
        "pads": spatial(x, pads) * 2,
        "ceil_mode": int(ceil_mode),
    }


@rule("MaxPoolWithArgmaxV2 MaxPoolWithMask MaxPoolWithIndices")
def _max_pool(
    g: Builder,
    x: Tensor,
    kernel_size: Sizes,
    strides: Sizes | None,
    pads: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    *_: object,
) -> Tensor:
    geometry = _geometry(x, kernel_size, strides, pads, ceil_mode)
    return g.op("MaxPool", x, dilations=spatial(x, dilation), **geometry)


@rule("AvgPool1D AvgPool2D AvgPool3DExt")
def _average_pool(
    g: Builder,
    x: Tensor,
    kernel_size: Sizes,
    strides: Sizes | None,
    pads: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Tensor:
    geometry = _geometry(x, kernel_size, strides, pads, ceil_mode)
    return g.op("AveragePool", x, **geometry, **_averaging(count_include_pad, divisor_override))


def _adaptive(op_type: str, g: Builder, x: Tensor, output_size: Sizes) -> Tensor:
    sizes = spatial(x, output_size)
    if set(sizes) == {1}:
        return g.op(f"Global{op_type}", x)
    window = []
    for length, size in zip(x.shape[2:], sizes, strict=True):
        step, rest = (1, 0) if size == -1 else divmod(known(length, "a window"), size)
        if rest:
            raise UnsupportedError(f"adaptive pooling of {length} into {size} unequal windows")
        window.append(step)
    return g.op(op_type, x, kernel_shape=window, strides=window)


rule("MaxPool MaxPool3D")(functools.partial(_by_mode, "MaxPool"))
rule("AvgPool AvgPool3D")(functools.partial(_by_mode, "AveragePool"))
rule("MaxPoolWithArgmax")(  # It lists its sizes with the channels last.
    lambda g, x, kernel_size, strides, pad_mode: _by_mode(
        "MaxPool", g, x, kernel_size[1:3], strides[1:3], pad_mode
    )
)
rule("MaxPool3DWithArgmax")(
    lambda g, x, ksize, strides, pads, dilation, ceil_mode: _max_pool(
        g, x, ksize, strides, pads, dilation, ceil_mode
    )
)
rule("AdaptiveAvgPool1D AdaptiveAvgPool2D AdaptiveAvgPool2DExt")(
    functools.partial(_adaptive, "AveragePool")
)
rule("AdaptiveMaxPool2D")(functools.partial(_adaptive, "MaxPool"))
