"""The benchmark models: each is fed what it asks for, and holds the splits it is there for."""

import collections
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from shared_data import ROOT

# Last on the path, so that the checkout does not shadow an installed splitv_onnx.
sys.path.append(str(ROOT))
from models.catalogue import FIELD_WIDTHS, MODELS

# Per model: its Split nodes, and how its output's shape starts in the first case.
EXPECTED = {
    "distilgpt2": (6, (1, 64, 50257)),
    "piper": (9, (1, 1, 1)),
    "detector": (10, (1, 84, 8400)),
    "shufflenet": (13, (1, 1000)),
    "recommender": (1, (1, 1)),
    "recommender_elementwise": (1, (1, 1)),
}


def python(*args):
    return subprocess.run([sys.executable, *args], cwd=ROOT, capture_output=True, text=True)


def built(name):
    """Give the model's path, building it first where PyTorch is installed."""
    if not MODELS[name].path.exists():
        for library in ("torch", "onnxscript", "transformers"):
            pytest.importorskip(library, reason=f"{name} is not built: see models/requirements.txt")
        result = python("-m", "models", name)
        assert result.returncode == 0, result.stderr
    return MODELS[name].path


def test_catalogue_imports_no_framework():
    code = "import sys, models.catalogue; sys.exit('torch' in sys.modules)"
    assert python("-c", code).returncode == 0


def test_unknown_name_is_a_wrong_call():
    result = python("-m", "models", "resnet")
    assert result.returncode == 2
    assert "no model is named resnet; choose from fields" in result.stderr


@pytest.mark.parametrize("name", MODELS)
def test_feeds_are_the_same_on_every_call(name):
    np.testing.assert_equal(MODELS[name].feeds(), MODELS[name].feeds())


def test_recommender_has_300_narrow_fields_at_three_batch_sizes():
    assert (len(FIELD_WIDTHS), min(FIELD_WIDTHS), max(FIELD_WIDTHS)) == (300, 1, 16)
    model = MODELS["recommender"]
    shapes = [model.feeds(case)["features"].shape for case in model.cases]
    assert shapes == [(batch, sum(FIELD_WIDTHS)) for batch in (1, 64, 1024)]


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_model_holds_its_splits_and_runs_repeatably(name):
    path = built(name)
    splits, shape = EXPECTED[name]
    assert (
        collections.Counter(node.op_type for node in onnx.load(path).graph.node)["Split"] == splits
    )
    session = ort.InferenceSession(path)
    (first,), (second,) = (session.run(None, MODELS[name].feeds()) for _ in range(2))
    assert first.shape[: len(shape)] == shape
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, second)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["detector", "shufflenet", "recommender", "recommender_elementwise"]
)
def test_random_weights_keep_activations_near_one(name):
    model = onnx.load(built(name))
    activations = [
        node.output[0] for node in model.graph.node if node.op_type in ("Conv", "Gemm", "Tanh")
    ]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, activations))
    feeds = MODELS[name].feeds(list(MODELS[name].cases)[-1])
    values = ort.InferenceSession(model.SerializeToString()).run(activations, feeds)
    spreads = [value.std() for value in values]
    assert 0.1 < min(spreads) <= max(spreads) < 10


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MODELS if "batch 64" in MODELS[name].cases])
def test_built_models_take_their_feeds_and_tell_rows_apart(name):
    if not MODELS[name].path.exists():
        pytest.skip(f"{name} is not built")
    session = ort.InferenceSession(MODELS[name].path)
    for batch in (1, 64):
        scores, *_ = session.run(None, MODELS[name].feeds(f"batch {batch}"))
        assert len(scores) == batch
    assert scores.std(axis=0).mean() > 1e-3


def test_deepctr_is_imported_without_its_version_check(tmp_path):
    package = tmp_path / "deepctr_torch"
    package.mkdir()
    (package / "__init__.py").write_text("from .utils import check_version\ncheck_version('0')")
    (package / "utils.py").write_text("raise SystemExit('the check was loaded')")
    code = (
        f"import sys; sys.path[:0] = [{str(tmp_path)!r}]; import models.offline as m; m.deepctr()"
    )
    result = python("-c", code)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_part_is_imported_without_the_packages_above_it(tmp_path):
    (tmp_path / "big" / "nets").mkdir(parents=True)
    for folder in ("big", "big/nets"):
        (tmp_path / folder / "__init__.py").write_text("raise SystemExit('a logger was loaded')")
    (tmp_path / "big/nets/small.py").write_text("from absent import extra\nWIDTH = 4")
    code = f"import sys; sys.path[:0] = [{str(tmp_path)!r}]; import models.offline as m; "
    result = python("-c", code + "print(m.part('big.nets.small', ['absent']).WIDTH)")
    assert (result.stdout, result.stderr) == ("4\n", "")
