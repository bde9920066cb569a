"""Seeded random graphs on odd requests: wrong lengths, bad ids, empty batches, NaN and infinities."""

import os

import numpy as np
import pytest
import random_ranking
from graphs import OPSETS, TARGETS, noise
from lane_ops import Lanes
from promise import assert_keeps_promise, odd_requests, spoilt, without_dead_nodes
from random_graphs import RandomGraph
from random_lanes import ROWS, RandomLanes
from random_layers import RandomLayers
from random_ranking import RandomRanking, let_small_models_pay, repeating
from random_shapes import RandomShapes
from ranking_graphs import takes_no_rows
from rewrites import STYLES, batched

import splitv_onnx as sv
from splitv_onnx.passes.batching.ops import ENTRIES
from splitv_onnx.passes.batching.search import few_rows
from splitv_onnx.passes.rewrite import refusals

GRAPHS = int(os.environ.get("SPLITV_ONNX_RANDOM_GRAPHS", "300"))
EXTREMES = {"GlobalMaxPool", "Max", "Min", "ReduceLogSumExp", "ReduceMax", "ReduceMin", "TopK"}
UNSPECIFIED = {*EXTREMES, "Cast", "LogSoftmax", "Softmax"}
"""What these make of a NaN or an infinity is left to the runtime."""


@pytest.fixture
def guards_always_pay(monkeypatch, seed):
    if seed % 2:
        monkeypatch.setattr(refusals, "_BYTES_A_CONDITION", 0)


def not_finite(source, feeds):
    return [spoilt(feeds)] * UNSPECIFIED.isdisjoint(node.op_type for node in source.graph.node)


@pytest.mark.usefixtures("guards_always_pay")
@pytest.mark.parametrize("seed", range(GRAPHS))
def test_shape_arithmetic(seed):
    grown, target = RandomShapes(seed), TARGETS[seed % 3]
    source, feeds = grown.model(), grown.feeds()
    model = sv.optimize(source, target)
    assert not assert_keeps_promise(source, model, [feeds, spoilt(feeds)])
    assert_keeps_promise(source, model, odd_requests(feeds, source))
    assert sv.optimize(model, target) == model


@pytest.mark.usefixtures("guards_always_pay")
@pytest.mark.parametrize("seed", [s for s in range(GRAPHS) if RandomGraph(s).is_dynamic])
def test_splits_of_a_dimension_that_is_too_short(seed):
    source = without_dead_nodes(RandomGraph(seed).model())
    requests = ({"x": noise(4, n), "go": np.array(True)} for n in (1, 3, 6, 9, 11, 12, 13))
    assert_keeps_promise(source, sv.optimize(source, TARGETS[seed % 3]), requests)


@pytest.mark.parametrize("seed", range(GRAPHS // 10))
def test_layers(seed):
    grown = RandomLayers(seed)
    source, feeds = grown.model(), grown.feeds(2)
    model = sv.optimize(source, TARGETS[seed % 3], shapes={"x": grown.shape})
    assert_keeps_promise(source, model, [grown.feeds(0), *odd_requests(feeds, source)])


@pytest.mark.parametrize("seed", range(GRAPHS // 6))
def test_ranking(seed, monkeypatch):
    let_small_models_pay(monkeypatch)
    grown, target = RandomRanking(seed, seed % 2), (*TARGETS, "portable", "auto")[seed % 5]
    source, feeds, nothing = without_dead_nodes(grown.model()), grown.feeds(3), grown.feeds(0)
    model = sv.optimize(source, target, per_request=grown.per_request)
    assert sv.optimize(model, target) == model
    if grown.per_request:
        source = repeating(source, grown.per_request, "item")
    assert not assert_keeps_promise(source, model, [feeds, grown.feeds(1)])
    requests = [nothing, *odd_requests(feeds, source, seed), *not_finite(source, feeds)]
    requests += [feeds | {"past": feeds["past"][:, :0]}] * (grown.keys == "keys")
    for name in ("user", "past"):
        bad = np.full_like(feeds[name], random_ranking.ROWS)
        requests += [feeds | {name: bad}, nothing | {name: bad}]
    if not takes_no_rows(source):
        requests = [each for each in requests if all(array.size for array in each.values())]
    assert_keeps_promise(source, model, requests)


@pytest.mark.parametrize("seed", range(GRAPHS // 2))
def test_lanes(seed):
    grown = RandomLanes(1000 + seed)
    target = ("standard", "custom", "portable", "standard", "custom")[seed % 5]
    source, feeds = grown.model(), grown.feeds(3)
    model, _ = batched(
        source, (*STYLES, None)[seed % 4], target, ("batch", "group-matmuls")[seed % 3 == 2]
    )
    assert_lanes_keep_promise(grown, source, model, feeds, seed)


@pytest.mark.parametrize("seed", range(GRAPHS // 10))
def test_lanes_behind_an_if(seed, monkeypatch):
    """Every region that can is forked, at a size that the requests lie on both sides of."""
    grown = RandomLanes(5000 + seed)
    source, feeds = grown.model(), grown.feeds(3)

    def fork(trial, times, view):
        given = (term for term in trial.terms if "value" in term.attributes)
        term = next((term for term in given if not term.is_constant), None)
        size = term and np.prod(view.dims.numbers(term.shape)[0])
        return term and few_rows.Fork(trial, term.attributes["value"], int(size) * (3 + seed % 2))

    monkeypatch.setattr(few_rows, "_fork", fork)
    monkeypatch.setattr(few_rows, "_LEAST_GAIN", -1)
    assert_lanes_keep_promise(grown, source, sv.optimize(source), feeds, seed)


def assert_lanes_keep_promise(grown, source, model, feeds, seed):
    requests = [grown.feeds(0), *odd_requests(feeds, source, seed), *not_finite(source, feeds)]
    for bad in (-ROWS - 1, ROWS, ROWS + 3) if grown.has_ids else ():
        name = grown.pick(list(feeds))
        requests.append(feeds | {name: (ids := feeds[name].copy())})
        ids.flat[grown.random.integers(ids.size)] = bad
    assert_keeps_promise(source, model, requests)


@pytest.mark.parametrize("seed", range(max(1, GRAPHS // 150)))
@pytest.mark.parametrize("key", sorted(ENTRIES), ids="::".join)
def test_each_lane_op(key, seed):
    lanes = Lanes(key[1], 7 * seed + len(key[1]), key[0])
    source, feeds = lanes.model(), lanes.feeds(3)
    if lanes.opset not in OPSETS:
        pytest.skip("this onnxruntime is older than the op")
    model, _ = batched(source, lanes.pick(*STYLES), lanes.target)
    requests = [lanes.feeds(0), *odd_requests(feeds, source, seed), *not_finite(source, feeds)]
    assert_keeps_promise(source, model, requests)
