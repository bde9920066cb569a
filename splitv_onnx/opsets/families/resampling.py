"""Resize, Upsample and GridSample."""

import onnx_ir as ir

from splitv_onnx.opsets.arguments import refusing, spread, to_attributes
from splitv_onnx.opsets.old_resize import COORDINATES, ROI, SCALES, SIZES, is_given, resize_to_10
from splitv_onnx.opsets.site import CannotMove, Moves, Site

_FLOAT = ir.DataType.FLOAT
_GRID_MODES = {"bilinear": "linear", "bicubic": "cubic"}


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
        attributes = {COORDINATES: "asymmetric", "mode": mode, "nearest_mode": rounding}
        result = b.op("Resize", result, None, each, **attributes)
    s.give(result)


def _resize_from_11(s: Site) -> None:
    refusing(COORDINATES, "tf_half_pixel_for_nn")(s)
    has_sizes = is_given(s, SIZES) and not is_given(s, SCALES)
    s.set_input(SCALES if has_sizes else SIZES, None)
    if not is_given(s, ROI):
        s.set_input(ROI, None)


def _resize_to_11(s: Site) -> None:
    for position in (ROI, SCALES):
        if s.input(position) is None:
            s.set_input(position, s.number([], _FLOAT))


def _resize_on_all_axes(s: Site) -> None:
    if not is_given(s, SIZES):
        s.pop("keep_aspect_ratio_policy")
    axes = list(s.pop("axes", ()))
    if not axes:
        return
    b, rank = s.b, s.rank()
    if is_given(s, ROI):
        whole = s.number([0] * rank + [1] * rank, s.dtype(ROI))
        s.set_input(ROI, spread(s, s.operand(ROI), axes, whole, parts=2))
    if is_given(s, SIZES):
        s.set_input(SIZES, spread(s, s.operand(SIZES), axes, b.op("Shape", s.data)))
    else:
        s.set_input(SCALES, spread(s, s.operand(SCALES), axes, s.number([1] * rank, _FLOAT)))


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
    ("Resize", 11): resize_to_10,
    ("Resize", 13): _resize_to_11,
    ("Resize", 18): _resize_on_all_axes,
    ("Resize", 19): refusing(COORDINATES, "half_pixel_symmetric"),
    ("Upsample", 9): to_attributes("scales"),
}
