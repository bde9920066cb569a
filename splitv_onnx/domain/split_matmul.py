"""`ai.splitv::SplitMatMul`: a Linear for each piece of the last axis, in one node."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.domain import bodies
from splitv_onnx.domain.op import Op, TensorType, list_problem, stored_length
from splitv_onnx.domain.split_matmul_body import Activation, meaning
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.domains import DOMAIN

NAME = "SplitMatMul"
_INPUTS = ("input", "weights", "bias")
_LISTS = {"starts": range(2**31), "depths": range(1, 2**31), "widths": range(1, 2**31)}
_ATTRIBUTES = {
    **dict.fromkeys(_LISTS, ir.AttributeType.INTS),
    "activation": ir.AttributeType.INT,
    "alpha": ir.AttributeType.FLOAT,
}
_LARGEST_LAYER = 256 * 256
"""Beyond it, the arithmetic is nearly all the time, and onnxruntime does that as well."""
_HARMLESS_PADDING = 2**20


@dataclasses.dataclass(frozen=True)
class Layer:
    start: int
    """The first column that it reads."""
    matrix: npt.NDArray[np.float32]
    """Of [depth, width]."""
    bias: npt.NDArray[np.float32] | None = None
    """Anything that broadcasts to [width]."""


def pays(shapes: Sequence[tuple[int, int]]) -> bool:
    """Tell whether a node beats a MatMul for each layer of these (depth, width), at any batch.

    The function pads every layer to the largest, so very unequal layers belong in separate nodes.
    """
    if len(shapes) < 2:
        return False
    sizes = [depth * width for depth, width in shapes]
    padded = len(shapes) * math.prod(map(max, zip(*shapes, strict=True)))
    return max(sizes) <= _LARGEST_LAYER and padded <= max(_HARMLESS_PADDING, 8 * sum(sizes))


def write(
    b: Builder,
    data: ir.Value,
    layers: Sequence[Layer],
    activation: Activation = Activation.NONE,
    alpha: float = 0.01,
) -> ir.Value:
    """Add a node on float32 data, and give the layers' outputs, joined along the last axis."""
    depths, widths = zip(*(layer.matrix.shape for layer in layers), strict=True)
    weights = np.concatenate([layer.matrix.ravel() for layer in layers], dtype=np.float32)
    bias = np.zeros(0, np.float32)
    if any(layer.bias is not None for layer in layers):
        given = [0.0 if layer.bias is None else np.ravel(layer.bias) for layer in layers]
        bias = np.concatenate(list(map(np.broadcast_to, given, widths)), dtype=np.float32)
    node = b.node(
        NAME,
        [data, b.constant(weights, "weights"), b.constant(bias, "bias")],
        1,
        domain=DOMAIN,
        starts=[int(layer.start) for layer in layers],
        depths=depths,
        widths=widths,
        activation=int(activation),
        alpha=float(alpha),
    )
    if problem := OP.problem(node):
        raise ValueError(problem)
    facts.remember(node.outputs[0], *_infer(node, [(None, facts.shape_of(data))])[0])
    return node.outputs[0]


def _check(node: ir.Node) -> str | None:
    if node.attributes["activation"].as_int() not in list(Activation):
        return f"activation must be from 0 to {max(Activation):d}"
    if problem := list_problem(node, _LISTS):
        return problem
    depths, widths = (node.attributes[name].as_ints() for name in ("depths", "widths"))
    needed = sum(depth * width for depth, width in zip(depths, widths, strict=True))
    if stored_length(node.inputs[1]) not in (None, needed):
        return f"weights must be a vector of {needed} elements"
    if stored_length(node.inputs[2]) not in (None, 0, sum(widths)):
        return f"bias must be a vector of {sum(widths)} elements, or of none"
    return None


def _infer(node: ir.Node, inputs: Sequence[TensorType]) -> list[TensorType]:
    _, shape = inputs[0]
    width = sum(node.attributes["widths"].as_ints())
    return [(ir.DataType.FLOAT, (*shape[:-1], width) if shape else None)]


OP = Op(
    NAME,
    inputs=_INPUTS,
    attributes=_ATTRIBUTES,
    infer=_infer,
    fallback=lambda _, opset: [bodies.make_function(NAME, _INPUTS, _ATTRIBUTES, meaning, opset)],
    is_exact=lambda _: False,
    oldest_opset=bodies.OLDEST_OPSET,
    check=_check,
    meaning=meaning,
)
