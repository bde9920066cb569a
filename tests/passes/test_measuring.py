from graphs import assert_equivalent, noise, ops
from rewrites import GEMM, recommender

import splitv_onnx as sv
from splitv_onnx import files


def test_measuring_reports_what_it_timed():
    step = sv.passes.OptimizePass(measure=True)
    source = recommender(GEMM)
    model = files.to_proto(step(files.load(source)).model)
    assert "measured group-matmuls" in str(step.report)
    assert ("is kept" in str(step.report)) == (ops(model)["Gemm"] == 1)
    assert_equivalent(source, model, {"x": noise(2, 10)}, atol=1e-5)
