"""Whole models with fused nodes, among them those stored by the release that added the ops."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from fused import Gather, MatMul
from graphs import assert_gives, needs_kernel, ops

import splitv_onnx as sv
from splitv_onnx.domain.split_gather import Dense, Lookup
from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.domain.split_matmul import Layer
from splitv_onnx.domain.split_matmul_body import Activation
from splitv_onnx.runtime import library

STORED = Path(__file__).parents[1] / "stored"
TABLE = np.arange(40) * 7 % 23
IDS = np.array([[0, 1, -1, 2], [3, -3, 2, 2], [1, 0, 0, -3]])
OFFSETS = np.array([[0, 0], [2, 1], [2, 3]])
X = np.sin(np.arange(36, dtype=np.float32)).reshape(2, 3, 6)
W = np.cos(np.arange(12, dtype=np.float32)).reshape(4, 3)


def bags(**each):
    """A field for each kind of pooling; the last two share a table."""
    return [
        Lookup(0, 0, 4, 4, pooling=Kind.SUM, **each),
        Lookup(1, 16, 8, 3, pooling=Kind.MEAN, **each),
        Lookup(2, 16, 8, 3, pooling=Kind.MAX, **each),
    ]


# What the nodes of each stored model mean, in order. Node i reads the inputs that end in _i.
CASES = {
    "SplitGather": [
        Gather(
            IDS.astype("f") * 1.25,
            TABLE.astype("f"),
            [Lookup(3, 0, 5, 8), Dense(1, 2), *bags(length=2)],
        ),
        Gather(IDS.astype("int32"), TABLE.astype("float16") / 8, bags(), axis=0),
        Gather(IDS, TABLE.astype("uint8"), bags(scale=0.5, zero_point=9), OFFSETS.astype("int32")),
        Gather(
            IDS,
            (TABLE - 11).astype("int8"),
            bags(scale=0.25, zero_point=-2, offset_column=1),
            OFFSETS,
            axis=0,
            has_end=True,
        ),
    ],
    "SplitMatMul": [
        MatMul(X, [Layer(2, W, W[0] if activation % 2 else None), Layer(0, W[:3, :1])], activation)
        for activation in map(Activation, range(8))
    ],
}


@pytest.fixture(params=CASES)
def op_type(request):
    return request.param


def stored(op_type):
    return STORED / f"version_1_{op_type.lower()}.onnx"


def feeds_of(op_type):
    cases = enumerate(CASES[op_type])
    return {f"{name}_{i}": array for i, case in cases for name, array in case.feeds.items()}


def check(model, op_type):
    expected = [case.expected().astype(np.float32) for case in CASES[op_type]]
    assert_gives(model, feeds_of(op_type), expected, atol=1e-5)


def test_a_stored_model_keeps_its_meaning(op_type):
    check(onnx.load(stored(op_type)), op_type)


@pytest.mark.parametrize("target", ["auto", "standard", "portable", "custom"])
def test_only_custom_keeps_the_nodes(op_type, target):
    result = sv.convert(stored(op_type), target)
    assert ops(result)[op_type] == len(CASES[op_type]) * (target == "custom")
    assert len(result.functions) == (target == "custom")
    check(result, op_type)


@pytest.mark.parametrize("opset", [13, 21])
def test_the_function_follows_a_change_of_opset(op_type, opset):
    result = sv.convert(stored(op_type), "custom", opset)
    assert [entry.version for entry in result.functions[0].opset_import] == [opset]
    check(result, op_type)


def test_inspect_lists_the_nodes(op_type):
    report = sv.inspect(stored(op_type))
    assert report.ok
    assert [split.spelling for split in report.splits] == [
        f"ai.splitv::{op_type}" for _ in CASES[op_type]
    ]


@needs_kernel
def test_run_says_how_they_ran(cli, monkeypatch, op_type):
    np.savez("in.npz", **feeds_of(op_type))
    command = ("run", stored(op_type), "--input", "in.npz")
    count = len(CASES[op_type])
    assert f"{count} {op_type} nodes ran on the splitv-onnx native kernel" in cli(*command)[1]
    monkeypatch.setattr(library, "find_library", lambda: None)
    out = cli(*command)[1]
    assert (f"{op_type} ran through its fallback" in out, "native" in out) == (True, False)


@needs_kernel
def test_verification_runs_the_kernel_and_the_function(op_type):
    model, feeds = onnx.load(stored(op_type)), feeds_of(op_type)
    source = sv.convert(model, "standard")
    assert "on the kernel library and on stock onnxruntime" in sv.verify(
        source, model, inputs=feeds
    )
    (function,) = model.functions
    function.node.append(onnx.helper.make_node("Neg", function.output, ["wrong"]))
    function.output[0] = "wrong"
    with pytest.raises(sv.VerificationError, match="stock onnxruntime"):
        sv.verify(source, model, inputs=feeds)
