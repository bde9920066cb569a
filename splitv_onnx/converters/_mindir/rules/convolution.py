"""Convolutions, plain and transposed, and the patches that they read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import (
    creation,
    indexing,
    layout,
    padding,
    scalars,
    windows,
)
from splitv_onnx.converters._mindir.rules.padding import Pairs
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.rules.windows import Footprint, Sizes, spatial
from splitv_onnx.converters._mindir.tensors import (
    Index,
    Tensor,
    UnsupportedError,
    known,
)

# These repeat the weight's shape, or another attribute.
_REPEATED = "dilations groups in_channel input_size kernel_size out_channel strides"


def _window(weight: Tensor, stride: Sizes, dilation: Sizes) -> Footprint:
    kernel = [known(size, "a kernel size") for size in weight.shape[2:]]
    return Footprint.of(len(kernel), kernel, stride, dilation)


def _explicit(pad: Sizes, pad_list: Sequence[int] | None) -> Sizes:
    """`pad_list` wins where it is set. It holds -1 until MindSpore has worked it out."""
    return pad_list if pad_list and min(pad_list) >= 0 else pad


@rule("Conv2D Conv3D", ignoring=_REPEATED, mode=[1], offset_x=[0])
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
    pad_list: Sequence[int] | None = None,
    format: int | str = 0,
) -> Tensor:
    windows.check_channels_first(format)
    window = _window(weight, stride, dilation)

    def layer(y: Tensor) -> Tensor:
        pairs = window.pairs(g, y, pad_mode, _explicit(pad, pad_list))
        attributes = window.attributes(pairs) or {}
        attributes |= {"strides": window.strides, "dilations": window.dilations, "group": group}
        g.equate([y.shape[1]], [weight.shape[1], group])
        return g.op(
            "Conv",
            y if window.attributes(pairs) else padding.pad(g, y, pairs),
            weight,
            bias,
            **attributes,
        )

    return windows.batched(g, x, len(window.kernel), layer)


@rule("Conv1DExt Conv2DExt Conv3DExt")
def _convolve_ext(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    amounts: Sizes,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    pad = np.repeat(spatial(weight.rank - 2, amounts), 2).tolist()
    return _convolve(
        g, x, weight, bias, stride=stride, dilation=dilation, pad_mode="pad", pad=pad, group=groups
    )


def _spread(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    window: Footprint,
    pairs: Pairs,
    group: int,
    bias: Tensor | None = None,
) -> Tensor:
    """Write a transposed convolution less `pairs`, in which a negative amount lengthens the end."""
    attributes: dict[str, Any] = {
        "strides": window.strides,
        "dilations": window.dilations,
        "group": group,
    }
    amounts = [amount for side in zip(*pairs, strict=True) for amount in side]
    fixed = [amount for amount in amounts if isinstance(amount, int)]
    if len(fixed) == len(amounts):
        extra = [max(-amount, 0) for amount in fixed[len(pairs) :]]
        pads = [max(amount, 0) for amount in fixed]
        return g.op("ConvTranspose", x, weight, bias, pads=pads, output_padding=extra, **attributes)
    spare = [stride - 1 for stride in window.strides]
    y = g.op("ConvTranspose", x, weight, bias, output_padding=spare, **attributes)
    for axis, (before, after) in enumerate(pairs, start=2):
        stop = scalars.subtract(g, g.length(y, axis), scalars.add(g, after, spare[axis - 2]))
        y = indexing.cut_out(g, y, {axis: slice(before, stop)})
    return y


@rule("ConvTranspose2D")
def _transposed_ext(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    amounts: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Tensor:
    window, count = _window(weight, stride, dilation), weight.rank - 2
    both = zip(spatial(count, amounts), spatial(count, output_padding), strict=True)
    pairs = [(amount, amount - extra) for amount, extra in both]
    return windows.batched(
        g, x, count, lambda y: _spread(g, y, weight, window, pairs, groups, bias)
    )


@rule("Convolution")
def _either(g: Builder, *arguments: Any) -> Tensor:
    *leading, dilation, transposed, output_padding, groups = arguments
    if transposed:
        return _transposed_ext(g, *[*leading, output_padding, groups, dilation])
    return _convolve_ext(g, *[*leading, dilation, groups])


@rule("Conv2DTranspose Conv2DBackpropInput Conv3DTranspose", ignoring=_REPEATED, mode=[1])
def _transposed(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    input_sizes: Tensor | Sequence[Index] | None = None,
    *,
    stride: Sizes,
    dilation: Sizes,
    pad_mode: int | str,
    pad: Sizes,
    group: int,
    pad_list: Sequence[int] | None = None,
    output_padding: Sizes = 0,
    format: int | str = 0,
) -> Tensor:
    """`input_sizes` is the result's shape. Without it, the mode decides."""
    windows.check_channels_first(format)
    window, mode = _window(weight, stride, dilation), windows.mode_name(pad_mode)
    given = window.pairs(g, x, "pad", _explicit(pad, pad_list) if mode == "pad" else 0)
    pairs = []
    for axis, (before, after) in enumerate(given):
        span, step = window.spans[axis], window.strides[axis]
        # How much longer the unpadded result is than the one asked for.
        usual = {"same": span - step, "valid": min(span - step, 0)}
        excess = usual.get(mode, scalars.add(g, before, after))
        excess -= spatial(len(given), output_padding)[axis]
        if input_sizes is not None:
            reach = scalars.multiply(g, g.length(x, axis + 2), step)
            beyond = scalars.subtract(g, reach, g.items(input_sizes)[axis + 2])
            excess = scalars.add(g, beyond, span - step)
        if mode == "same":
            before = scalars.floor_divide(g, scalars.larger(g, excess, 0), 2)
        pairs.append((before, scalars.subtract(g, excess, before)))
    return _spread(g, x, weight, window, pairs, group)


def _patches(g: Builder, x: Tensor, window: Footprint, pairs: Pairs) -> Tensor:
    """Give (batch, channel, row in the kernel, column in the kernel, row, column)."""
    x = padding.pad(g, x, pairs)
    for k in (1, 0):
        room = scalars.add(g, g.length(x, k + 2), window.strides[k] - window.spans[k])
        starts = creation.count(g, scalars.floor_divide(g, room, window.strides[k]))
        taps = np.arange(window.kernel[k])[:, None] * window.dilations[k]
        places = g.math("Add", g.math("Mul", starts, window.strides[k]), g.constant(taps))
        x = g.op("Gather", x, places, axis=k + 2)
    return layout.swap_axes(g, x, 3, 4)


@rule("Im2Col", padding_mode=["CALCULATED"])
def _columns(
    g: Builder, x: Tensor, ksizes: Sizes, dilations: Sizes, pads: Sizes, strides: Sizes
) -> Tensor:
    if len(g.items(pads)) > 2:
        raise UnsupportedError("padding that differs between the two sides")
    pairs = [(amount, amount) for amount in spatial(2, pads)]
    patches = _patches(g, x, Footprint.of(2, ksizes, strides, dilations), pairs)
    return layout.flatten(g, layout.flatten(g, patches, 4, 5), 2, 3)


@rule("Im2ColExt")
def _flat_columns(g: Builder, x: Tensor, *sizes: Sizes) -> Tensor:
    return layout.flatten(g, _columns(g, x, *sizes), 1, 2)


@rule("ExtractImagePatches")
def _patches_as_channels(
    g: Builder, x: Tensor, ksizes: Sizes, strides: Sizes, rates: Sizes, padding: int | str
) -> Tensor:
    window = Footprint.of(2, ksizes, strides, rates)
    patches = _patches(g, x, window, window.pairs(g, x, padding, 0))
    return layout.flatten(g, layout.transpose(g, patches, [0, 2, 3, 1, 4, 5]), 1, 3)
