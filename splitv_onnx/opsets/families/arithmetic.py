"""Elementwise arithmetic, casts, and Gemm."""

import functools

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.opsets.arguments import dropping
from splitv_onnx.opsets.site import CannotMove, Moves, Site

_CLIPPED_AT_11 = (ir.DataType.FLOAT, ir.DataType.FLOAT16, None)


def _clip_up(s: Site) -> None:
    for position, name in enumerate(("min", "max"), 1):
        if (bound := s.pop(name)) is not None:
            with np.errstate(over="ignore"):  # The usual "no bound" is past float16's range.
                s.set_input(position, s.number(bound, s.dtype()))


def _clip_down(s: Site) -> None:
    given = {n: s.known(at) for at, n in enumerate(("min", "max"), 1) if s.input(at) is not None}
    bounds = {name: float(bound.item()) for name, bound in given.items() if bound is not None}
    if len(bounds) < len(given) or bounds.get("min", -np.inf) > bounds.get("max", np.inf):
        return _clip_in_two(s)
    for name, bound in bounds.items():
        s.set(name, bound)
    s.set_input(2, None)
    return s.set_input(1, None)


def _clip_in_two(s: Site) -> None:
    result, dtype = s.data, facts.dtype_of(s.data)
    if dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE):
        _spell_out_bounds(s, float(dtype.max))
    for position, op_type in enumerate(("Max", "Min"), 1):
        if (bound := s.input(position)) is not None:
            result = s.b.op(op_type, result, bound)
    s.give(result)


def _spell_out_bounds(s: Site, largest: float) -> None:
    """A bound that is left out is the largest finite number, which an infinity becomes."""
    for position, bound in enumerate((-largest, largest), 1):
        if s.input(position) is None:
            s.set_input(position, s.number(bound, s.dtype()))


def _clip_of_halves(s: Site) -> None:
    """Before opset 12, onnxruntime clips float16 as float32, and so keeps an infinity."""
    if facts.dtype_of(s.data) == ir.DataType.FLOAT16:
        _spell_out_bounds(s, np.inf)


def _clip_of_few_types(s: Site) -> None:
    if facts.dtype_of(s.data) == ir.DataType.FLOAT16:
        _spell_out_bounds(s, float(ir.DataType.FLOAT16.max))
    if facts.dtype_of(s.data) not in _CLIPPED_AT_11:
        _clip_in_two(s)


def _extreme_of_floats(s: Site) -> None:
    """Max and Min take integers only from opset 12."""
    dtype = facts.dtype_of(s.data)
    if dtype is not None and dtype.is_integer():
        wins = "Greater" if s.node.op_type == "Max" else "Less"

        def choose(one: ir.Value, other: ir.Value) -> ir.Value:
            return s.b.op("Where", s.b.op(wins, one, other), one, other)

        s.give(functools.reduce(choose, filter(None, s.node.inputs)))


def _without_broadcasting(s: Site) -> None:
    if not all(facts.same_shape(s.data, value) for value in s.node.inputs if value):
        raise CannotMove("it cannot broadcast there, and its inputs' shapes may differ")


def _power_of_one_type(s: Site) -> None:
    base, exponent = facts.dtype_of(s.data), facts.dtype_of(s.operand(1))
    if base is None or exponent in (None, base) or not base.is_floating_point():
        return
    known = s.known(1)
    if known is not None and np.array_equal(known.astype(base.numpy()), known):
        s.set_input(1, s.b.constant(known.astype(base.numpy())))
    else:
        wide = (s.b.op("Cast", value, to=ir.DataType.DOUBLE) for value in s.node.inputs)
        s.become("Cast", s.b.op("Pow", *wide), to=base)


def _remainder_of_integers(s: Site) -> None:
    if not s.get("fmod") and not s.dtype().is_integer():
        raise CannotMove("there it takes floats only with fmod")


def _cast_like(s: Site) -> None:
    dtype, stored = s.dtype(1), facts.stored_tensor(s.data)
    # Function bodies give each of their numbers its type in this way.
    is_number = stored is not None and stored.size == 1 and stored.dtype.is_floating_point()
    if is_number and dtype.is_floating_point() and not s.node.outputs[0].is_graph_output():
        with np.errstate(over="ignore"):
            number = s.constant(0, "input").astype(dtype.numpy())
        return s.become("Constant", value=ir.Tensor(number))
    return s.become("Cast", s.data, to=dtype)


def _gemm_with_bias(s: Site) -> None:
    if s.input(2) is None:
        s.set_input(2, s.number([0], s.dtype()))
        s.pop("beta")


UP: Moves = {("Clip", 11): _clip_up, ("Clip", 12): _clip_of_halves}
DOWN: Moves = {
    **{(op_type, 8): _without_broadcasting for op_type in ("Max", "Mean", "Min", "Sum")},
    # These act only on types that the older version lacks anyway.
    **{(op_type, 19): dropping("saturate") for op_type in ("Cast", "CastLike")},
    **{(op_type, 24): dropping("round_mode") for op_type in ("Cast", "CastLike")},
    ("CastLike", 15): _cast_like,
    ("Clip", 11): _clip_down,
    ("Clip", 12): _clip_of_few_types,
    ("Gemm", 11): _gemm_with_bias,
    ("Max", 12): _extreme_of_floats,
    ("Min", 12): _extreme_of_floats,
    ("Mod", 28): _remainder_of_integers,
    ("Pow", 12): _power_of_one_type,
}
