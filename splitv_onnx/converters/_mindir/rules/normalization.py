"""Normalization layers, as they run in evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import layout, windows
from splitv_onnx.converters._mindir.rules.matrices import per_channel
from splitv_onnx.converters._mindir.rules.reductions import reduce
from splitv_onnx.converters._mindir.rules.statistics import widened
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import Tensor, UnsupportedError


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
    return _affine(g, _standardized(g, widened(g, x), axes, epsilon), scale, bias)


@rule("LayerNormExt")
def _layer_norm_ext(
    g: Builder, x: Tensor, shape: Sequence[int], scale: Tensor, bias: Tensor, epsilon: float
) -> Tensor:
    return _layer_norm(g, x, scale, bias, -len(shape), -len(shape), epsilon)


@rule("RmsNorm")
def _rms_norm(g: Builder, x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
    return _affine(g, _unit_power(g, widened(g, x), range(-scale.rank, 0), epsilon), scale, None)


@rule("GroupNorm")
def _group_norm(
    g: Builder, x: Tensor, groups: int, scale: Tensor, bias: Tensor, epsilon: float
) -> Tensor:
    grouped = layout.reshape(g, widened(g, x), (g.length(x, 0), groups, -1))
    normal = layout.reshape(g, _standardized(g, grouped, [-1], epsilon), g.lengths(x))
    return _affine(g, normal, per_channel(g, scale, x.rank), per_channel(g, bias, x.rank))


@rule("InstanceNorm", ignoring="momentum")
def _instance_norm(
    g: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
) -> Tensor:
    """It normalizes by the input's own statistics in evaluation too, and only writes the others."""
    normal = _standardized(g, widened(g, x), range(2, x.rank), epsilon)
    return _affine(g, normal, per_channel(g, scale, x.rank), per_channel(g, bias, x.rank))


@rule("LRN", norm_region=["ACROSS_CHANNELS"])
def _local_response(
    g: Builder, x: Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Tensor:
    size = 2 * depth_radius + 1  # ONNX scales the mean of the squares, and MindSpore their sum.
    return g.op("LRN", x, size=size, bias=float(bias), alpha=float(alpha * size), beta=float(beta))
