"""Max and average pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import layout, padding, scalars, windows
from splitv_onnx.converters._mindir.rules.padding import Pairs
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.rules.windows import Footprint, Sizes, spatial
from splitv_onnx.converters._mindir.tensors import (
    Tensor,
    known,
)


def _with_ceiling(g: Builder, x: Tensor, window: Footprint, pairs: Pairs) -> Pairs:
    """Say `ceil_mode` as more padding, since runtimes differ on a window that starts in it."""
    longer = []
    for axis, (before, after) in enumerate(pairs):
        length, span, stride = x.shape[axis + 2], window.spans[axis], window.strides[axis]
        first, last = known(before, "padding"), known(after, "padding")
        extra = -(length + first + last - span) % stride if isinstance(length, int) else stride - 1
        if isinstance(length, int) and last + extra >= span:
            extra = 0
        longer.append((first, max(min(last + extra, span - 1), last)))
    return longer


def _pool(op_type: str, g: Builder, x: Tensor, window: Footprint, pairs: Pairs) -> Tensor:
    """Pool with padding that takes no part in the maximum, or in the mean."""
    attributes = window.attributes(pairs)
    amounts = zip((attributes or {}).get("pads", ()), window.kernel * 2, strict=False)
    if attributes is not None and all(amount < size for amount, size in amounts):
        attributes |= {"dilations": window.dilations} if max(window.dilations) > 1 else {}
        return g.op(op_type, x, kernel_shape=window.kernel, strides=window.strides, **attributes)

    def pooled(y: Tensor, filler: float) -> Tensor:
        return _pool(
            op_type, g, padding.pad(g, y, pairs, value=filler), window, [(0, 0)] * len(pairs)
        )

    if op_type == "MaxPool":
        return pooled(x, -math.inf if x.kind == "f" else np.iinfo(f"{x.kind}1").min)
    ones = layout.broadcast(g, g.cast(1, x.dtype), (1, 1, *g.lengths(x)[2:]))
    return g.op("Div", pooled(x, 0), pooled(ones, 0))


def _largest(g: Builder, x: Tensor, window: Footprint, pairs: Pairs, ceil_mode: bool) -> Tensor:
    return _pool(
        "MaxPool", g, x, window, _with_ceiling(g, x, window, pairs) if ceil_mode else pairs
    )


def _mean(
    g: Builder,
    x: Tensor,
    window: Footprint,
    pairs: Pairs,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Tensor:
    longer = _with_ceiling(g, x, window, pairs) if ceil_mode else pairs
    if not counts_padding and not divisor:
        return _pool("AveragePool", g, x, window, longer)
    zeros = longer if divisor else pairs
    rest = [(0, scalars.subtract(g, a[1], b[1])) for a, b in zip(longer, zeros, strict=True)]
    y = _pool(
        "AveragePool",
        g,
        padding.pad(g, x, zeros),
        window,
        rest if ceil_mode else [(0, 0)] * len(rest),
    )
    return g.math("Mul", y, math.prod(window.kernel) / divisor) if divisor else y


def _by_mode(
    is_mean: bool,
    count: int,
    g: Builder,
    x: Tensor,
    kernel_size: Sizes,
    strides: Sizes,
    pad_mode: int | str,
    format: int | str = 0,
    *,
    pad_list: Sizes = 0,
    ceil_mode: bool | None = False,
    count_include_pad: bool = False,
    divisor_override: int = 0,
) -> Tensor:
    windows.check_channels_first(format)
    window = Footprint.of(count, kernel_size, strides)
    rounds_up = ceil_mode == 1 and windows.mode_name(pad_mode) == "pad"

    def layer(y: Tensor) -> Tensor:
        pairs = window.pairs(g, y, pad_mode, pad_list)
        if is_mean:
            return _mean(g, y, window, pairs, rounds_up, count_include_pad, divisor_override)
        return _largest(g, y, window, pairs, rounds_up)

    return windows.batched(g, x, count, layer)


def _max_pool(
    count: int,
    g: Builder,
    x: Tensor,
    kernel_size: Sizes,
    strides: Sizes | None,
    pads: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    argmax_type: object = None,
) -> Tensor:
    window = Footprint.of(count, kernel_size, strides, dilation)
    pairs = [(amount, amount) for amount in spatial(count, pads)]
    return windows.batched(g, x, count, lambda y: _largest(g, y, window, pairs, ceil_mode))


def _average_pool(
    count: int,
    g: Builder,
    x: Tensor,
    kernel_size: Sizes,
    strides: Sizes | None,
    pads: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Tensor:
    window = Footprint.of(count, kernel_size, strides)
    pairs = [(amount, amount) for amount in spatial(count, pads)]
    options = ceil_mode, count_include_pad, divisor_override
    return windows.batched(g, x, count, lambda y: _mean(g, y, window, pairs, *options))


@rule("MaxPoolWithArgmax", ignoring="ksize padding", format=["NCHW"])
def _max_pool_by_mode(
    g: Builder, x: Tensor, *, kernel_size: Sequence[int], strides: Sequence[int], pad_mode: str
) -> Tensor:
    """It lists its sizes with the channels last."""
    return _by_mode(False, 2, g, x, kernel_size[1:3], strides[1:3], pad_mode)


@rule("MaxPool3DWithArgmax", ignoring="argmax_type", format=["NCDHW"])
def _max_pool_3d(
    g: Builder,
    x: Tensor,
    *,
    ksize: Sizes,
    strides: Sizes,
    pads: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> Tensor:
    return _max_pool(3, g, x, ksize, strides, pads, dilation, ceil_mode)


rule("MaxPool")(functools.partial(_by_mode, False, 2))
rule("MaxPool3D")(functools.partial(_by_mode, False, 3))
rule("AvgPool")(functools.partial(_by_mode, True, 2))
rule("AvgPool3D", ignoring="pad")(functools.partial(_by_mode, True, 3))
rule("MaxPoolWithArgmaxV2 MaxPoolWithMask MaxPoolWithIndices")(functools.partial(_max_pool, 2))
for _count, _name in enumerate(("AvgPool1D", "AvgPool2D", "AvgPool3DExt"), start=1):
    rule(_name)(functools.partial(_average_pool, _count))
