"""onnx's own Split cases, converted to each target."""

import importlib

import numpy as np
import onnx
import pytest
from graphs import OPSETS, TARGETS, assert_same, both_sessions
from onnx.backend.test.case import node

import splitv_onnx as sv

# Importing a case module registers its cases. collect_testcases would build all the other ops' too.
for module in ("split", "splittosequence"):
    importlib.import_module(f"{node.__name__}.{module}")
CASES = [case for case in node._NodeTestCases if "split" in case.name]


def test_the_cases_were_found():
    assert len(CASES) >= 19


@pytest.mark.parametrize("opset", [None, 11, 13, 21])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, target, opset):
    if opset is None and case.model.opset_import[0].version not in OPSETS:
        opset = OPSETS[-1]
    model = sv.convert(case.model, target, opset)
    onnx.checker.check_model(model, full_check=True)
    is_sequence = "sequence" in case.name
    assert is_sequence or target != "custom" or model.graph.node[-1].op_type == "SplitV"
    for inputs, expected in case.data_sets:
        feeds = {i.name: np.asarray(x) for i, x in zip(model.graph.input, inputs, strict=True)}
        for session in both_sessions(model):
            actual = session.run(None, feeds)
            assert_same(*((actual[0], expected[0]) if is_sequence else (actual, expected)))
