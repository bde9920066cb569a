"""Resizing of images."""

from __future__ import annotations

from collections.abc import Sequence

from splitv_onnx.converters._mindir.builder import (
    FLOAT,
    Builder,
    Index,
    Tensor,
    UnsupportedError,
)
from splitv_onnx.converters._mindir.rules.table import rule


def _resize(g: Builder, x: Tensor, size: Tensor | Sequence[Index], **attributes: str) -> Tensor:
    lengths = (g.length(x, 0), g.length(x, 1), *g.items(size))
    return g.op("Resize", x, None, None, g.vector(lengths), shape=g.dims(lengths), **attributes)


def _coordinates(align_corners: bool, half_pixel_centers: bool) -> dict[str, str]:
    plain = "half_pixel" if half_pixel_centers else "asymmetric"
    return {"coordinate_transformation_mode": "align_corners" if align_corners else plain}


@rule("ResizeNearestNeighbor ResizeNearestNeighborV2")
def _nearest(
    g: Builder,
    x: Tensor,
    size: Sequence[Index],
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    rounding = "round_prefer_ceil" if align_corners or half_pixel_centers else "floor"
    coordinates = _coordinates(align_corners, half_pixel_centers)
    return _resize(g, x, size, mode="nearest", nearest_mode=rounding, **coordinates)


@rule("ResizeBilinearV2")
def _linear(
    g: Builder, x: Tensor, size: Sequence[Index], align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    return _resize(g, x, size, mode="linear", **_coordinates(align_corners, half_pixel_centers))


def _by_scales(g: Builder, x: Tensor, scales: Sequence[float], **attributes: str) -> Tensor:
    return g.op("Resize", x, None, g.vector([1, 1, *scales], FLOAT), **attributes)


@rule("UpsampleNearest1D UpsampleNearest2D UpsampleNearest3D")
def _upsample_nearest(
    g: Builder, x: Tensor, size: Sequence[Index] | None, scales: Sequence[float]
) -> Tensor:
    if size is not None:
        return _nearest(g, x, size)
    return _by_scales(g, x, scales, nearest_mode="floor", **_coordinates(False, False))


@rule("UpsampleLinear1D UpsampleBilinear2D UpsampleTrilinear3D")
def _upsample_linear(
    g: Builder,
    x: Tensor,
    size: Sequence[Index] | None,
    scales: Sequence[float],
    align_corners: bool,
) -> Tensor:
    if size is not None:
        return _linear(g, x, size, align_corners, half_pixel_centers=True)
    if align_corners and not all(float(scale).is_integer() for scale in scales):
        raise UnsupportedError("align_corners with a fractional scale")
    return _by_scales(g, x, scales, mode="linear", **_coordinates(align_corners, True))
