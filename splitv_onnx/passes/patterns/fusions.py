"""The patterns around a split that onnxruntime rewrites itself, and that a change would hide."""

from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op, producer_of
from splitv_onnx.passes.rewrite.rule import Decline

_LAST_ATTENTION_FUSION_OPSET = 17


def check_fusions(data: ir.Value, pieces: Sequence[ir.Value], opset: int) -> None:
    """Decline if the split is part of a pattern that onnxruntime rewrites."""
    source = data.producer()
    readers = [reader for piece in pieces for reader in piece.consumers()]
    # The quantisation ops also exist in onnxruntime's own domain.
    if (source and source.op_type == "DequantizeLinear") or any(
        reader.op_type == "QuantizeLinear" for reader in readers
    ):
        raise Decline("it is part of a quantised (QDQ) group")
    if is_op(source, "Transpose") and any(is_op(reader, "Transpose") for reader in readers):
        raise Decline("onnxruntime cancels the Transposes around it")
    if is_op(source, "Shape") or facts.stored_tensor(data) is not None:
        raise Decline("onnxruntime folds it into constants")
    if opset <= _LAST_ATTENTION_FUSION_OPSET and _is_attention(pieces, source, readers):
        raise Decline("onnxruntime may fuse it into an Attention")


def _is_attention(
    pieces: Sequence[ir.Value], source: ir.Node | None, readers: list[ir.Node]
) -> bool:
    projection = source.inputs[0] if source and is_op(source, "Reshape") else None
    return (
        len(pieces) == 3
        and is_op(producer_of(projection), "Gemm")
        and all(is_op(reader, "Reshape", "Shape") for reader in readers)
    )
