"""The model-local function through which stock onnxruntime runs `ai.splitv::SplitV`."""

import warnings

import onnx
import onnx_ir as ir

from splitv_onnx.errors import SplitVWarning
from splitv_onnx.graph import facts, lowering
from splitv_onnx.graph.builder import Builder, Names
from splitv_onnx.graph.record import DOMAIN, DOMAIN_VERSION, OP_TYPE
from splitv_onnx.graph.walking import scopes, standard_opset

FIRST_RUNTIME_WITH_OVERLOADS = (1, 28)
_FUNCTIONS_IR_VERSION = 8
_OVERLOADS_IR_VERSION = 10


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
    attributes = [ir.Attr(name, ir.AttributeType.INT, None) for name in ("split_dim", "num_split")]
    return ir.Function(DOMAIN, OP_TYPE, overload, graph=body, attributes=attributes)


def attach(model: ir.Model) -> None:
    """Give the model the functions and imports that its SplitV nodes need, and no others."""
    nodes = []
    for scope in scopes(model):
        if scope.owner is None:
            scope.root.opset_imports.pop(DOMAIN, None)
        here = [n for n in scope.graph if (n.domain, n.op_type) == (DOMAIN, OP_TYPE)]
        if here:
            scope.root.opset_imports[DOMAIN] = model.opset_imports[DOMAIN] = DOMAIN_VERSION
        nodes += here
    for key in [key for key in model.functions if key[:2] == (DOMAIN, OP_TYPE)]:
        del model.functions[key]
    if not nodes:
        return
    opset = standard_opset(model.opset_imports)
    assert opset is not None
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
    for count in counts:
        function = make_function(count, opset, str(count) if is_overloaded else "", for_text)
        model.functions[function.identifier()] = function
    needed = _OVERLOADS_IR_VERSION if is_overloaded else _FUNCTIONS_IR_VERSION
    model.ir_version = max(model.ir_version, needed)


def _warn(subject: str) -> None:
    message = f"{subject} runs only with the splitv-onnx kernel library registered"
    warnings.warn(message, SplitVWarning, stacklevel=3)
