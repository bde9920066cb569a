"""The operators that ONNX or onnxruntime has for 32-bit integers, but not for narrower types."""

from __future__ import annotations

from onnx import TensorProto

from splitv_onnx.graph.traits import Trait, ops_with

_NARROW = {TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16}
# Their first result has the type of their operands, and must be narrowed again.
TYPE_KEEPING = ops_with(Trait.BINARY | Trait.PARAMETRIC | Trait.REDUCES) | {
    *("Abs", "CumSum", "MatMul", "Mod", "Neg", "Pad", "Sign", "TopK", "Where")
}
_OTHERS = {"ArgMax", "ArgMin", "Equal", "Greater", "Less", "NonZero"}


def is_too_narrow(op_type: str, position: int, dtype: int) -> bool:
    if dtype == TensorProto.BOOL:
        is_taken = op_type in ("Equal", "NonZero") or (op_type, position) == ("Where", 0)
        return not is_taken and (op_type in TYPE_KEEPING or op_type in _OTHERS)
    return dtype in _NARROW and (op_type in TYPE_KEEPING or op_type in _OTHERS)
