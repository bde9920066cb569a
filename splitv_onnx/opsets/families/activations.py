"""Softmax and its kin, and Dropout."""

from splitv_onnx.graph import facts
from splitv_onnx.opsets.arguments import from_the_front
from splitv_onnx.opsets.site import CannotMove, Moves, Site, front

_NORMALIZING = ("Hardmax", "LogSoftmax", "Softmax")


def _is_last(s: Site, axis: int) -> bool:
    return facts.front_axis(s.data, axis) == facts.front_axis(s.data, -1)


def _to_one_axis(s: Site) -> None:
    """Before opset 13 these ops span every axis from theirs on."""
    axis = s.get("axis", 1)
    if _is_last(s, axis):
        return s.set("axis", axis)
    b = s.b
    rows = b.op(s.node.op_type, b.op("Flatten", s.data, axis=axis), axis=1)
    return s.become("Reshape", rows, b.op("Shape", s.data), allowzero=1)


def _from_one_axis(s: Site) -> None:
    axis = s.get("axis", -1)
    if _is_last(s, axis):
        return s.set("axis", facts.front_axis(s.data, axis))
    b, swap = s.b, list(range(s.rank()))
    axis = front(axis, len(swap))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    result = b.op(s.node.op_type, b.op("Transpose", s.data, perm=swap), axis=len(swap) - 1)
    return s.become("Transpose", result, perm=swap)


def _dropout(s: Site) -> None:
    """At inference it passes its input on, whatever the ratio."""
    if not s.drop_unread_outputs():
        raise CannotMove("its mask is read, which differs between the opsets")
    if s.input(2) is not None and s.constant(2, "training_mode").any():
        raise CannotMove("that opset has no training mode")
    s.set_input(2, None)
    s.set_input(1, None)
    s.node.attributes.clear()


_DROPOUT: Moves = {("Dropout", 10): _dropout, ("Dropout", 12): _dropout}
UP: Moves = {(op_type, 13): _to_one_axis for op_type in _NORMALIZING} | _DROPOUT
DOWN: Moves = {
    **{(op_type, 13): _from_one_axis for op_type in _NORMALIZING},
    **{(op_type, 11): from_the_front("axis") for op_type in _NORMALIZING},
    **_DROPOUT,
}
