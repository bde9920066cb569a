"""Random bags and random requests, sound or not: source and result agree, or both refuse."""

import os

import numpy as np
import onnxruntime
import pytest
from bag_loops import (
    WIDTH,
    assert_alike,
    counted_loop,
    fixed,
    jagged,
    outcome,
    padding_loop,
    rewritten,
    stacked,
    while_loop,
)
from graphs import noise, ops, stock_session

from splitv_onnx.passes.rules.bags import padded, tables

SEEDS = range(int(os.environ.get("SPLITV_ONNX_RANDOM_BAGS", "30")))
LOOPS = [counted_loop, while_loop, padding_loop]
FAR = [2**31, 2**40, -(2**40), 2**63 - 1, -(2**62)]


class Case:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.target = ["standard", "custom"][seed % 2]
        self.layout = [stacked, jagged, stacked, jagged, fixed][seed % 5]
        self.count, loop = self.pick(1, 2, 3), LOOPS[seed % 3]
        self.has_end = self.layout is not fixed and self.pick(False, True)
        self.is_weighted = self.pick(False, False, loop is not padding_loop or self.layout is fixed)
        self.dtype = self.pick("float", "float", "float", "float", "double", "float16")
        opset = self.pick(13, 17, 18, 21, *[11, 12] * (loop is counted_loop))
        modes = ["sum"] if self.is_weighted else ["sum", "mean", "max"]
        if self.dtype == "float16" and loop is not counted_loop:
            modes = modes[::2]
        first = self.pick(*modes)
        loops = [
            loop(self.pick(first, first, *modes), self.has_end, self.is_weighted, opset)
            for _ in range(self.count)
        ]
        self.pads, self.has_maxima = loop is padding_loop, "ReduceMax" in "".join(loops)
        self.length = self.pick(3, "length")
        settings = {f"table_{k}": self.table(k) for k in range(3)}
        if self.layout is fixed:
            self.is_named = self.pick(loop is padding_loop, True)
            settings |= {"shape": f"batch, {self.length}", "weights": "?, ?" * (not self.is_named)}
        self.source = self.layout(loops, opset=opset, dtype=self.dtype, **settings)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def floats(self, array):
        return array.astype({"float": "float32"}.get(self.dtype, self.dtype))

    def table(self, k):
        table = noise(5 + 2 * k, WIDTH, seed=k)
        table[self.pick(0, 1), :3] = [np.inf, -np.inf, 0 if self.has_maxima else np.nan]
        return self.floats(table)

    def spoiled(self, array, chance, *values):
        if array.size and self.random.random() < chance:
            array.flat[self.random.integers(array.size)] = self.pick(*values)
        return array

    def ids(self, *shape):
        return self.spoiled(self.random.integers(-5, 5, shape), 0.1, 5, 7, -8, 9, *FAR)

    def weights(self, *shape):
        return self.floats(self.spoiled(self.random.normal(size=shape), 0.2, np.nan, np.inf, 0))

    def offsets(self, length, count, style):
        if style == "any":
            return self.random.integers(-count - 2, count + 3, length)
        offsets = np.sort(self.random.integers(0, count + 1, length))
        return self.spoiled(offsets, style == "far", -1, count + 1, *FAR)

    def request(self):
        batch, style = self.pick(0, 1, 1, 2, 3, 7), self.pick("sound", "sound", "any", "far")
        count, length = self.pick(0, 1, 2, 5, 12), self.pick(3, 3, 1, 0)
        weights, parts = self.pick(count, count, count, 0, 1, count + 1), []
        for _ in range(self.count):
            if self.layout is fixed:
                shape = (batch, length if self.length == "length" else 3)
                other = shape if self.is_named else self.pick(shape, shape, (1, 1), (batch + 1, 3))
                parts.append({"matrix": self.ids(*shape), "scales": self.weights(*other)})
                continue
            if self.layout is jagged and self.pick(False, True):
                count = weights = self.pick(0, 1, 4, 9)
            offsets = self.offsets(batch, count, style)
            parts.append(
                {"ids": self.ids(count), "offsets": offsets, "weights": self.weights(weights)}
            )
        feeds = {f"{name}_{k}": part[name] for k, part in enumerate(parts) for name in part}
        if self.layout is stacked:
            feeds = {name: np.stack([part[name] for part in parts]) for name in parts[0]}
        return {info.name: feeds[info.name] for info in self.source.graph.input}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_result_answers_and_refuses_as_its_source(seed, monkeypatch):
    case = Case(seed)
    # Lower bars send these small cases down the ways of large ones.
    if case.pick(False, True):
        monkeypatch.setattr(padded, "_MOST_PADDED_ROWS", 2)
        monkeypatch.setattr(padded, "_LEAST_ROOM", 0)
    if case.pick(False, False, False, not case.pads):
        monkeypatch.setattr(tables, "can_join", lambda _: False)
    result = rewritten(case.source, target=case.target)[0]
    assert not ops(result)["Loop"]
    requests = [case.request() for _ in range(50)]
    if case.has_maxima and onnxruntime.__version__.startswith("1.20"):
        # Its ReduceMax fails on no rows, where later releases give minus infinity.
        oracle = stock_session(case.source, optimized=False)
        requests = [feeds for feeds in requests if outcome(oracle, feeds)]
    atol = 2e-2 if case.dtype == "float16" else 1e-5
    assert any(assert_alike(case.source, result, requests, atol))
