"""Ops that measure, reshape, cut or pad a tensor."""

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.integers import dims_in
from splitv_onnx.opsets.arguments import (
    from_the_front,
    refusing,
    spread,
    to_attributes,
    to_inputs,
)
from splitv_onnx.opsets.site import CannotMove, Moves, Site, front
from splitv_onnx.spec import INT64_MAX

_BOUNDS = ("starts", "ends", "axes")


def _whole_shape(s: Site) -> None:
    start, end = s.pop("start", 0), s.pop("end", INT64_MAX)
    if (start, end) != (0, INT64_MAX):
        s.b.slice(s.b.op("Shape", s.data), 0, start, end, s.node.outputs[0])


def _reshape_without_allowzero(s: Site) -> None:
    """Before opset 14 a 0 in the shape copies the input's length on that axis."""
    if not s.pop("allowzero"):
        return
    b, shape = s.b, s.operand(1)
    dims, source = dims_in(shape), facts.shape_of(s.data) or ()
    if dims is None:
        raise CannotMove("it has allowzero, and the rank of its result is unknown")
    copied = [*source, *[None] * len(dims)]
    # Beside a -1, allowzero allows no 0.
    if -1 in dims or all(
        (isinstance(dim, int) and dim > 0) or symbols.vanishes_with(length, dim)
        for dim, length in zip(dims, copied, strict=False)
    ):
        return
    # Repeating the data 0 times wherever the shape has a 0 leaves a 0 there to be copied.
    column = b.op("Reshape", s.data, b.integers([-1] + [1] * (len(dims) - 1)))
    repeats = b.op("Cast", b.op("Cast", shape, to=ir.DataType.BOOL), to=ir.DataType.INT64)
    s.set_input(0, b.op("Tile", column, repeats))


def _slice_without_steps(s: Site) -> None:
    if s.input(4) is not None and (s.constant(4, "steps") != 1).any():
        raise CannotMove("that opset has no steps")
    s.set_input(4, None)
    to_attributes(*_BOUNDS)(s)


def _slice_from_the_front(s: Site) -> None:
    axes = None if s.input(3) is None else s.known(3)
    if axes is not None and (axes < 0).any():
        s.set_input(3, s.number([front(axis, s.rank()) for axis in axes.tolist()], s.dtype(3)))


def _pad_up(s: Site) -> None:
    to_inputs("pads")(s)
    value = s.pop("value", 0.0)
    if value or np.signbit(value):
        s.set_input(2, s.number(value, s.dtype()))


def _pad_down(s: Site) -> None:
    if s.input(2) is not None:
        value = float(s.constant(2, "constant_value").item())
        if not np.array_equal(float(np.float32(value)), value, equal_nan=True):
            raise CannotMove("there its value is a float32")
        s.set("value", value)
        s.set_input(2, None)
    to_attributes("pads")(s)


def _pad_on_all_axes(s: Site) -> None:
    if s.input(3) is not None:
        none = s.b.integers([0] * 2 * s.rank())
        s.set_input(1, spread(s, s.operand(1), s.constant(3, "axes").tolist(), none, parts=2))
        s.set_input(3, None)


UP: Moves = {
    ("Pad", 11): _pad_up,
    ("Slice", 10): to_inputs(*_BOUNDS),
    ("Squeeze", 13): to_inputs("axes"),
    ("Unsqueeze", 13): to_inputs("axes"),
}
DOWN: Moves = {
    ("Concat", 11): from_the_front("axis"),
    ("Flatten", 11): from_the_front("axis"),
    ("Pad", 11): _pad_down,
    ("Pad", 18): _pad_on_all_axes,
    ("Pad", 19): refusing("mode", "wrap"),
    ("Reshape", 14): _reshape_without_allowzero,
    ("Shape", 15): _whole_shape,
    ("Slice", 10): _slice_without_steps,
    ("Slice", 11): _slice_from_the_front,
    ("Squeeze", 11): from_the_front("axes"),
    ("Squeeze", 13): to_attributes("axes"),
    ("Unsqueeze", 11): from_the_front("axes", new_axes=True),
    ("Unsqueeze", 13): to_attributes("axes"),
}
