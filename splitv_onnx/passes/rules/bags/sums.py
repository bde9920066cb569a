"""The integers of a Loop as sums of unknowns, so that two spellings of one number compare equal."""

import onnx_ir as ir

from splitv_onnx.graph import facts, integers, symbols
from splitv_onnx.graph.elements import WHOLE, Length
from splitv_onnx.graph.folding import Folder
from splitv_onnx.graph.symbols import Sum
from splitv_onnx.graph.walking import is_op

_OPEN_END = 2**31 - 1
_DEEPEST_CONCAT = 4


def numbers(value: ir.Value | None) -> list[int] | None:
    found = integers.constant_integers(value)
    return None if found is None else list(found.flat)


def axes_of(node: ir.Node) -> list[int] | None:
    if "axes" in node.attributes:
        return list(node.attributes["axes"].as_ints())
    return numbers(node.inputs[1]) if len(node.inputs) > 1 else None


def slices_first_axis(node: ir.Node) -> bool:
    """Tell whether a Slice with one start takes every element between its bounds on axis 0."""
    axes, steps = (*node.inputs[3:], None, None)[:2]
    is_on_first = axes is None or numbers(axes) == [0]
    return len(node.inputs) > 2 and is_on_first and (steps is None or numbers(steps) == [1])


def flattens(node: ir.Node) -> bool:
    """Tell whether the node lists its input's elements, and can refuse none of its shapes."""
    if not is_op(node, "Reshape") or len(node.inputs) != 2 or (source := node.inputs[0]) is None:
        return False
    shape, target = facts.shape_of(source), numbers(node.inputs[1])
    return target == [-1] or (shape is not None and target == [symbols.multiply(shape)])


def unwrapped(value: ir.Value) -> ir.Value:
    """Look through the nodes that change neither the shape nor any element."""
    while (node := value.producer()) and node.inputs and (source := node.inputs[0]):
        before, after = facts.dtype_of(source), facts.dtype_of(value)
        is_widened = before in WHOLE and after == ir.DataType.INT64
        if not (
            is_op(node, "Identity")
            or (is_op(node, "Cast", "CastLike") and before and (before == after or is_widened))
            or (facts.rank_of(source) == 1 and flattens(node))
        ):
            break
        value = source
    return value


def tail_of(vector: ir.Value) -> tuple[ir.Value, int]:
    """Read a vector as another without its first few elements."""
    vector, skipped = unwrapped(vector), 0
    while (node := vector.producer()) and is_op(node, "Slice") and slices_first_axis(node):
        match node.inputs[0], numbers(node.inputs[1]), numbers(node.inputs[2]):
            case ir.Value() as source, [start], [end] if start >= 0 and end >= _OPEN_END:
                vector, skipped = unwrapped(source), skipped + start
            case _:
                break
    return vector, skipped


def length(value: ir.Value, axis: int = 0, depth: int = 0) -> Sum:
    if axis:
        return Length(unwrapped(value), axis).as_sum()
    whole, skipped = tail_of(value)
    node = whole.producer()
    is_joined = node and is_op(node, "Concat") and node.attributes.get_int("axis") == 0
    if node and is_joined and depth < _DEEPEST_CONCAT:
        parts = (length(part, 0, depth + 1) for part in node.inputs if part)
        return sum(parts, Sum()) - skipped
    return Length(whole, 0).as_sum() - skipped


def folded(value: ir.Value) -> tuple[Sum, ...] | None:
    """Give a small tensor of integers or flags that follows from constants and shapes."""
    found = Folder().fold(value)
    if found is None or found.dtype not in (*WHOLE, ir.DataType.BOOL):
        return None
    sums = [
        length(e.tensor, e.axis) + e.offset if isinstance(e, Length) else Sum.of_dim(e)
        for e in found.elements.flat
    ]
    return tuple(filter(None, sums)) if all(sums) else None
