from graphs import assert_equivalent, noise, ops
from rewrites import GEMM, recommender

import splitv_onnx as sv
from splitv_onnx import files


def test_measuring_reports_what_it_timed():
    step = sv.passes.OptimizePass(measure=True, skip=["batch"])
    source = recommender(GEMM, widths=[3, 1, 4, 2] * 5)
    model = files.to_proto(step(files.load(source)).model)
    assert "measured group-matmuls" in str(step.report)
    assert ("is kept" in str(step.report)) == ("Gemm" not in ops(model))
    assert_equivalent(source, model, {"x": noise(2, 50)}, atol=1e-5)
