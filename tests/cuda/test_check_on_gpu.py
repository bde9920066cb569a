"""The script for a card, with stand-ins for the tools that it calls."""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[2] / "ops" / "cuda" / "check_on_gpu.sh"
TOOLS = {
    "tools/nvidia-smi": "echo 9.0",
    "tools/cmake": 'echo "$@" >>"$BUILD/cmake"; touch "$BUILD/CMakeCache.txt"',
    "tools/compute-sanitizer": 'shift 4; exec "$@"',
    "tools/python3": """case $* in
        *tables*) exit 1 ;;
        *MODELS*) echo deepfm bags ;;
        -m*) echo "figures of $* with $SPLITV_ONNX_LIBRARY" ;;
        esac""",
    "a build/cuda/tests/device_tests": 'echo "$@" | tr " " "\\n" >>"$BUILD/tests"',
    "a build/cuda/tests/benchmark": 'echo "figures of $1"',
}


@pytest.fixture
def check(tmp_path):
    def run(first_lines=(), **environment):
        """Give the status, the output, and the summary's lines of what did not pass."""
        for name, body in TOOLS.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"#!/bin/sh\n{dict(first_lines).get(path.name, '')}\n{body}\n")
            path.chmod(0o755)
        environment |= {
            "PATH": f"{tmp_path / 'tools'}:{os.environ['PATH']}",
            "BUILD": str(tmp_path / "a build"),
        }
        result = subprocess.run(
            [SCRIPT, "a build"], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert not result.stderr
        summary = (tmp_path / "a build/logs/summary.txt").read_text().splitlines()
        others = [line for line in summary if line.startswith(("FAILED", "SKIPPED"))]
        return result.returncode, result.stdout, others

    return run


def test_it_builds_for_the_card_and_runs_every_device_test(check, tmp_path, programs):
    status, output, others = check()
    assert (status, others) == (0, [])
    assert "figures of fused" in output
    assert "figures of split" in output
    assert "-DCMAKE_CUDA_ARCHITECTURES=90\n" in (tmp_path / "a build/cmake").read_text()
    usage = subprocess.run([programs / "device_tests_emulated"], capture_output=True, text=True)
    every_test = usage.stderr.partition("of the tests")[2].split()
    assert set((tmp_path / "a build/tests").read_text().split()) == set(every_test)


def test_the_python_path_follows_and_all_figures_end_in_one_file(check, tmp_path):
    check()
    results = (tmp_path / "a build/results.txt").read_text()
    steps = re.findall(r"^passed  ([\w-]+)", results, re.MULTILINE)
    python = [
        "library",
        "against-builtin",
        "against-source-deepfm",
        "against-source-bags",
        "pytest",
    ]
    assert steps[steps.index("matmul-large") + 1 :][:6] == [*python, "against-torch"]
    library = tmp_path / "a build/libsplitv_ops.so"
    figures = f"figures of -m benchmarks.cuda.against_source bags with {library}"
    assert f"[against-source-bags]\n{figures}\n" in results
    assert "[benchmark-split]\nfigures of split\n" in results


def test_what_python_lacks_is_skipped_with_its_words(check):
    status, _, others = check({"python3": "echo 'No module named it' >&2; exit 1"})
    assert status == 0
    assert others == [
        f"SKIPPED {step}: python3 says No module named it"
        for step in ("the Python path", "against-torch")
    ]


def test_the_probe_for_pytorch_counts_against_the_whole_limit(check):
    start = time.monotonic()
    hang = "case $* in *'import torch'*) exec sleep 60; esac"
    _, _, others = check({"python3": hang}, SPLITV_TOTAL_SECONDS="4")
    assert time.monotonic() - start < 40
    assert any(line.startswith("SKIPPED against-torch") for line in others)


@pytest.mark.parametrize(
    "first_lines", [{"nvidia-smi": "exit 9"}, {"cmake": 'case "$*" in *=90) exit 1; esac'}]
)
def test_an_unknown_card_gets_the_usual_architectures(check, tmp_path, first_lines):
    assert check(first_lines)[::2] == (0, [])
    assert "-DCMAKE_CUDA_ARCHITECTURES=\n" in (tmp_path / "a build/cmake").read_text()


def test_a_failed_step_costs_no_other(check):
    faults = "case $1 in split-graph) echo wrong >&2; exit 1;; gather-large) exit 124; esac"
    status, output, others = check({"device_tests": faults})
    assert status == 1
    assert others == [
        "FAILED  split-graph: status 1",
        "FAILED  gather-large: it did not end in 120 s",
    ]
    assert "wrong" in output
    assert "passed  memcheck-matmul-random" in output


def test_what_the_machine_does_not_allow_is_skipped(check):
    first_lines = {
        "compute-sanitizer": "echo '========= Error: Device not supported.'; exit 1",
        "device_tests": 'case $1 in split-large) echo "$1: SKIPPED, no room"; esac',
    }
    status, _, others = check(first_lines)
    assert status == 0
    assert "does not support this device" in others[0]
    assert "SKIPPED split-large: no room" in others


@pytest.mark.parametrize(
    ("limit", "line"),
    [
        ("SPLITV_STEP_SECONDS", "FAILED  device: it did not end in 1 s"),
        ("SPLITV_TOTAL_SECONDS", "SKIPPED (build|device): SPLITV_TOTAL_SECONDS"),
    ],
)
def test_a_hang_is_ended(check, limit, line):
    _, _, others = check({"device_tests": "sleep 60"}, **{limit: "1"})
    assert re.match(line, others[0])


@pytest.mark.parametrize("tool", ["cmake", "device_tests"])
def test_it_stops_with_the_cause_if_no_kernel_can_run(check, tool):
    status, output, others = check({tool: "echo 'the cause' >&2; exit 1"})
    assert (status, others[1:]) == (1, ["FAILED  no kernel has run"])
    assert "the cause" in output
