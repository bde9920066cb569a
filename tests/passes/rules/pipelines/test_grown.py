"""Any graph of the ops that the rule reads keeps its meaning, in every form that it can be given."""

import os

import pytest
from graphs import stock_session
from grown_pipelines import Grown
from pipeline_graphs import assert_every_form_keeps_promise
from promise import answer, without_dead_nodes

import splitv_onnx as sv

GRAPHS = int(os.environ.get("SPLITV_ONNX_RANDOM_GRAPHS", "300")) // 50


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_a_grown_graph(seed):
    target = ("standard", "custom")[seed % 2]
    # Many refuse their own request, as with an id past a table.
    for attempt in range(20):
        grown = Grown([seed, attempt])
        source = without_dead_nodes(grown.model())
        if not isinstance(answer(stock_session(source, optimized=False), grown.feeds), str):
            break
    assert_every_form_keeps_promise(source, grown.feeds, grown.odd_values(), target)
    model = sv.optimize(source, target)
    assert sv.optimize(model, target) == model
