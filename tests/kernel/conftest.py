import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper

import splitv_onnx as sv
from splitv_onnx.errors import UnavailableError
from splitv_onnx.runtime.library import cpu_instruction_set


class Node:
    """A session of one SplitV. The model holds no function, so only the kernel can run it."""

    def __init__(self, library, element, axis, outputs, *, shape=None, threads=2, **attributes):
        if isinstance(outputs, int):
            outputs = [f"y{i}" for i in range(outputs)]
        if not isinstance(element, int):
            element = helper.np_dtype_to_tensor_dtype(np.dtype(element))
        attributes = {"split_dim": axis, "num_split": len(outputs)} | attributes
        node = helper.make_node(
            "SplitV", ["x", "sizes"], outputs, "cut", domain="ai.splitv", **attributes
        )
        inputs = [
            helper.make_tensor_value_info("x", element, shape),
            helper.make_tensor_value_info("sizes", TensorProto.INT64, None),
        ]
        untyped = [helper.make_value_info(name, onnx.TypeProto()) for name in outputs if name]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.splitv", 1)]
        graph = helper.make_graph([node], "kernel", inputs, untyped)
        self.model = helper.make_model(
            graph, ir_version=10, opset_imports=opsets
        ).SerializeToString()
        self.element = element

        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.register_custom_ops_library(library)
        self.session = ort.InferenceSession(self.model, options, ["CPUExecutionProvider"])

    def __call__(self, x, sizes):
        return self.session.run(None, {"x": x, "sizes": np.array(sizes, np.int64)})

    def run_on_memory(self, source, shape, sizes, targets, shapes):
        """Run on the memory of numpy arrays, whatever their own type, shape and alignment."""
        binding = self.session.io_binding()
        binding.bind_input("x", "cpu", 0, self.element, shape, source.ctypes.data)
        lengths = np.array(sizes, np.int64)
        binding.bind_cpu_input("sizes", lengths)
        for i, (target, piece) in enumerate(zip(targets, shapes, strict=True)):
            binding.bind_output(f"y{i}", "cpu", 0, self.element, piece, target.ctypes.data)
        self.session.run_with_iobinding(binding)


@pytest.fixture
def library():
    try:
        return sv.get_library_path()
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def node(library):
    return lambda *arguments, **keywords: Node(library, *arguments, **keywords)


@pytest.fixture(params=["avx512", "avx2", "neon", "portable"])
def isa(request, library, monkeypatch):
    monkeypatch.setenv("SPLITV_ONNX_ISA", request.param)
    if cpu_instruction_set() is None:
        pytest.skip(f"this processor has no {request.param}")
    assert cpu_instruction_set() == request.param
    return request.param
