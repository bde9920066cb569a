"""Rough nanoseconds on one core. They need only tell a real saving from a few more nodes."""

import math

import onnx_ir as ir

from splitv_onnx.graph.symbols import Symbol
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.spec import Dim

NODE = 800.0
ELEMENT = 0.25
"""To copy one, or to do plain arithmetic on it."""
SPAN = 20.0
"""For each stretch of elements over which an operand is broadcast."""
PICK = 5.0
"""What a Gather spends on each single number, beyond a GatherElements."""
PRODUCT = 0.025
"""One multiplication of a matrix product."""
NODES_A_CONDITION = 5
_USUAL_LENGTH = 64
"""Stands for a length that `--shape` does not give."""


def lengths(value: ir.Value, context: Context) -> list[int]:
    return [_number(dim) for dim in context.typical_shape(value) or ()]


def size(value: ir.Value, context: Context) -> int:
    return math.prod(lengths(value, context))


def node(context: Context) -> float:
    """On a card a launch costs more, and the work of a node far less."""
    return NODE * (500 if context.is_on_card else 1)


def work(node: ir.Node, context: Context) -> float:
    data = node.inputs[0]
    if has_trait(node, Trait.RESHAPES) or data is None:
        return 0
    elements = sum(size(value, context) for value in node.outputs)
    if is_op(node, "Gather"):
        # A row that is looked up costs far more than one that is copied.
        return elements * ELEMENT + size(node.inputs[1] or data, context) * SPAN / 2
    total = max(elements, size(data, context)) * ELEMENT
    if has_trait(node, Trait.SUMS) or is_op(node, "GRU", "LSTM"):
        depth = math.prod(
            lengths(data, context)[1:] if is_op(node, "Conv") else lengths(data, context)[-1:]
        )
        total += elements * depth * PRODUCT
    return total


def _number(dim: Dim) -> int:
    if isinstance(dim, Symbol):
        return math.prod([dim.product.factor, *[_USUAL_LENGTH] * len(dim.product.unknowns)])
    return dim if isinstance(dim, int) else _USUAL_LENGTH
