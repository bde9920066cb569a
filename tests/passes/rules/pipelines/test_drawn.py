"""Real pipelines keep their meaning, in every form that the rule can give them."""

import os

import onnx
import pytest
from graphs import TARGETS
from pipeline_graphs import every_draft
from promise import assert_keeps_promise, odd_requests

import splitv_onnx as sv

pytest.importorskip("skl2onnx")
from feature_pipelines import Drawn

PIPELINES = int(os.environ.get("SPLITV_ONNX_RANDOM_GRAPHS", "300")) // 50


@pytest.mark.parametrize("seed", range(PIPELINES))
def test_a_fitted_pipeline(seed):
    drawn, target = Drawn(seed), (*TARGETS, "portable")[seed % 4]
    source, feeds = drawn.model(), drawn.feeds(5)
    requests = [drawn.feeds(1), drawn.feeds(200), *drawn.spoilt()]
    # onnxruntime's FeatureVectorizer ends the process on no rows, and may on unequal numbers.
    if all(node.op_type != "FeatureVectorizer" for node in source.graph.node):
        requests += [drawn.feeds(0), *list(odd_requests(feeds, source))[::3]]
    rows = (None, 1, 1024)[seed % 3]
    shapes = {name: (rows, *array.shape[1:]) for name, array in feeds.items()} if rows else None
    model = sv.optimize(source, target, shapes=shapes)
    assert sv.optimize(model, target, shapes=shapes) == model
    for result in (model, *every_draft(source, target)):
        onnx.checker.check_model(result, full_check=True)
        assert assert_keeps_promise(source, result, requests) < len(requests)
