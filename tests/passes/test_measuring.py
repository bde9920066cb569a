import numpy as np
from graphs import assert_equivalent, noise, ops
from rewrites import GEMM, recommender

import splitv_onnx as sv
from splitv_onnx import files
from splitv_onnx.passes import measuring


def test_measuring_reports_what_it_timed():
    step = sv.passes.OptimizePass(measure=True, skip=["batch"])
    source = recommender(GEMM, widths=[3, 1, 4, 2] * 5)
    model = files.to_proto(step(files.load(source)).model)
    assert "measured group-matmuls" in str(step.report)
    assert "and at x=[1024, 50]" in str(step.report) or "and at x=[32, 50]" in str(step.report)
    assert ("is kept" in str(step.report)) == ("Gemm" not in ops(model))
    assert_equivalent(source, model, {"x": noise(2, 50)}, atol=1e-5)


def test_a_gain_on_a_small_batch_does_not_excuse_a_loss_on_a_large_one():
    def effects(*ratios):
        return [measuring.Effect.of(np.full(9, ratio)) for ratio in ratios]

    variants = [effects(0.3, 1.2), effects(0.9, 1.01), effects(0.6, 1.0), effects(1.0, 1.0)]
    assert [*map(measuring.is_worth_keeping, variants)] == [False, True, True, False]
    assert measuring.pick(variants) == 2
    assert [*map(str, variants[0])] == ["saves 70% of the time", "adds 20% to the time"]
