"""The optimizer's benchmark feeds models rightly, and tells a loss or a wrong output."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from graphs import parse
from shared_data import ROOT

sys.path.append(str(ROOT))
from benchmarks.optimizer import subjects, tables
from benchmarks.optimizer.measuring import Figure, Result


@pytest.mark.parametrize(
    ("batch", "ids", "offsets"),
    [(1, [7, 8], [0]), (2, [7, 8, 9], [0, 2]), (4, [7, 8, 9, 7, 8, 9], [0, 2, 3, 5])],
)
def test_stored_bags_stay_bags_at_another_batch(batch, ids, offsets):
    feeds = {"x": np.eye(2), "ids": np.array([[7, 8, 9]]), "offsets": np.array([[0, 2]])}
    resized = subjects.resized(feeds, {"x": 0, "ids": 1, "offsets": 1}, batch)
    assert resized["x"].shape == (batch, 2)
    assert (resized["ids"].tolist(), resized["offsets"].tolist()) == ([ids], [offsets])


def test_a_loss_counts_beyond_noise_and_against_right_outputs_only():
    speeds = {"original": 1, "itself": 1, "onnxslim": 1.5, "standard": 1.49, "no-shape": 1.2}
    figures = {name: Figure(1, speed, 0.001, None) for name, speed in speeds.items()}
    result = Result("g", "m", {"batch 1": figures | {"onnxsim": Figure(1, 9, 0, "it is 2")}})
    assert list(tables.losses(result)) == [
        "`m`, batch 1: no-shape has 0.80 of the speed of onnxslim"
    ]
    assert [name for name, _ in tables.wrong_outputs(result)] == ["onnxsim"]


def test_a_folder_is_measured(tmp_path):
    text = """g (float[batch, 10] x) => (float[batch, 10] y) <int64[2] s = {2, 8}> {
      a, b = Split <axis = 1> (x, s) c = Concat <axis = 1> (a, b) y = Tanh(c) }"""
    onnx.save(parse(text), tmp_path / "tiny.onnx")
    np.savez(tmp_path / "tiny.npz", x=np.ones((4, 10), np.float32))
    words = [tmp_path, "--contenders", "standard", "--seconds", "0", "--batches", "1", "9"]
    command = [sys.executable, "-m", "benchmarks.optimizer", *words]
    out = subprocess.check_output(command, cwd=ROOT, text=True)
    assert all(part in out for part in ("batch 1 / batch 9", "| `tiny` |", "All outputs agree"))
    assert re.search(r"`tiny`, batch 9 \| [\d.]+ \([\d.]+\) \| [\d.]+ \([\d.]+\) \|", out)


def test_one_large_gain_lifts_the_mean_but_not_the_median():
    def result(speed):
        speeds = {"original": 1, "itself": 1, "standard": speed}
        return Result("g", "m", {"batch 1": {k: Figure(1, v, 0, None) for k, v in speeds.items()}})

    table = tables.table([result(0.5), result(2), result(64)])
    for row in ("mean** | **4.00**", "Median** | **2.00**", "Worst** | **0.50**"):
        assert row in table
