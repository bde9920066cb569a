"""Evaluating the small integer tensors that describe shapes, without running the model."""

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.elements import WHOLE, Length, as_dim
from splitv_onnx.graph.folding import Elements, Folder
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.graph.walking import is_op
from splitv_onnx.spec import Shape

__all__ = [
    "Elements",
    "Length",
    "condition_of",
    "constant_integers",
    "dims_in",
    "evaluate",
    "may_hold_rest",
]


def evaluate(value: ir.Value | None) -> Elements | None:
    """Give the value as an array of int and Length, or None if it is more than that."""
    return _made_of(value, (int, Length))


def constant_integers(value: ir.Value | None) -> Elements | None:
    return _made_of(value, (int,))


def dims_in(value: ir.Value | None) -> Shape | None:
    """Read a computed shape: each element is a number, a Symbol, or None if it is unknown.

    The numbers stand as they are, so a Reshape's -1 and 0 are left to the caller.
    """
    folded = Folder().fold(value)
    if folded is None or folded.dtype not in WHOLE:
        return None
    return tuple(e if isinstance(e, int) else as_dim(e) for e in folded.elements.flat)


def condition_of(node: ir.Node) -> bool | None:
    """Tell which way an If goes, if that is the same in every run."""
    folded = Folder().fold(node.inputs[0] if node.inputs else None)
    elements = [] if folded is None else list(folded.elements.flat)
    return bool(elements[0]) if elements in ([0], [1]) else None


def _made_of(value: ir.Value | None, kinds: tuple[type, ...]) -> Elements | None:
    folded = Folder().fold(value)
    if folded is None or folded.dtype not in WHOLE:
        return None
    return folded.elements if all(isinstance(e, kinds) for e in folded.elements.flat) else None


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
