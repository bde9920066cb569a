"""Pools, and RoiAlign."""

from splitv_onnx.graph import facts
from splitv_onnx.opsets.site import CannotMove, Moves, Site


def _undilated(s: Site) -> None:
    if set(s.get("dilations", ())) <= {1}:
        s.pop("dilations")


def _average_down(s: Site) -> None:
    _undilated(s)
    pairs = zip(s.get("strides", ()), s.get("kernel_shape", ()), strict=False)
    if s.get("auto_pad", "").startswith("SAME") and any(stride > size for stride, size in pairs):
        raise CannotMove("there a stride past its kernel may need a negative padding")


def _without_indices(s: Site) -> None:
    if s.drop_unread_outputs():
        s.pop("storage_order")


def _counting_every_window(s: Site) -> None:
    """Before opset 22 inference counts a last window in the padding, which runtimes leave out."""
    if not s.get("ceil_mode"):
        return
    kernel = s.get("kernel_shape", ())
    count = len(kernel)
    strides, dilations = (s.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = s.get("pads") or [0] * 2 * count
    for at, (size, stride, dilation) in enumerate(zip(kernel, strides, dilations, strict=False)):
        reach, (before, after) = (size - 1) * dilation + 1, pads[at::count]
        length = facts.dim_of(s.data, 2 + at)
        if not isinstance(length, int):
            continue  # Inference then gives no length to be wrong about.
        if -(-(length + before + after - reach) // stride) * stride >= length + before:
            raise CannotMove("there its last window, which starts in the padding, would count")


def _align_up(s: Site) -> None:
    s.set("coordinate_transformation_mode", "output_half_pixel")


def _align_down(s: Site) -> None:
    if s.pop("coordinate_transformation_mode") != "output_half_pixel":
        raise CannotMove("that opset has no half_pixel coordinates")


UP: Moves = {("RoiAlign", 16): _align_up}
DOWN: Moves = {
    **{(f"{kind}Pool", 22): _counting_every_window for kind in ("Average", "Lp", "Max")},
    ("AveragePool", 19): _average_down,
    ("LpPool", 18): _undilated,
    ("MaxPool", 8): _without_indices,
    ("MaxPool", 10): _undilated,
    ("RoiAlign", 16): _align_down,
}
