"""The domain `ai.onnx.ml`, in which feature pipelines are written."""

import onnx_ir as ir

ML_DOMAIN = "ai.onnx.ml"
EXTRACTOR = "ArrayFeatureExtractor"


def is_ml_op(node: ir.Node | None, *op_types: str) -> bool:
    return node is not None and node.op_type in op_types and node.domain == ML_DOMAIN
