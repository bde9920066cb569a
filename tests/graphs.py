"""Building small models, and running them on stock onnxruntime as the oracle."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import splitv_onnx as sv
from splitv_onnx.runtime import installed, library

TARGETS = ["auto", "standard", "custom"]
OPSETS = range(7, installed.newest_opset() + 1)
needs_kernel = pytest.mark.skipif(not library.find_library(), reason="the kernel is not built")


def parse(text, opset=18, ir_version=8, imports="", **weights):
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}{imports}]>\n'
    model = onnx.parser.parse_model(header + text)
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def stock_session(model, optimized=True):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def both_sessions(model):
    """The model as users run it: with our library, and where that is promised, without."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    sessions = [sv.session(model, sess_options=options)]
    if installed.version() >= (1, 28) or not any(f.overload for f in model.functions):
        sessions.append(stock_session(model))
    return sessions


def assert_same(actual, expected, atol=0):
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if atol:
            np.testing.assert_allclose(got, wanted, rtol=atol, atol=atol)
        else:
            np.testing.assert_array_equal(got, wanted)


def assert_gives(model, feeds, expected, atol=0):
    onnx.checker.check_model(model, full_check=True)
    for session in both_sessions(model):
        assert_same(session.run(None, feeds), expected, atol)


def assert_equivalent(source, result, *all_feeds, atol=0):
    oracle = stock_session(source, optimized=False)
    for feeds in all_feeds:
        assert_gives(result, feeds, oracle.run(None, feeds), atol)


def ops(model):
    """Count the op types everywhere but in our fallback function. Constants are left out."""
    counts = Counter()
    waiting = [model.graph, *(f for f in model.functions if f.domain != "ai.splitv")]
    while waiting:
        for node in waiting.pop().node:
            counts[node.op_type] += 1
            waiting += [a.g for a in node.attribute if a.HasField("g")]
    del counts["Constant"]
    return counts


def sizes_in(model):
    return [split.sizes for split in sv.inspect(model).splits]


def dims(info):
    return [
        d.dim_value if d.HasField("dim_value") else d.dim_param or None
        for d in info.type.tensor_type.shape.dim
    ]
