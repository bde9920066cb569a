"""QuantizeLinear and DequantizeLinear."""

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.opsets.arguments import dropping
from splitv_onnx.opsets.site import CannotMove, Move, Moves, Site, front


def _is_per_tensor(s: Site) -> bool:
    return facts.shape_of(s.operand(1)) in ((), (1,))


def _per_tensor(s: Site) -> None:
    if not _is_per_tensor(s):
        raise CannotMove("there it has one scale for the whole tensor")
    s.node.attributes.pop("axis", None)
    for position in (1, 2):
        if (value := s.input(position)) is not None and facts.rank_of(value):
            known = s.known(position)
            squeezed = s.b.op("Squeeze", value) if known is None else s.b.constant(known.squeeze())
            s.set_input(position, squeezed)


def _dequantize(s: Site) -> None:
    """A scale for each position along an axis becomes plain arithmetic, which is as exact."""
    if _is_per_tensor(s):
        return _per_tensor(s)
    b, rank = s.b, s.rank()
    later = range(1, rank - front(s.get("axis", 1), rank))

    def aligned(value: ir.Value) -> ir.Value:
        return b.with_axes("Unsqueeze", value, later) if later else value

    if s.rank(1) != 1:
        raise CannotMove("its scale is no vector")
    steps = b.op("Cast", s.data, to=ir.DataType.FLOAT)
    if (zero := s.input(2)) is not None:
        steps = b.op("Sub", steps, aligned(b.op("Cast", zero, to=ir.DataType.FLOAT)))
    return s.become("Mul", steps, aligned(s.operand(1)))


def _typed_by_zero_point(s: Site) -> None:
    dtype = ir.DataType(s.pop("output_dtype", 0))
    if s.input(2) is None and dtype not in (ir.DataType.UNDEFINED, ir.DataType.UINT8):
        s.set_input(2, s.b.constant(np.zeros(s.constant(1, "scale").shape, dtype.numpy())))


def _typed_by_scale(name: str) -> Move:
    def step(s: Site) -> None:
        if s.get(name) and s.get(name) == s.dtype(1):
            s.pop(name)

    return step


UP: Moves = {}
DOWN: Moves = {
    ("DequantizeLinear", 13): _dequantize,
    ("DequantizeLinear", 23): _typed_by_scale("output_dtype"),
    ("QuantizeLinear", 13): _per_tensor,
    ("QuantizeLinear", 19): dropping("saturate"),
    ("QuantizeLinear", 21): _typed_by_zero_point,
    ("QuantizeLinear", 23): _typed_by_scale("precision"),
}
