"""From a fitted pipeline to a verified file, and the faults that verification must see on the way."""

import re
import sys

import numpy as np
import onnx
import pytest
from graphs import ops, stock_session
from mutants import VOCABULARY_KINDS, survivors, unknown_words_pass
from shared_data import ROOT, SHARED, needs_shared

import splitv_onnx as sv

pytest.importorskip("skl2onnx")
from sklearn.preprocessing import TargetEncoder

sys.path.append(str(ROOT))
from benchmarks.pipelines import data, scikit


def test_the_manual_s_example(cli):
    page, names = (ROOT / "docs/pipelines.md").read_text("utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    feeds = data.by_column(names["data"])
    labels, _ = stock_session("fast.onnx").run(None, feeds)
    np.testing.assert_array_equal(labels, names["pipeline"].predict(names["data"]))
    assert "OneHotEncoder" not in ops(onnx.load("fast.onnx"))

    onnx.save(names["model"], "model.onnx")
    np.savez("rows.npz", shop=feeds["shop"].astype(str), age=feeds["age"])
    status, out, _ = cli("optimize", "model.onnx", "-o", "again.onnx", "--input", "rows.npz")
    assert (status, "verified" in out) == (0, True)


@pytest.mark.parametrize("is_optimized", [False, True])
@pytest.mark.parametrize("encoder", [scikit.one_hot(), TargetEncoder()], ids=["one-hot", "target"])
def test_mutants_of_vocabularies_are_caught(encoder, is_optimized):
    subject = scikit.mixed(data.table(1, (3, 40, 9), (5,), rows=200), encoder, scikit.logistic())
    model = sv.optimize(subject.model) if is_optimized else subject.model
    feeds = subject.rows(201)
    for name, array in feeds.items():
        array[-1] = "unknown" if name[0] == "w" else 99
    tried, missed = survivors(model, feeds, 2, 6, VOCABULARY_KINDS)
    assert (missed, len(tried) >= 2) == ([], True), tried


def test_a_mutant_that_takes_unknown_words_is_caught():
    encoder = scikit.one_hot(handle_unknown="error")
    source = scikit.mixed(data.table(1, (3, 4), rows=50), encoder, scikit.logistic()).model
    mutant = onnx.load_from_string(source.SerializeToString())
    unknown_words_pass(mutant, np.random.default_rng(0))
    with pytest.raises(sv.VerificationError, match="where the source refuses"):
        sv.verify(source, mutant)


@needs_shared
@pytest.mark.parametrize(
    "path", sorted(SHARED.glob("models/pipelines/*.onnx")), ids=lambda p: p.stem
)
def test_other_people_s_pipelines(path):
    source = onnx.load(path)
    model = sv.optimize(source)
    assert "OneHotEncoder" not in ops(model)
    assert ops(model).total() - ops(model)["LabelEncoder"] < 35
    feeds = data.Subject(source, dict(np.load(path.with_suffix(".npz")))).rows(64)
    for got, wanted in zip(
        *(stock_session(m).run(None, feeds) for m in (model, source)), strict=True
    ):
        np.testing.assert_allclose(got, wanted, atol=1e-5)
