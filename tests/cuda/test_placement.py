"""Where onnxruntime's CUDA provider puts the nodes of optimized models."""

import copy
import importlib
import tempfile
from collections import Counter
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from graphs import ops, parse

from splitv_onnx.files import protos

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(
        not hasattr(ort.InferenceSession, "get_provider_graph_assignment_info"),
        reason="this onnxruntime does not tell where it puts nodes",
    ),
    pytest.mark.usefixtures("checkout"),
]


class Placement(NamedTuple):
    fallbacks: Counter
    """The op types that work on a request's data on the CPU."""
    copies: int
    is_captured: bool


def shape_arithmetic(graph, outer=()):
    """Name the nodes that read only shapes and constants, which the provider means for the host."""
    known, names = {"", *outer, *(tensor.name for tensor in graph.initializer)}, set()
    for node in graph.node:
        if bodies := list(protos.subgraphs(node)):
            names.update(*(shape_arithmetic(body, known) for body in bodies))
        elif node.op_type in ("Shape", "Size") or known.issuperset(node.input):
            known.update(node.output)
            names.add(node.name)
    return names


def place(provider, model, feeds):
    model = copy.deepcopy(model)
    for number, node in enumerate(protos.nodes_in(model.graph)):
        node.name = f"node {number}"
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.optimized_model_filepath = f"{folder}/placed.onnx"
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        session = provider.session(model, options)
        placed = onnx.load(options.optimized_model_filepath)
    harmless = shape_arithmetic(model.graph) | shape_arithmetic(placed.graph)
    fallbacks = Counter(
        node.op_type
        for part in session.get_provider_graph_assignment_info()
        for node in part.get_nodes()
        if part.ep_name != provider.name and node.name not in harmless
    )
    counts = ops(placed)
    trial = importlib.import_module("benchmarks.cuda.trial")
    graph = trial.captured(model, feeds, trial.on_the_cpu(model, feeds))
    return Placement(fallbacks, counts["MemcpyToHost"] + counts["MemcpyFromHost"], bool(graph))


def test_a_node_without_a_cuda_kernel_is_seen(provider):
    model = parse("g (float[2, 2] x) => (float y) { a = Neg(x) d = Det(a) y = Neg(d) }")
    assert place(provider, model, {"x": np.eye(2, dtype="f4")}) == ({"Det": 1}, 2, False)


@pytest.mark.parametrize("name", ["deepfm", "deepfm-inputs", "layers", "fixed-bags", "bags"])
@pytest.mark.parametrize("target", ["standard", "custom"])
def test_an_optimized_model_stays_on_the_card(provider, name, target):
    subject = importlib.import_module("benchmarks.cuda.subjects").MODELS[name]()
    source = place(provider, subject.model, subject.feeds(4))
    for batch in (1, 64, 1024):
        model = subject.optimized(target, batch)
        result = place(provider, model, subject.feeds(batch))
        assert not ops(model)["Loop"]
        assert not result.fallbacks
        assert result.copies <= source.copies
        assert result.is_captured or not source.is_captured
        if target == "custom":
            assert any(node.domain == "ai.splitv" for node in model.graph.node)
        if target == "custom" and name != "bags":  # There an If looks for offsets that fall.
            assert (result.copies, result.is_captured) == (0, True)
