"""Resize at opset 10, which takes only scales, and has one way to place its pixels.

A nearest Resize only picks pixels. Where opset 10 would pick others, a Gather picks them.
"""

from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.integers import dims_in
from splitv_onnx.opsets.site import CannotMove, Site
from splitv_onnx.spec import Dim

COORDINATES = "coordinate_transformation_mode"
ROI, SCALES, SIZES = 1, 2, 3

_HALF, _ONE = np.float32(0.5), np.float32(1)
_LONGEST_LISTED_AXIS = 2**20
_ROUNDINGS = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda places: np.ceil(places.astype(np.float64) - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places.astype(np.float64) + 0.5),
}


def is_given(s: Site, position: int) -> bool:
    """At opset 11, an empty tensor stands for an input that is left out."""
    value = s.input(position)
    return value is not None and facts.shape_of(value) != (0,)


def resize_to_10(s: Site) -> None:
    mode, coordinates = s.get("mode", "nearest"), s.get(COORDINATES, "half_pixel")
    if mode == "nearest" and coordinates != "tf_crop_and_resize":
        scales = _pick_pixels(s, coordinates, s.get("nearest_mode", "round_prefer_floor"))
    elif mode != "linear" or coordinates != "asymmetric":
        raise CannotMove("there it is nearest, or linear in asymmetric coordinates")
    elif not is_given(s, SIZES):
        scales = s.operand(SCALES)
    elif all(_gives(*axis) for axis in _axes(s)):
        scales = s.number([float(scale) for _, _, scale in _axes(s)], ir.DataType.FLOAT)
    else:
        raise CannotMove("there it takes scales, and none gives these sizes")
    for position, value in ((SIZES, None), (SCALES, None), (ROI, scales)):
        s.set_input(position, value)
    s.node.attributes.clear()
    s.set("mode", mode)


def _axes(s: Site) -> list[tuple[Dim, Dim, np.float32]]:
    """Give each axis's length before and after, and its scale as onnxruntime has it."""
    if not is_given(s, SIZES):
        scales = s.constant(SCALES, "scales").astype(np.float32)
        shape = facts.shape_of(s.data) or (None,) * len(scales)
        return [
            (old, int(scale * np.float32(old)) if isinstance(old, int) else None, scale)
            for old, scale in zip(shape, scales, strict=True)
        ]
    axes: list[tuple[Dim, Dim, np.float32]] = []
    sizes, lengths = dims_in(s.operand(SIZES)) or (None,), facts.shape_of(s.data) or (None,)
    for old, new in zip(lengths, sizes, strict=False):
        if isinstance(old, int) and isinstance(new, int) and old and new:
            axes.append((old, new, np.float32(new) / np.float32(old)))
        elif isinstance(factor := symbols.divide(new, old), int) and factor:
            axes.append((old, new, np.float32(factor)))
        else:
            raise CannotMove("there it takes scales, and its sizes are no fixed multiples")
    return axes


def _gives(old: Dim, new: Dim, scale: np.float32) -> bool:
    return not isinstance(old, int) or int(scale * np.float32(old)) == new


def _pick_pixels(s: Site, coordinates: str, rounding: str) -> ir.Value:
    """Gather on the axes where opset 10 would differ, and give the scales for the others."""
    axes, scales = _axes(s), []
    # onnxruntime copies a tensor whose shape stays, whatever the scales.
    stays = all(scale == 1 or (isinstance(old, int) and old == new) for old, new, scale in axes)
    for axis, (old, new, scale) in enumerate(axes):
        is_static = isinstance(old, int) and isinstance(new, int)
        if stays or scale == 1:
            scale = _ONE
        elif not (_always_agree(scale, coordinates, rounding) and _gives(old, new, scale)) or (
            is_static and old == new
        ):
            if not isinstance(old, int) or not isinstance(new, int) or new > _LONGEST_LISTED_AXIS:
                raise CannotMove("there it picks other pixels, and the axis is not static")
            picks = _picks(old, new, scale, coordinates, rounding)
            at_10 = _picks(old, new, scale, "asymmetric", _rounding_at_10(scale))
            if old == new or not _gives(old, new, scale) or (picks != at_10).any():
                s.set_input(0, s.b.op("Gather", s.data, s.b.constant(picks), axis=axis))
                scale = _ONE
        scales.append(float(scale))
    return s.number(scales, ir.DataType.FLOAT)


def _rounding_at_10(scale: np.float32) -> str:
    return "floor" if scale > 1 else "ceil"


def _always_agree(scale: np.float32, coordinates: str, rounding: str) -> bool:
    """Tell whether opset 10 picks the same pixels on an axis of any length."""
    if coordinates == "asymmetric":
        halves = scale < 1 and np.frexp(scale)[0] == _HALF
        doubles = scale == 2 and rounding == "round_prefer_floor"
        return bool(rounding == _rounding_at_10(scale) or halves or doubles)
    repeats = rounding == "floor" if coordinates == "tf_half_pixel_for_nn" else "round" in rounding
    return repeats and float(scale).is_integer() and coordinates != "align_corners"


def _picks(
    old: int, new: int, scale: np.float32, coordinates: str, rounding: str
) -> npt.NDArray[Any]:
    """Give each new pixel's source. Ties fall as in onnxruntime, which works in float32."""
    at = np.arange(new, dtype=np.float32)
    centred = (at + _HALF) / scale
    places = {
        "asymmetric": at / scale,
        "align_corners": at * np.float32(old - 1) / np.float32(max(new - 1, 1)),
        "half_pixel": centred - _HALF,
        "pytorch_half_pixel": centred - _HALF if new > 1 else at,
        "tf_half_pixel_for_nn": centred,
    }[coordinates]
    picks: npt.NDArray[Any] = np.clip(_ROUNDINGS[rounding](places), 0, old - 1)  # type: ignore[operator]
    return picks.astype(np.int64)
