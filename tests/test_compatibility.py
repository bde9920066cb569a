"""Models written by earlier releases keep running. Never regenerate the files in stored/."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import TARGETS, assert_gives, noise

import splitv_onnx as sv

X = noise(2, 11)
FEEDS = {"x": X, "sizes": np.array([-1, 1, 2])}
EXPECTED = [X[:, :2], X[:, 8:], X[:, 2:5], X[:, 8:9], X[:, 9:]]


@pytest.mark.parametrize("stored", TARGETS)
def test_version_1(stored):
    model = onnx.load(Path(__file__).parent / f"stored/version_1_{stored}.onnx")
    assert_gives(model, FEEDS, EXPECTED)
    report = sv.inspect(model)
    assert (report.ok, [split.sizes for split in report.splits]) == (
        True,
        [(2, -1, 3), None, (1, 2)],
    )
    for target in TARGETS:
        assert_gives(sv.convert(model, target), FEEDS, EXPECTED)
        assert_gives(sv.optimize(model, target), FEEDS, EXPECTED)
