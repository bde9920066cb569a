"""The deploying page's table, cell by cell, on the real runtimes. .ci/runtimes installs them."""

import functools

import numpy as np
import onnx
import pytest
from graphs import assert_same, stock_session
from runtimes import cases
from runtimes.other_runtimes import NAMES, Refused, Runtime, folder_of
from shared_data import ROOT, SHARED

import splitv_onnx as sv


def read_table():
    section = (ROOT / "docs/deploying.md").read_text("utf-8").split("### What ran where")[1]
    lines = [line for line in section.split("\n#")[0].splitlines() if line.startswith("| ")]
    rows = (line.strip("| ").split(" | ") for line in lines[1:])
    return {name: dict(zip(NAMES, cells, strict=True)) for name, *cells in rows}


TABLE = read_table()


@pytest.fixture(scope="module", params=NAMES)
def runtime(request, tmp_path_factory):
    if not folder_of(request.param):
        pytest.skip("the other runtimes are not installed: run .ci/runtimes")
    opened = Runtime(request.param, tmp_path_factory.mktemp("runtime"))
    yield opened
    opened.close()


@functools.cache
def trials(row):
    return list(cases.ROWS[row]())


def assert_runs(runtime, trial):
    for got, wanted in zip(runtime.run(trial.model, trial.feeds), trial.expected, strict=True):
        assert_same(got, wanted, trial.atol)


def test_the_table_has_a_row_for_each_case():
    assert list(TABLE) == list(cases.ROWS)


@pytest.mark.parametrize("row", TABLE)
def test_cell(runtime, row):
    refusals = []
    for trial in trials(row):
        try:
            assert_runs(runtime, trial)
        except Refused as refusal:
            refusals.append(str(refusal))
    outcome = "Yes" if not refusals else "No" if len(refusals) == len(trials(row)) else "Some"
    assert outcome == TABLE[row][runtime.name], refusals


@functools.cache
def optimized(path):
    return sv.optimize(path, "portable")


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(SHARED.glob("models/*.onnx")), ids=lambda path: path.stem)
def test_real_recommenders_run_optimized_where_the_original_does(runtime, path):
    source, feeds = onnx.load(path), [dict(np.load(path.with_suffix(".npz")))]
    expected = [stock_session(source).run(None, feeds[0])]
    try:
        assert_runs(runtime, cases.Trial(source, feeds, expected, 1e-4))
    except (Refused, AssertionError, TimeoutError):
        pytest.skip("the runtime does not run the original")
    assert_runs(runtime, cases.Trial(optimized(path), feeds, expected, 1e-4))
