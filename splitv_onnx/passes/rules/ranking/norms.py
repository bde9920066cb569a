"""A BatchNormalization after a dense layer goes into its weights, so the activation can fuse.

BatchNormalization(Gemm(x, W, b))  =>  Gemm(x, W * scale, b * scale + shift)

The bias may be another Gemm's result, as `split-weights` leaves it.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.walking import is_op, is_unused, sole_reader
from splitv_onnx.passes.patterns.weights import Array, own_weights
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import Decline, Plan, Rule
from splitv_onnx.passes.rules.ranking import scaling

_OLDEST_OPSET = 9


def _find(norm: ir.Node, context: Context) -> Plan | None:
    found = scaling.read_scaling(norm, 1)
    if found is None or found.scale.ndim != 1 or context.opset(norm) < _OLDEST_OPSET:
        return None
    if facts.dtype_of(found.data) != ir.DataType.FLOAT or is_unused(norm.outputs[0]):
        return None
    layers, value = list[ir.Node](), found.data
    while (layer := value.producer()) and _is_plain(layer) and layer.graph is norm.graph:
        if sole_reader(value) is not (layers[-1] if layers else norm):
            return None
        layers.append(layer)
        if not layer.inputs[2:] or layer.inputs[2] is None:
            break
        value = layer.inputs[2]
    has_bias = value.producer() not in layers
    if not layers or (has_bias and facts.stored_tensor(value) is None):
        return None
    matrices = [_scaled(layer, found.scale) for layer in layers]
    bias = (own_weights(value) if has_bias else 0) * found.scale + found.shift
    if not all(scaling.can_store(each, np.dtype(np.float32)) for each in (bias, *matrices)):
        raise Decline("the layer's weights would not all fit in float32")
    return _Fold(norm, layers[::-1], matrices[::-1], bias)


def _is_plain(layer: ir.Node) -> bool:
    if not is_op(layer, "Gemm") or any(each.is_ref() for each in layer.attributes.values()):
        return False
    scales = {layer.attributes.get_float(name, 1.0) for name in ("alpha", "beta")}
    return scales == {1.0} and not layer.attributes.get_int("transA")


def _scaled(layer: ir.Node, scale: Array) -> Array:
    matrix = own_weights(layer.inputs[1])
    matrix = matrix.T if layer.attributes.get_int("transB") else matrix
    if matrix.shape[1:] != scale.shape:
        raise Decline("the layer is narrower than its bias")
    with np.errstate(all="ignore"):
        scaled: Array = matrix * scale
        usual = np.abs(matrix).max(initial=0) * np.median(np.abs(scale))
    if np.abs(scaled).max(initial=0) > scaling.MOST_LOSS / 2 * usual:
        raise Decline("the weights would differ so much in size that a quantizer would lose some")
    return scaled


@dataclasses.dataclass(frozen=True)
class _Fold(Plan):
    norm: ir.Node
    layers: Sequence[ir.Node]
    matrices: Sequence[Array]
    bias: Array

    def apply(self, editor: Editor) -> None:
        b = editor.builder(self.norm)
        total = b.constant(self.bias.astype(np.float32), "bias")
        for layer, matrix in zip(self.layers, self.matrices, strict=True):
            weights = b.constant(matrix.astype(np.float32), "weights")
            total = b.op("Gemm", layer.inputs[0], weights, total)
        b.rename_last(self.norm.outputs[0])
        inherit(b.nodes[-1], self.layers[-1])
        editor.replace([self.norm], b)


RULE = Rule("norms", ("BatchNormalization",), _find, regroups=True)
