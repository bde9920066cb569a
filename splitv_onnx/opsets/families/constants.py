"""Constant: before opset 12 it is always a tensor, and before 9 a floating-point one."""

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.opsets.site import CannotMove, Moves, Site


def _as_tensor(s: Site) -> None:
    (name,) = s.node.attributes or ("value",)
    if name in ("value", "sparse_value"):
        return
    given = s.get(name)
    stored = facts.stored_tensor(s.node.outputs[0]) or ir.StringTensor(
        np.char.encode(np.array(given, str))
    )
    s.pop(name)
    s.set("value", stored)


def _as_floats(s: Site) -> None:
    stored = facts.stored_tensor(s.node.outputs[0])
    if stored is None or stored.dtype.is_floating_point() or stored.dtype.is_string():
        return
    doubles = stored.numpy().astype(np.float64)
    if np.abs(doubles).max(initial=0) < 2**53:
        s.become("Cast", s.b.constant(doubles), to=stored.dtype)
    elif (exact := s.b.constant(stored.numpy())).producer() is None:
        s.give(exact)
    else:
        raise CannotMove("there it is a float, which cannot hold its value")


UP: Moves = {}
DOWN: Moves = {("Constant", 9): _as_floats, ("Constant", 12): _as_tensor}
