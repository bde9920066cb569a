"""The contestants that run in an onnxruntime session, with bound inputs and outputs."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable
from unittest import mock

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from .buffers import Buffers
from .cases import Case


def _model(case: Case, custom: bool) -> onnx.ModelProto:
    """A custom model has no function to fall back on, so only the kernel can run it."""
    outputs = [f"y{i}" for i in range(len(case.sizes))]
    pieces = [f"piece_{name}" for name in outputs] if case.consumed else outputs
    inputs = ["x", "sizes"]
    nodes = [
        helper.make_node(
            "SplitV", inputs, pieces, domain="ai.splitv", split_dim=case.axis, num_split=len(pieces)
        )
        if custom
        else helper.make_node("Split", inputs, pieces, axis=case.axis)
    ]
    if case.consumed:
        nodes += [helper.make_node("Relu", [a], [b]) for a, b in zip(pieces, outputs, strict=True)]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(case.dtype))

    def describe(names: list[str]) -> list[onnx.ValueInfoProto]:
        shapes = zip(names, case.piece_shapes(), strict=True)
        return [helper.make_tensor_value_info(name, element, shape) for name, shape in shapes]

    graph = helper.make_graph(
        nodes,
        "split",
        [helper.make_tensor_value_info("x", element, case.shape)],
        describe(outputs),
        [numpy_helper.from_array(np.array(case.sizes, np.int64), "sizes")],
        value_info=describe(pieces) if case.consumed else [],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.splitv", 1)]
    return helper.make_model(graph, ir_version=9, opset_imports=opsets)


def builtin(buffers: Buffers, threads: int) -> Callable[[], object]:
    return _bind(buffers, threads, None)


def kernel(buffers: Buffers, threads: int, library: str, isa: str) -> Callable[[], object]:
    with mock.patch.dict(os.environ, SPLITV_ONNX_ISA=isa):
        return _bind(buffers, threads, library)


def overhead(buffers: Buffers, threads: int) -> Callable[[], object]:
    """The built-in Split on an empty tensor: what a session costs with that many outputs."""
    case = buffers.case
    shape = tuple(dim if i == case.axis else 0 for i, dim in enumerate(case.shape))
    return builtin(Buffers(dataclasses.replace(case, shape=shape)), threads)


def _bind(buffers: Buffers, threads: int, library: str | None) -> Callable[[], object]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    if library is not None:
        options.register_custom_ops_library(library)
    model = _model(buffers.case, custom=library is not None)
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", buffers.input.value)
    for i, piece in enumerate(buffers.pieces):
        binding.bind_ortvalue_output(f"y{i}", piece.value)
    return lambda: session.run_with_iobinding(binding)
