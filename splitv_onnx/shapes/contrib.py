"""The ops that onnxruntime's optimizer and quantizer put into a model, which onnx does not know."""

from splitv_onnx.graph.facts import TensorType
from splitv_onnx.shapes.operands import Operands, broadcast
from splitv_onnx.shapes.standard import infer_standard

DOMAIN = "com.microsoft"
_LIKE_THE_FIRST_INPUT = (
    "BiasGelu",
    "FastGelu",
    "Gelu",
    "QLinearLeakyRelu",
    "QLinearSigmoid",
    "QLinearSoftmax",
    "QuickGelu",
    "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization",
)
_LIKE_A_STANDARD_OP = {
    "DequantizeLinear": "DequantizeLinear",
    "FusedGemm": "Gemm",
    "QuantizeLinear": "QuantizeLinear",
}
_STANDARD_OPSET = 21


def infer_contrib(o: Operands) -> list[TensorType]:
    op_type = o.node.op_type
    if op_type in _LIKE_THE_FIRST_INPUT:
        return [o.types[0]]
    if op_type in ("QLinearAdd", "QLinearMul"):
        return [(o.types[0][0], broadcast([o.shape(0), o.shape(3)]))]
    if op_type in ("DynamicQuantizeMatMul", "MatMulIntegerToFloat") and len(o.shape(1)) == 2:
        return [(o.types[2][0], (*o.shape()[:-1], o.shape(1)[1]))]
    if op_type == "FusedMatMul":
        return _product(o)
    if op_type == "MatMulNBits":
        return [(o.types[0][0], (*o.shape()[:-1], o.get("N")))]
    o.opset = _STANDARD_OPSET
    o.attributes = {n: a for n, a in o.attributes.items() if not n.startswith("activation")}
    if op_type == "FusedConv":
        del o.types[3:]  # What it adds to the result.
        return infer_standard(o, "Conv", "")
    standard = _LIKE_A_STANDARD_OP.get(op_type)
    return infer_standard(o, standard, "") if standard else []


def _product(o: Operands) -> list[TensorType]:
    left, right = o.shape(0), o.shape(1)
    if min(len(left), len(right)) < 2 or o.get("transBatchA", 0) or o.get("transBatchB", 0):
        return []
    rows, width = left[-1 if o.get("transA", 0) else -2], right[-2 if o.get("transB", 0) else -1]
    return [(o.types[0][0], (*broadcast([left[:-2], right[:-2]]), rows, width))]
