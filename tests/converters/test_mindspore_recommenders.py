"""MindSpore's own recommender layers, against MindSpore and numpy."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from converters.mindspore_layers import LAYERS, export
from converters.mindspore_nets import Apply, ms, run_eagerly
from shared_data import ROOT

import splitv_onnx as sv
from splitv_onnx.cli import main

POOLED = "MultiFieldEmbeddingLookup(9, 4, 4, operator="
CHOSEN = [
    *(name for name in LAYERS if name.startswith(("EmbeddingLookup", "MaxUnpool"))),
    f"{POOLED}'SUM')",
    f"{POOLED}'MEAN', target='DEVICE')",
    f"{POOLED}'MAX', max_norm=0.02)",
]


@pytest.mark.filterwarnings("error:.*checked:splitv_onnx.SplitVWarning")
@pytest.mark.parametrize("layer", CHOSEN)
def test_a_layer_equals_mindspores_at_another_batch(layer):
    net, model = export(layer)
    # On a CPU, the sparse lookup has no kernel, and that of max_norm is wrong.
    net.gatherv2 = ms.ops.Gather()
    if "max_norm" in layer:
        table = net.embedding_table.asnumpy()
        norms = np.linalg.norm(table, axis=1, keepdims=True)
        assert norms.min() < 0.02 < norms.max()
        net.embedding_table.set_data(ms.Tensor(table * np.minimum(1, 0.02 / norms)))
        net.max_norm = None
    inputs = [x[[1, 0, 1]] for x in LAYERS[layer]]
    (got,) = sv.session(model).run(None, {f"x{k}": x for k, x in enumerate(inputs)})
    np.testing.assert_allclose(got, run_eagerly(net, *inputs).asnumpy(), 1e-5, 1e-7, strict=True)


@pytest.mark.filterwarnings("error::splitv_onnx.SplitVWarning")
def test_clipping_by_the_norm_of_the_whole():
    x, limit = LAYERS["ClipByNorm()"]
    (got,) = sv.session(export("ClipByNorm()")[1]).run(None, {"x0": x, "x1": limit})
    np.testing.assert_allclose(got, x * limit / np.linalg.norm(x), 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_extremes_of_segments_with_an_empty_one(dtype):
    x, ids = np.array([[1, -2], [3, -4], [5, 6], [7, 8]], dtype), ms.Tensor([2, 2, 0, -1], ms.int32)
    limits = np.finfo(dtype) if dtype is np.float32 else np.iinfo(dtype)
    for primitive, empty, last in [
        (ms.ops.UnsortedSegmentMax(), limits.min, [3, -2]),
        (ms.ops.UnsortedSegmentMin(), limits.max, [1, -4]),
    ]:
        net = Apply(primitive, ids, 3)
        model = sv.converters.mindspore.export(net, x, verify=False)
        (got,) = sv.session(model).run(None, {"x": x})
        np.testing.assert_array_equal(got, np.array([[5, 6], [empty] * 2, last], dtype))
    with pytest.raises(sv.ModelError, match="cannot move to opset 16"):
        sv.converters.mindspore.export(net, x, verify=False, opset=16)


def test_one_command_exports_and_batches_the_deepfm_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, ROOT / "examples" / "mindspore_deepfm.py"], check=True)
    assert main(["optimize", "deepfm.mindir", "-o", "deepfm.onnx"]) == 0
    said = "".join(capsys.readouterr())
    assert "checked" not in said
    ops = [node.op_type for node in onnx.load("deepfm.onnx").graph.node]
    assert (ops.count("Gather"), ops.count("GatherElements")) == (1, 1)
