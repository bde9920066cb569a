"""Asking the installed onnxruntime for a CPU kernel, by loading a model of one node.

Its own list of kernels is of no use: to make it, a GPU build starts TensorRT, and ends the
process where that is absent.
"""

import functools
from collections.abc import Iterable, Sequence

import onnx
from onnx import helper

_SILENT = 4
_IR_VERSION = 10  # The newest that onnxruntime 1.20 reads.
_NO_KERNEL = "NOT_IMPLEMENTED"
_TOO_NEW = "only *guarantees* support"


@functools.cache
def can_ask() -> bool:
    """Rewriting works without onnxruntime."""
    try:
        import onnxruntime
    except ImportError:
        return False
    return hasattr(onnxruntime, "InferenceSession")


def has_kernel(
    op_type: str,
    opsets: Iterable[int],
    attributes: Iterable[onnx.AttributeProto],
    inputs: Sequence[str | None],
    outputs: Sequence[bool],
) -> bool:
    """Ask at the first of `opsets` that onnxruntime knows.

    `inputs` are types as schemas spell them, or None where one is left out.
    A node that is refused for another reason has a kernel as far as anyone can tell.
    """
    from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions

    options = SessionOptions()
    options.log_severity_level = _SILENT
    options.intra_op_num_threads = 1
    options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    node = helper.make_node(op_type, _names("x", inputs), _names("y", outputs))
    node.attribute.extend(attributes)
    graph = helper.make_graph(
        [node],
        "probe",
        [helper.make_value_info(n, _type(t)) for n, t in zip(node.input, inputs, strict=True) if t],
        [onnx.ValueInfoProto(name=name) for name in node.output if name],
    )
    for opset in opsets:
        imports = [helper.make_opsetid("", opset)]
        model = helper.make_model(graph, opset_imports=imports, ir_version=_IR_VERSION)
        try:
            InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0
            )
        except Exception as error:  # onnxruntime's error classes share no base.
            if _TOO_NEW in str(error):
                continue
            return _NO_KERNEL not in str(error)
        return True
    return False


def _names(stem: str, present: Sequence[object]) -> list[str]:
    return [f"{stem}{position}" if each else "" for position, each in enumerate(present)]


def _type(name: str) -> onnx.TypeProto:
    kind, _, inner = name[:-1].partition("(")
    if kind == "seq":
        return helper.make_sequence_type_proto(_type(inner))
    if kind == "optional":
        return helper.make_optional_type_proto(_type(inner))
    return helper.make_tensor_type_proto(onnx.TensorProto.DataType.Value(inner.upper()), None)
