"""Random parallel branches, batched in every style, against unoptimised onnxruntime."""

import os

import onnx
import pytest
from graphs import assert_same, both_sessions, stock_session
from random_lanes import RandomLanes
from rewrites import STYLES, batched

import splitv_onnx as sv

GRAPHS = int(os.environ.get("SPLITV_ONNX_RANDOM_GRAPHS", "300"))


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_batching_keeps_the_values(seed):
    grown, style = RandomLanes(seed), (*STYLES, None)[seed % 4]
    target = ("standard", "custom", "portable", "standard", "custom")[seed % 5]
    source = grown.model()
    model, report = batched(source, style, target)
    onnx.checker.check_model(model, full_check=True)
    oracle, sessions = stock_session(source, optimized=False), both_sessions(model)
    as_written = stock_session(sv.convert(model, "standard"), optimized=False)
    for feeds in (grown.feeds(1, 1), grown.feeds(2, 2), grown.feeds(9)):
        expected = oracle.run(None, feeds)
        scale = max(1, *(abs(output).max() for output in expected))
        for session in sessions:
            assert_same(session.run(None, feeds), expected, 2e-5 * scale)
        if report.is_exact:
            assert_same(as_written.run(None, feeds), expected)
    if style is None:
        assert sv.optimize(model, target) == model
