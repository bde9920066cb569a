"""Fused nodes in the report. Splits, rows and warnings are tested beside their modules."""

import pytest
from fused import random_gather, random_matmul
from graphs import ops, stock_session

import splitv_onnx as sv

CASES = {
    "SplitGather": random_gather(1, "lookups", widths=[4, 8], batch=2),
    "SplitMatMul": random_matmul(1, (2,), widths=[4, 8]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_fused_node_is_listed_and_portable_takes_it_out(name):
    case = CASES[name]
    report = sv.inspect(case.model())
    (listed,) = report.splits
    assert (report.ok, listed.spelling) == (True, f"ai.splitv::{name}")
    assert (sum(listed.sizes), name in str(report)) == (case.expected().shape[-1], True)
    model = sv.convert(case.model(), "portable")
    assert (name in ops(model), len(model.functions), len(model.opset_import)) == (False, 0, 1)
    case.check(stock_session(model).run(None, case.feeds)[0])


@pytest.mark.parametrize("name", CASES)
def test_the_faults_of_a_fused_node(name):
    def codes(model):
        return [fault.code for fault in sv.inspect(model).faults]

    bare = CASES[name].model(function=False)
    assert (codes(bare), codes(sv.convert(bare, "custom"))) == (["missing-function"], [])
    bare.graph.node[-1].attribute.pop()
    assert codes(bare) == ["malformed"]
    bare.graph.node[-1].op_type = "Later"
    assert codes(bare) == ["newer-format"]
