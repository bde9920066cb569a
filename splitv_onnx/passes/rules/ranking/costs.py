"""Rough nanoseconds on one core. They need only tell a real saving from a few more nodes."""

import math

import onnx_ir as ir

from splitv_onnx.graph.symbols import Symbol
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


def _number(dim: Dim) -> int:
    if isinstance(dim, Symbol):
        return math.prod([dim.product.factor, *[_USUAL_LENGTH] * len(dim.product.unknowns)])
    return dim if isinstance(dim, int) else _USUAL_LENGTH
