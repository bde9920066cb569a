"""The programs meant for a card, run on the stand-in for the CUDA runtime."""

import csv
import json
import os
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def run(program, *arguments, **environment):
    return subprocess.run(
        [program, *arguments], env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("test", ["variants", "random", "graph", "large"])
@pytest.mark.parametrize("op", ["split", "gather", "matmul"])
def test_the_device_tests_pass(programs, op, test):
    name = f"{op}-{test}"
    result = run(programs / "device_tests_emulated", name)
    assert (result.returncode, result.stdout) == (0, f"{name}: passed\n"), result.stderr


@pytest.mark.parametrize("program", ["device_tests", "benchmark"])
def test_the_real_programs_fail_without_a_device(programs, program):
    result = run(programs / program, CUDA_VISIBLE_DEVICES="")
    assert (result.returncode, result.stdout) == (1, "")
    assert "no NVIDIA driver" in result.stderr or "no CUDA device" in result.stderr


@pytest.mark.parametrize(
    ("environment", "problem"),
    [
        ({"EMULATED_DRIVER": "0"}, "no NVIDIA driver was found: install one for CUDA 1"),
        ({"EMULATED_DRIVER": "11080"}, "driver supports CUDA 11.8, but the kernel library needs"),
        ({"EMULATED_DEVICES": "0"}, "no CUDA device is visible: check nvidia-smi"),
        ({"EMULATED_DEVICES": "-1"}, "the search for a CUDA device failed with"),
        ({"EMULATED_CAPABILITY": "61"}, "capability 6.1, but the kernel library was built for 7.5"),
    ],
)
def test_each_problem_is_named(programs, environment, problem):
    result = run(programs / "device_tests_emulated", "device", **environment)
    assert result.returncode == 1
    assert problem in result.stderr


def benchmark(programs, kind):
    result = run(programs / "benchmark_emulated", kind, "4", "1")
    assert result.returncode == 0, result.stderr
    return list(csv.DictReader(result.stdout.splitlines(), delimiter="\t"))


def test_the_benchmark_covers_both_fused_ops_with_both_units(programs):
    rows = benchmark(programs, "fused")
    kinds = {(row["case"].partition("-")[0], row["unit"]) for row in rows}
    assert kinds == {(op, unit) for op in ("gather", "matmul") for unit in "14"}
    assert [row["batch"] for row in rows if row["case"] == "gather-26x16"] == ["1", "64", "630"]


def test_the_benchmark_covers_every_shape_at_both_sizes(programs):
    rows = benchmark(programs, "split")
    shapes = json.loads((Path(__file__).parents[2] / "benchmarks" / "shapes.json").read_text())
    assert [row["shape"] for row in rows if row["factor"] == "1"] == [s["name"] for s in shapes]
    assert [row["bytes"] for row in rows if row["shape"] == "boxes"] == ["1600000", "3200000"]
