"""Seeded random graphs, against unoptimised onnxruntime."""

import os

import numpy as np
import onnx
import pytest
from graphs import TARGETS, assert_equivalent, assert_same, both_sessions, noise, stock_session
from random_graphs import RandomGraph
from random_lanes import RandomLanes
from random_layers import RandomLayers
from random_ranking import RandomRanking, let_small_models_pay
from rewrites import STYLES, batched

import splitv_onnx as sv
from splitv_onnx import files

GRAPHS = int(os.environ.get("SPLITV_ONNX_RANDOM_GRAPHS", "300"))
FEWEST = 100
RANKING = ("dot-products", "masks", "norms", "one-position", "repeats", "slopes", "split-weights")


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_optimizing_changes_no_bit_and_copies_no_more(seed):
    grown, target = RandomGraph(seed), TARGETS[seed % 3]
    source = grown.model()
    step = sv.passes.OptimizePass(target, shapes={"x": (4, 12)})
    model = files.to_proto(step(files.load(source)).model)
    lengths = [12, 17] if grown.is_dynamic else [12]
    assert_equivalent(source, model, *({"x": noise(4, n), "go": np.array(True)} for n in lengths))
    assert sv.optimize(model, target) == model
    assert grown.is_dynamic or step.report.after.bytes_copied <= step.report.before.bytes_copied


@pytest.mark.parametrize("seed", range(GRAPHS // 5))
def test_layers_keep_their_values(seed):
    grown, target = RandomLayers(seed), TARGETS[seed % 3]
    source, shapes = grown.model(), {"x": grown.shape}
    model = sv.optimize(source, target, shapes=shapes)
    assert_equivalent(source, model, grown.feeds(1), grown.feeds(3), atol=1e-4)
    assert sv.optimize(model, target, shapes=shapes) == model


@pytest.mark.parametrize("seed", range(GRAPHS // 2))
def test_batching_keeps_the_values(seed):
    grown, style = RandomLanes(seed), (*STYLES, None)[seed % 4]
    target = ("standard", "custom", "portable", "standard", "custom")[seed % 5]
    source = grown.model()
    model, report = batched(source, style, target, "group-matmuls" if seed % 3 == 2 else "batch")
    onnx.checker.check_model(model, full_check=True)
    oracle, sessions = stock_session(source, optimized=False), both_sessions(model)
    as_written = stock_session(sv.convert(model, "standard"), optimized=False)
    for feeds in (grown.feeds(1, 1), grown.feeds(2, 2), grown.feeds(9)):
        expected = oracle.run(None, feeds)
        scale = max(1, *(abs(output).max() for output in expected))
        for session in sessions:
            assert_same(session.run(None, feeds), expected, 2e-5 * scale)
        if report.is_exact:
            assert_same(as_written.run(None, feeds), expected)
    if style is None:
        assert sv.optimize(model, target) == model


def test_the_rules_for_ranking_fire_on_their_graphs(monkeypatch):
    let_small_models_pay(monkeypatch)
    waiting = set(RANKING)
    for seed in range(FEWEST // 2):
        grown = RandomRanking(seed, seed % 2)
        step = sv.passes.OptimizePass(per_request=grown.per_request)
        step(files.load(grown.model()))
        if not (waiting := waiting - set(step.report.fired)):
            break
    assert not waiting


def test_every_rule_fires_on_the_graphs_above():
    waiting = set(sv.passes.RULE_NAMES) - {"columns", "group-matmuls", *RANKING}  # Drawn elsewhere.
    cases = [(RandomLayers, seed) for seed in range(FEWEST // 5)]
    for grow, seed in [*cases, *((RandomGraph, seed) for seed in range(FEWEST))]:
        grown = grow(seed)
        step = sv.passes.OptimizePass(TARGETS[seed % 3], shapes={"x": grown.shape})
        step(files.load(grown.model()))
        if not (waiting := waiting - set(step.report.fired)):
            break
    assert not waiting
