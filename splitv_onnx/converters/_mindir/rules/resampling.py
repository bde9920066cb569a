"""Resizing of images, and sampling at given places."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from splitv_onnx.converters._mindir.builder import LATER_OPSET, Builder
from splitv_onnx.converters._mindir.rules import creation, layout, scalars
from splitv_onnx.converters._mindir.rules.arithmetic import where
from splitv_onnx.converters._mindir.rules.reductions import reduce
from splitv_onnx.converters._mindir.rules.statistics import widened
from splitv_onnx.converters._mindir.rules.table import meaning, rule
from splitv_onnx.converters._mindir.tensors import (
    DOUBLE,
    FLOAT,
    INT64,
    Index,
    Tensor,
    UnsupportedError,
)

Lengths: TypeAlias = Tensor | Sequence[Index]
_SHARES, _TAPS = 1024, (-1, 0, 1, 2)


def _resize(g: Builder, x: Tensor, size: Lengths, **attributes: Any) -> Tensor:
    lengths = (g.length(x, 0), g.length(x, 1), *g.items(size))
    return g.op("Resize", x, None, None, g.vector(lengths), shape=g.dims(lengths), **attributes)


def _coordinates(align_corners: bool, half_pixel_centers: bool) -> dict[str, str]:
    plain = "half_pixel" if half_pixel_centers else "asymmetric"
    return {"coordinate_transformation_mode": "align_corners" if align_corners else plain}


def _step(g: Builder, length: Index, size: Index, align_corners: bool) -> Tensor:
    """Give the distance between two results on the source's axis, in MindSpore's float32."""
    if align_corners:
        length, size = scalars.add(g, length, -1), scalars.larger(g, scalars.add(g, size, -1), 1)
    return g.math("Div", g.cast(length, FLOAT), size)


def _nearest_along(
    g: Builder, x: Tensor, axis: int, size: Index, step: Tensor, before: float, after: float
) -> Tensor:
    """Runtimes divide where MindSpore multiplies, and so round other positions up. Gather them."""
    places = g.cast(creation.count(g, size), FLOAT)
    places = g.op("Mul", g.math("Add", places, before) if before else places, step)
    places = g.cast(g.math("Add", g.cast(places, DOUBLE), after) if after else places, INT64)
    return g.op(
        "Gather", x, g.math("Min", places, scalars.add(g, g.length(x, axis), -1)), axis=axis
    )


def _repeated(g: Builder, x: Tensor, factors: Sequence[Any]) -> Tensor | None:
    """Write a plain Resize if it is exact, as it is for whole factors whose reciprocals are."""
    if not all(factor in (1, 2, 4, 8, 16, 32, 64) for factor in factors):
        return None
    scales = [1, 1, *map(int, factors)]
    shape = [g.algebra.product(pair) for pair in zip(x.shape, scales, strict=True)]
    attributes = {"nearest_mode": "floor", **_coordinates(False, False)}
    return g.op("Resize", x, None, g.vector(scales, FLOAT), shape=shape, **attributes)


@rule("ResizeNearestNeighborV2", format=["NCHW"])
def _nearest(
    g: Builder,
    x: Tensor,
    size: Lengths,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    sizes = g.items(size)
    pairs = zip(g.dims(sizes), x.shape[2:], strict=True)
    factors = [g.algebra.quotient([new], [old]) for new, old in pairs]
    if not align_corners and (y := _repeated(g, x, factors)):
        return y
    for axis, length in enumerate(sizes, start=2):
        step = _step(g, g.length(x, axis), length, align_corners)
        x = _nearest_along(g, x, axis, length, step, half_pixel_centers / 2, align_corners / 2)
    return x


@rule("ResizeNearestNeighbor")
def _older_nearest(
    g: Builder, x: Tensor, size: Lengths, align_corners: bool, half_pixel_centers: bool = False
) -> Tensor:
    if half_pixel_centers:
        raise UnsupportedError(
            "half_pixel_centers=True, which a CPU ignores: use ops.ResizeNearestNeighborV2"
        )
    return _nearest(g, x, size, align_corners)


def _scaled_lengths(g: Builder, x: Tensor, scales: Sequence[float]) -> list[Index]:
    lengths = (g.cast(length, DOUBLE) for length in g.lengths(x)[2:])
    products = (g.math("Mul", *pair) for pair in zip(lengths, scales, strict=True))
    return [g.items(g.cast(product, INT64))[0] for product in products]


@rule("UpsampleNearest1D UpsampleNearest2D UpsampleNearest3D")
def _upsample_nearest(
    g: Builder, x: Tensor, output_size: Lengths | None, scales: Sequence[float] | None = None
) -> Tensor:
    if output_size:
        return _nearest(g, x, output_size)
    factors = g.items(scales or ())
    if y := _repeated(g, x, factors):
        return y
    for axis, length in enumerate(_scaled_lengths(g, x, factors), start=2):
        x = _nearest_along(g, x, axis, length, g.constant(1 / factors[axis - 2], FLOAT), 0, 0)
    return x


@rule("ResizeBilinear ResizeBilinearV2")
def _linear(
    g: Builder, x: Tensor, size: Lengths, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    return _resize(g, x, size, mode="linear", **_coordinates(align_corners, half_pixel_centers))


@rule("ResizeLinear1D")
def _linear_1d(
    g: Builder, x: Tensor, size: Lengths, coordinate_transformation_mode: int | str
) -> Tensor:
    modes = {1: True, "align_corners": True, 2: False, "half_pixel": False}
    corners = meaning("coordinate_transformation_mode", coordinate_transformation_mode, modes)
    return _linear(g, x, size, corners, half_pixel_centers=True)


@rule("ResizeBicubic")
def _cubic(
    g: Builder, x: Tensor, size: Lengths, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    """MindSpore rounds each place to a 1024th, and looks its four weights up. Resize does not."""
    shares = np.linspace(0, 1, _SHARES + 1)[:, None]
    gaps, a = np.abs(shares - _TAPS), -0.5 if half_pixel_centers else -0.75
    near, far = ((a + 2) * gaps - (a + 3)) * gaps**2 + 1, a * (gaps - 1) * (gaps - 2) ** 2
    x = widened(g, x)
    table = g.constant(np.where(gaps <= 1, near, far), x.dtype)
    for axis, count in enumerate(g.items(size), start=2):
        length, half = g.length(x, axis), half_pixel_centers / 2
        centres = g.math("Add", g.cast(creation.count(g, count), FLOAT), half)
        places = g.math("Sub", g.op("Mul", centres, _step(g, length, count, align_corners)), half)
        floors = g.op("Floor", places)
        rows = g.op("Round", g.math("Mul", g.op("Sub", places, floors), _SHARES))
        weights = g.op("Gather", table, g.cast(rows, INT64))
        taps = g.op("Add", layout.unsqueeze(g, g.cast(floors, INT64), 1), g.vector(_TAPS))
        inside = g.math("Min", g.math("Max", taps, 0), scalars.add(g, length, -1))
        if half_pixel_centers:  # Then a tap beyond the edge counts for nothing.
            weights = where(g, g.op("Equal", taps, inside), weights, 0)
            weights = g.op("Div", weights, reduce("ReduceSum", g, weights, 1, keep_dims=True))
        weights = layout.unsqueeze(g, weights, -1) if axis == 2 else weights
        terms = g.op("Mul", g.op("Gather", x, inside, axis=axis), weights)
        x = reduce("ReduceSum", g, terms, axis + 1)
    return x


def _upsample(
    mode: str,
    g: Builder,
    x: Tensor,
    output_size: Lengths | None,
    scales: Sequence[float] | None = None,
    align_corners: bool = False,
) -> Tensor:
    attributes = {"mode": mode, **_coordinates(align_corners, half_pixel_centers=True)}
    if output_size:
        return _resize(g, x, output_size, **attributes)
    factors = g.items(scales or ())
    if align_corners:  # Then only the lengths count.
        return _resize(g, x, _scaled_lengths(g, x, factors), **attributes)
    return g.op("Resize", x, None, g.vector([1, 1, *factors], FLOAT), **attributes)


@rule("GridSampler2D")
def _sample(
    g: Builder,
    x: Tensor,
    grid: Tensor,
    interpolation_mode: int | str,
    padding_mode: int | str,
    align_corners: bool,
) -> Tensor:
    def named(what: str, value: int | str, names: Sequence[str]) -> str:
        return meaning(
            what, value, {key: name for k, name in enumerate(names) for key in (k, name)}
        )

    mode = named("interpolation_mode", interpolation_mode, ["bilinear", "nearest"])
    edge = named("padding_mode", padding_mode, ["zeros", "border", "reflection"])
    g.opset = LATER_OPSET
    return g.op(
        "GridSample", x, grid, mode=mode, padding_mode=edge, align_corners=int(align_corners)
    )


rule("UpsampleLinear1D UpsampleBilinear2D UpsampleTrilinear3D")(
    functools.partial(_upsample, "linear")
)
rule("UpsampleBicubic2D")(functools.partial(_upsample, "cubic"))
