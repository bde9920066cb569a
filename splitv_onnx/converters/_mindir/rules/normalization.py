"""Normalization layers, as they run in evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx

from splitv_onnx.converters._mindir.builder import (
    FLOAT,
    Builder,
    Tensor,
    UnsupportedError,
)
from splitv_onnx.converters._mindir.rules import layout, windows
from splitv_onnx.converters._mindir.rules.matrices import per_channel
from splitv_onnx.converters._mindir.rules.reductions import reduce
from splitv_onnx.converters._mindir.rules.table import rule


@rule("BatchNorm")
def _batch_norm(
    g: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    is_training: bool,
    epsilon: float,
    momentum: float,
    format: int | str = 0,
) -> Tensor:
    if is_training:
        raise UnsupportedError("training mode: call set_train(False) before saving")
    windows.check_channels_first(format)
    statistics = (g.cast(values, x.dtype) for values in (scale, bias, mean, variance))
    return g.op("BatchNormalization", x, *statistics, epsilon=epsilon)


@rule("BatchNormExt")
def _batch_norm_ext(g: Builder, *arguments: Any) -> Tensor:
    *leading, momentum, epsilon = arguments
    return _batch_norm(g, *[*leading, epsilon, momentum])


def _unit_power(g: Builder, x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    power = reduce("ReduceMean", g, g.op("Pow", x, g.cast(2, x.dtype)), axes, keep_dims=True)
    return g.op("Div", x, g.op("Sqrt", g.op("Add", power, g.cast(epsilon, x.dtype))))


def _standardized(g: Builder, x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    centred = g.op("Sub", x, reduce("ReduceMean", g, x, axes, keep_dims=True))
    return _unit_power(g, centred, axes, epsilon)


def _widened(g: Builder, x: Tensor) -> Tensor:
    """Squares overflow 16 bits, so MindSpore too takes these statistics in 32."""
    return x if x.dtype == onnx.TensorProto.DOUBLE else g.cast(x, FLOAT)


def _affine(g: Builder, x: Tensor, scale: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if scale is None else g.op("Mul", x, g.cast(scale, x.dtype))
    return x if bias is None else g.op("Add", x, g.cast(bias, x.dtype))


@rule("LayerNorm")
def _layer_norm(
    g: Builder,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float,
) -> Tensor:
    axes = range(begin_norm_axis % x.rank - x.rank, 0)
    return _affine(g, _standardized(g, _widened(g, x), axes, epsilon), scale, bias)


@rule("LayerNormExt")
def _layer_norm_ext(
    g: Builder, x: Tensor, shape: Sequence[int], scale: Tensor, bias: Tensor, epsilon: float
) -> Tensor:
    return _layer_norm(g, x, scale, bias, -len(shape), -len(shape), epsilon)


@rule("RmsNorm")
def _rms_norm(g: Builder, x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
    return _affine(g, _unit_power(g, _widened(g, x), range(-scale.rank, 0), epsilon), scale, None)


@rule("GroupNorm")
def _group_norm(
    g: Builder, x: Tensor, groups: int, scale: Tensor, bias: Tensor, epsilon: float
) -> Tensor:
    grouped = layout.reshape(g, _widened(g, x), (g.length(x, 0), groups, -1))
    normal = layout.reshape(g, _standardized(g, grouped, [-1], epsilon), g.lengths(x))
    return _affine(g, normal, per_channel(g, scale, x.rank), per_channel(g, bias, x.rank))


@rule("L2Normalize")
def _unit_length(g: Builder, x: Tensor, *, axis: Sequence[int], epsilon: float) -> Tensor:
    squares = reduce("ReduceSum", g, g.op("Mul", x, x), axis, keep_dims=True)
    return g.op("Div", x, g.op("Sqrt", g.op("Max", squares, g.cast(epsilon, x.dtype))))
