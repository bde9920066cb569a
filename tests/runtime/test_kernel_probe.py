"""The question that a change of opset puts to onnxruntime, against its own list of kernels."""

import onnx_ir as ir
import onnxruntime
import pytest

from splitv_onnx.opsets import fitting, schemas

TYPES = {f"tensor({name})": ir.DataType[name.upper()] for name in ("float", "double", "int32")}


def node_of(op_type, dtype, inputs=1, **attributes):
    values = [ir.val(f"x{k}", dtype if k == 0 else None) for k in range(inputs)]
    return ir.node(op_type, values, attributes)


@pytest.mark.skipif(
    "TensorrtExecutionProvider" in onnxruntime.get_available_providers(),
    reason="listing the kernels would end this process",
)
@pytest.mark.parametrize("op_type", ["Add", "Erf", "Gemm", "Max", "Neg", "Sin", "Tan"])
def test_it_agrees_with_the_list(op_type):
    listed = onnxruntime.capi.onnxruntime_pybind11_state.get_all_opkernel_def()
    kernels = [k for k in listed if (k.op_name, k.domain) == (op_type, "")]
    for opset in (9, 13, 21):
        schema = schemas.schema_of(op_type, opset)
        serving = [
            k for k in kernels if k.version_range[0] <= schema.since_version <= k.version_range[1]
        ]
        for name in TYPES.keys() & schema.inputs[0].types:
            expected = any(name in kernel.type_constraints["T"] for kernel in serving)
            node = node_of(op_type, TYPES[name], schema.min_input)
            assert fitting.runs(node, opset) == expected, (opset, name)


@pytest.mark.parametrize(
    ("dtype", "opset", "runs"),
    [(ir.DataType.DOUBLE, 7, False), (ir.DataType.DOUBLE, 12, True), (None, 7, True)],
)
def test_a_kernel_depends_on_the_opset_and_the_type(dtype, opset, runs):
    assert fitting.runs(node_of("MaxPool", dtype, kernel_shape=[2]), opset) == runs


def test_float16_runs_in_a_float_kernel():
    assert fitting.runs(node_of("Tan", ir.DataType.FLOAT16), 13)
