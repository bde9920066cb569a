"""What the tensors of a sequence have in common."""

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.facts import TensorType
from splitv_onnx.shapes.operands import NOTHING, Operands, common, front

MAKERS = (
    "SequenceConstruct",
    "SequenceEmpty",
    "SequenceErase",
    "SequenceInsert",
    "SplitToSequence",
)
READERS = ("ConcatFromSequence", "SequenceAt", "SequenceLength")


def _members(o: Operands) -> TensorType:
    source = o.node.inputs[0]
    return (source and facts.members_of(source)) or NOTHING


def infer_members(o: Operands) -> TensorType:
    match o.node.op_type:
        case "SequenceConstruct":
            return common(o.types)
        case "SequenceEmpty":
            return ir.DataType(o.get("dtype", ir.DataType.FLOAT)), None
        case "SequenceInsert":
            return o.types[1][0], common([_members(o), o.types[1]])[1]
        case "SplitToSequence":
            dtype, shape = o.types[0]
            if shape is None or (o.has(1) and not o.get("keepdims", 1)):
                return dtype, None  # Runtimes disagree on keepdims beside sizes.
            axis = front(o.get("axis", 0), len(shape))
            length = (None,) if o.has(1) else (1,) if o.get("keepdims", 1) else ()
            return dtype, (*shape[:axis], *length, *shape[axis + 1 :])
    return _members(o)


def infer_read(o: Operands) -> TensorType:
    if o.node.op_type == "SequenceLength":
        return ir.DataType.INT64, ()
    dtype, shape = _members(o)
    if shape is None or o.node.op_type == "SequenceAt":
        return dtype, shape
    is_new = bool(o.get("new_axis"))
    axis = front(o.get("axis"), len(shape) + is_new)
    return dtype, (*shape[:axis], None, *shape[axis + (not is_new) :])
