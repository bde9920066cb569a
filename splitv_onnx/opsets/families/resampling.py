"""Resize, Upsample and GridSample."""

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.opsets.arguments import refusing, spread, to_attributes
from splitv_onnx.opsets.site import CannotMove, Moves, Site

_FLOAT = ir.DataType.FLOAT
_COORDINATES = "coordinate_transformation_mode"
_ROI, _SCALES, _SIZES = 1, 2, 3
_GRID_MODES = {"bilinear": "linear", "bicubic": "cubic"}


def _is_given(s: Site, position: int) -> bool:
    """At opset 11, an empty tensor stands for an input that is left out."""
    value = s.input(position)
    return value is not None and facts.shape_of(value) != (0,)


def _scales_to_input(s: Site) -> None:
    s.set_input(1, s.number(s.pop("scales", ()), _FLOAT))


def _upsample_to_resize(s: Site) -> None:
    s.node.op_type = "Resize"


def _resize_to_upsample(s: Site) -> None:
    if (s.constant(1, "scales") < 1).any():
        raise CannotMove("that opset can only enlarge")
    s.node.op_type = "Upsample"


def _resize_from_10(s: Site) -> None:
    """At opset 10 the nearest pixel is the one before where an axis grows, and else the next."""
    b, scales, known = s.b, s.operand(1), s.known(1)
    mode, result = s.get("mode", "nearest"), s.data
    if mode != "nearest":
        passes = {"floor": scales}
    elif known is not None and (known.min(initial=1) >= 1 or known.max(initial=1) <= 1):
        passes = {"floor" if known.min(initial=1) >= 1 else "ceil": scales}
    else:
        one = s.number(1, _FLOAT)
        passes = {"ceil": b.op("Min", scales, one), "floor": b.op("Max", scales, one)}
    for rounding, each in passes.items():
        attributes = {_COORDINATES: "asymmetric", "mode": mode, "nearest_mode": rounding}
        result = b.op("Resize", result, None, each, **attributes)
    s.give(result)


def _resize_to_10(s: Site) -> None:
    mode = s.get("mode", "nearest")
    if s.get(_COORDINATES) != "asymmetric" or mode == "cubic" or _is_given(s, _SIZES):
        raise CannotMove("there it is nearest or linear, by scales, in asymmetric coordinates")
    if mode == "nearest":
        scales = s.constant(_SCALES, "scales")
        roundings = set(np.where(scales[scales != 1] > 1, "floor", "ceil"))
        if not roundings <= {s.get("nearest_mode")}:
            raise CannotMove("there it rounds down where it enlarges, and else up")
    s.set_input(1, s.operand(_SCALES))
    s.set_input(_SIZES, None)
    s.set_input(_SCALES, None)
    s.node.attributes.clear()
    s.set("mode", mode)


def _resize_from_11(s: Site) -> None:
    refusing(_COORDINATES, "tf_half_pixel_for_nn")(s)
    has_sizes = _is_given(s, _SIZES) and not _is_given(s, _SCALES)
    s.set_input(_SCALES if has_sizes else _SIZES, None)
    if not _is_given(s, _ROI):
        s.set_input(_ROI, None)


def _resize_to_11(s: Site) -> None:
    for position in (_ROI, _SCALES):
        if s.input(position) is None:
            s.set_input(position, s.number([], _FLOAT))


def _resize_on_all_axes(s: Site) -> None:
    if not _is_given(s, _SIZES):
        s.pop("keep_aspect_ratio_policy")
    axes = list(s.pop("axes", ()))
    if not axes:
        return
    b, rank = s.b, s.rank()
    if _is_given(s, _ROI):
        whole = s.number([0] * rank + [1] * rank, s.dtype(_ROI))
        s.set_input(_ROI, spread(s, s.operand(_ROI), axes, whole, parts=2))
    if _is_given(s, _SIZES):
        s.set_input(_SIZES, spread(s, s.operand(_SIZES), axes, b.op("Shape", s.data)))
    else:
        s.set_input(_SCALES, spread(s, s.operand(_SCALES), axes, s.number([1] * rank, _FLOAT)))


def _grid_up(s: Site) -> None:
    mode = s.get("mode", "bilinear")
    s.set("mode", _GRID_MODES.get(mode, mode))


def _grid_down(s: Site) -> None:
    if s.rank() != 4:
        raise CannotMove("there it samples only images")
    mode = s.get("mode", "linear")
    s.set("mode", next((old for old, new in _GRID_MODES.items() if new == mode), mode))


UP: Moves = {
    ("GridSample", 20): _grid_up,
    ("Resize", 11): _resize_from_10,
    ("Resize", 13): _resize_from_11,
    ("Upsample", 9): _scales_to_input,
    ("Upsample", 10): _upsample_to_resize,
}
DOWN: Moves = {
    ("GridSample", 20): _grid_down,
    ("Resize", 10): _resize_to_upsample,
    ("Resize", 11): _resize_to_10,
    ("Resize", 13): _resize_to_11,
    ("Resize", 18): _resize_on_all_axes,
    ("Resize", 19): refusing(_COORDINATES, "half_pixel_symmetric"),
    ("Upsample", 9): to_attributes("scales"),
}
