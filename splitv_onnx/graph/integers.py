"""Evaluating the small integer tensors that describe shapes, without running the model."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.traits import Trait, has_trait, ops_with
from splitv_onnx.graph.walking import is_op
from splitv_onnx.limits import MAX_OUTPUTS

_MAX_DEPTH = 48
_WHOLE = (ir.DataType.INT32, ir.DataType.INT64)

Elements = npt.NDArray[Any]


@dataclasses.dataclass(frozen=True)
class Length:
    """A dynamic dimension of a tensor, plus a constant."""

    tensor: ir.Value
    axis: int
    offset: int = 0

    def __add__(self, other: object) -> "Length":
        if not isinstance(other, int):
            return NotImplemented
        return dataclasses.replace(self, offset=self.offset + other)

    __radd__ = __add__

    def __sub__(self, other: object) -> "Length":
        return self + -other if isinstance(other, int) else NotImplemented

    def measures(self, tensor: ir.Value, axis: int) -> bool:
        """Tell whether this is that dimension, leaving the offset aside.

        Equal names are no proof: nothing checks them, and exporters reuse them freely.
        """
        return _shaped_like(self.tensor) is _shaped_like(tensor) and self.axis == facts.front_axis(
            tensor, axis
        )

    def is_named_like(self, tensor: ir.Value, axis: int) -> bool:
        name = facts.dim_of(self.tensor, self.axis)
        return name is not None and name == facts.dim_of(tensor, axis)


def _shaped_like(tensor: ir.Value) -> ir.Value:
    """Go up through the ops that keep their input's shape."""
    node = tensor.producer()
    while node and _keeps_shape(node) and node.inputs and node.inputs[0]:
        tensor = node.inputs[0]
        node = tensor.producer()
    return tensor


def _keeps_shape(node: ir.Node) -> bool:
    return is_op(node, "Cast", "Identity") or has_trait(node, Trait.UNARY)


def evaluate(value: ir.Value | None) -> Elements | None:
    """Give the value as an array of int and Length, or None if it is more than that."""
    return _evaluate(value, {}, 0)


def constant_integers(value: ir.Value | None) -> Elements | None:
    elements = evaluate(value)
    if elements is None or not all(isinstance(element, int) for element in elements.flat):
        return None
    return elements


def _evaluate(
    value: ir.Value | None, seen: dict[ir.Value, Elements | None], depth: int
) -> Elements | None:
    if value is None or depth > _MAX_DEPTH:
        return None
    if value not in seen:
        seen[value] = _compute(value, lambda operand: _evaluate(operand, seen, depth + 1))
    return seen[value]


def _compute(
    value: ir.Value, operand: Callable[[ir.Value | None], Elements | None]
) -> Elements | None:
    stored, node = facts.stored_tensor(value), value.producer()
    if stored is not None:
        return _stored_integers(value) if stored.dtype in _WHOLE else None
    if node is None or node.domain or not node.inputs or node.inputs[0] is None:
        return None
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        return None
    if node.op_type == "Shape":
        return _shape(node, node.inputs[0])
    if node.op_type == "Cast" and node.attributes.get_int("to") in _WHOLE:
        # Opsets below 9 have no integer Constant, so integers arrive as cast doubles.
        is_stored = facts.stored_tensor(node.inputs[0]) is not None
        return _stored_integers(node.inputs[0]) if is_stored else operand(node.inputs[0])
    is_evaluated = has_trait(node, Trait.RESHAPES | Trait.SHAPE_ARITHMETIC)
    if not is_evaluated and not is_op(node, "Concat", "Gather", "Slice", "Size"):
        return None
    operands = []
    for source in node.inputs:
        elements = operand(source)
        if elements is None:
            return None
        operands.append(elements)
    try:
        result = np.asarray(_apply(node, operands), dtype=object)
    except (IndexError, KeyError, OverflowError, TypeError, ValueError, ZeroDivisionError):
        return None
    return result if result.size <= MAX_OUTPUTS else None


def _stored_integers(value: ir.Value) -> Elements | None:
    stored = facts.stored_tensor(value)
    array = facts.constant_of(value) if stored is not None and stored.size <= MAX_OUTPUTS else None
    if array is None or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        return None
    return np.array([int(element) for element in array.flat], object).reshape(array.shape)


def _shape(node: ir.Node, tensor: ir.Value) -> Elements | None:
    shape = facts.shape_of(tensor)
    if shape is None:
        return None
    dims = [d if isinstance(d, int) else Length(tensor, axis) for axis, d in enumerate(shape)]
    return np.array(dims, object)[node.attributes.get_int("start") : node.attributes.get_int("end")]


def _apply(node: ir.Node, operands: list[Elements]) -> Any:
    first = operands[0]

    def argument(name: str, position: int) -> list[int] | None:
        if name in node.attributes:
            return list(node.attributes[name].as_ints())
        return [int(e) for e in operands[position].flat] if position < len(operands) else None

    match node.op_type:
        case "Identity":
            return first
        case "Size":
            return first.size
        case "Reshape":
            return first.reshape(argument("shape", 1) or ())
        case "Squeeze":
            axes = argument("axes", 1)
            return first.squeeze(tuple(axes) if axes else None)
        case "Unsqueeze":
            return np.expand_dims(first, argument("axes", 1) or ())
        case "Concat":
            return np.concatenate(operands, node.attributes.get_int("axis"))
        case "Gather":
            return first.take(operands[1].astype(np.int64), node.attributes.get_int("axis", 0))
        case "Slice" if first.ndim == 1 and argument("steps", 4) in (None, [1]):
            (start,), (end,) = argument("starts", 1) or [], argument("ends", 2) or []
            return first[start:end]
        case "Neg":
            return -first
        case "Add":
            return first + operands[1]
        case "Sub":
            return first - operands[1]
        case "Mul":
            return first * operands[1]
        case "Div" | "Mod" if all((operand >= 0).all() for operand in operands):
            return first // operands[1] if node.op_type == "Div" else first % operands[1]
    raise ValueError(node.op_type)


def may_hold_rest(sizes: ir.Value) -> bool:
    """Tell whether run-time sizes could carry a -1.

    They cannot if they are worked out from shapes and from constants that are not negative.
    """
    waiting, seen = [sizes], {sizes}
    while waiting:
        value = waiting.pop()
        constant, node = facts.constant_of(value), value.producer()
        if constant is not None:
            if constant.dtype.kind not in "iuf" or (constant < 0).any():
                return True
        elif node is not None and not is_op(node, "Shape", "Size"):
            if is_op(node, *ops_with(Trait.RESHAPES), "Gather", "Slice", "Cast", "Expand", "Tile"):
                sources = node.inputs[:1]
            elif is_op(node, "Concat", "Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"):
                sources = node.inputs
            else:
                return True
            fresh = {source for source in sources if source is not None} - seen
            seen |= fresh
            waiting.extend(fresh)
        elif node is None:
            return True
    return False
