"""`ai.splitv::SplitV`, and the function through which stock onnxruntime runs it."""

import warnings
from collections.abc import Sequence

import onnx
import onnx_ir as ir

from splitv_onnx.domain.op import Op, TensorType
from splitv_onnx.errors import SplitVWarning
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder, Names
from splitv_onnx.graph.domains import DOMAIN, OP_TYPE
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.splits import lowering
from splitv_onnx.splits.record import piece_shapes

FIRST_RUNTIME_WITH_OVERLOADS = (1, 28)
_ATTRIBUTES = dict.fromkeys(("split_dim", "num_split"), ir.AttributeType.INT)


def split_takes(dtype: ir.DataType | None, opset: int) -> bool:
    """Tell whether standard Split, and so the function, takes this element type."""
    if dtype is None:
        return True
    allowed = onnx.defs.get_schema("Split", opset).type_constraints[0].allowed_type_strs
    return f"tensor({dtype.name.lower()})" in allowed


def kernel_takes(dtype: ir.DataType | None) -> bool:
    """Tell whether onnxruntime hands this element type to a custom op."""
    refused = ("COMPLEX", "FLOAT8E8M0", "INT2", "UINT2", "FLOAT6")
    return dtype is None or not dtype.name.startswith(refused)


def needs_kernel(node: ir.Node, opset: int) -> bool:
    data = node.inputs[0]
    return data is not None and not split_takes(facts.dtype_of(data), opset)


def make_function(count: int, opset: int, overload: str, for_text: bool) -> ir.Function:
    builder = Builder(opset, Names(), OP_TYPE, initializers=False)
    data, sizes = ir.Value(name="input"), ir.Value(name="size_splits")
    facts.remember(data, ir.DataType.STRING if for_text else ir.DataType.FLOAT, None)
    outputs = [ir.Value(name=f"piece_{index}") for index in range(count)]
    axis = ir.RefAttr("split_dim", "split_dim", ir.AttributeType.INT)
    lowering.expanded_split(builder, data, axis, sizes, outputs)
    body = ir.Graph([data, sizes], outputs, nodes=builder.nodes, opset_imports={"": opset})
    attributes = [ir.Attr(name, type_, None) for name, type_ in _ATTRIBUTES.items()]
    return ir.Function(DOMAIN, OP_TYPE, overload, graph=body, attributes=attributes)


def _functions(nodes: Sequence[ir.Node], opset: int) -> list[ir.Function]:
    """Give a function for each output count, and point each node at its own."""
    counts = sorted({len(node.outputs) for node in nodes})
    if any(needs_kernel(node, opset) for node in nodes):
        counts = []
        _warn(f"Split at opset {opset} lacks an element type used here, so this model")
    elif len(counts) > 1:
        version = ".".join(map(str, FIRST_RUNTIME_WITH_OVERLOADS))
        _warn(
            f"its SplitV nodes differ in output count, so before onnxruntime {version} this model"
        )
    is_overloaded = len(counts) > 1
    for node in nodes:
        node.overload = str(len(node.outputs)) if is_overloaded else ""
    for_text = any(lowering.may_be_text(node.inputs[0] or ir.Value()) for node in nodes)
    return [make_function(n, opset, str(n) if is_overloaded else "", for_text) for n in counts]


def _infer(node: ir.Node, inputs: Sequence[TensorType]) -> list[TensorType]:
    (dtype, shape), known = inputs[0], constant_integers(node.inputs[1])
    sizes = None if known is None else tuple(known.flat)
    axis = node.attributes.get_int("split_dim")
    return [(dtype, piece) for piece in piece_shapes(shape, axis, sizes, len(node.outputs))]


def _warn(subject: str) -> None:
    message = f"{subject} runs only with the splitv-onnx kernel library registered"
    warnings.warn(message, SplitVWarning, stacklevel=3)


OP = Op(
    OP_TYPE,
    inputs=("input", "size_splits"),
    attributes=_ATTRIBUTES,
    infer=_infer,
    fallback=_functions,
    is_exact=lambda _: True,
    oldest_opset=lowering.OLDEST_OPSET,
    moves_data=True,
)
