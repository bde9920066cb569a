"""The comparisons that check_on_gpu.sh runs through onnxruntime, and the tables of their results."""

import csv
import shutil
import subprocess
import sys

import pytest
from shared_data import ROOT

RESULTS = """[machine]
A card
driver 580
[steps]
passed  device, in 1 s
FAILED  against-source-bags: status 1
[benchmark-split]
shape	factor	bytes	path	copy_us	split_us	share
wide	1	1000	gather	1.00	2.00	0.50
wide	500000	500000000	gather	95.00	100.00	0.95
narrow	500000	500000000	staged	85.00	100.00	0.85
[against-source-deepfm]
model	batch	graph	source_us	source	standard_us	standard	custom_us	custom
deepfm	64	no	90.0	right	45.0	right	25.0	right
[against-source-bags]
model	batch	graph	source_us	source	standard_us	standard	custom_us	custom
bags	64	no	90.0	right	45.0	right	1.0	wrong
bags	64	yes		no capture		no capture	7.0	right
bags	1024
"""


def run(module, *words):
    command = [sys.executable, "-m", f"benchmarks.cuda.{module}", *map(str, words)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")


def compare(module, *words):
    result = run(module, "--seconds", 0, *words)
    return result.returncode, list(csv.DictReader(result.stdout.splitlines(), delimiter="\t"))


@pytest.mark.slow
def test_every_model_is_right_in_a_drill_on_the_cpu():
    status, rows = compare("against_source", "--device", "cpu", "--batches", 3)
    assert (status, len(rows)) == (0, 5)
    assert {row[form] for row in rows for form in ("source", "standard", "custom")} == {"right"}


@pytest.mark.cuda
def test_each_op_is_right_where_the_built_in_ones_compute_nothing(stand_ins):
    _, rows = compare("against_builtin", "--megabytes", 0)
    # The ids of fixed bags pass through a built-in Transpose first.
    alone = [row for row in rows if not row["case"].startswith("bags")]
    assert {(row["op"], row["ours"]) for row in alone} == {
        (op, "right") for op in ("SplitV", "SplitGather", "SplitMatMul")
    }
    assert {row["builtin"] for row in rows if row["op"] != "SplitV"} == {"wrong"}


@pytest.mark.cuda
def test_a_wrong_answer_fails_the_comparison_of_models(stand_ins):
    status, rows = compare("against_source", "layers", "--batches", 2)
    assert status == 1
    assert [(row["graph"], row["custom"]) for row in rows] == [("no", "wrong"), ("yes", "wrong")]


@pytest.mark.cuda
def test_a_source_that_fails_costs_no_other_figure(stand_ins):
    """Its Loops get their bounds, and our If its condition, from kernels that compute nothing here."""
    _, rows = compare("against_source", "bags", "--batches", 1)
    assert [row["source"] for row in rows] == ["fails", "no capture"]
    assert rows[0]["custom"] in ("wrong", "fails")


def test_the_tables_judge_the_aims_and_give_no_speed_for_a_wrong_answer(tmp_path):
    (tmp_path / "results.txt").write_text(RESULTS)
    page = tmp_path / "cuda.md"
    shutil.copy(ROOT / "docs/cuda.md", page)
    for _ in range(2):
        assert run("tables", tmp_path / "results.txt", "--page", page).returncode == 0
    for line in [
        "A card, driver 580. Steps: 1 passed, 1 failed, 0 skipped.",
        "| 1 of 2 shapes; narrow has the least, 0.85: missed |",
        "at batch 64 | 3.60: met |",
        "| bags | 64 | no | 90.0 | 2.00 | wrong |",
        "| bags | 64 | yes | no capture | no capture | 7.0 µs |",
    ]:
        assert page.read_text("utf-8").count(line) == 1


def test_figures_of_the_emulation_never_reach_the_page(tmp_path):
    (tmp_path / "results.txt").write_text(RESULTS.replace("A card", "host emulation, not a GPU"))
    result = run("tables", tmp_path / "results.txt", "--page", tmp_path / "cuda.md")
    assert (result.returncode, result.stderr) == (1, "error: these results are not from a card\n")
