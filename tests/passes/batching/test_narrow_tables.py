"""Tables of single numbers, as in the linear part of a click model."""

import numpy as np
import onnx
import pytest
from graphs import noise, ops, stock_session
from on_a_card import answers_on_a_card
from promise import assert_keeps_promise
from quantizers import TOOLS, error_after
from rewrites import each, graph

import splitv_onnx as sv
from splitv_onnx import cli

FIELDS = 30
ROWS = 20 + 3 * np.arange(FIELDS)


def wide_and_deep(wide_rows=ROWS, dtype=np.float32, ids="int64", spread=1):
    lane = "l# = Gather(u#, p#) e# = Gather(t#, p#)"
    widen = "Identity" if np.dtype(dtype) == "f4" else "Cast <to = 1> "
    body = f"""{each(FIELDS, "p#", ", ")} = Split <axis = 1, num_outputs = {FIELDS}> (x)
        {each(FIELDS, lane)} a = Concat <axis = 2> ({each(FIELDS, "l#", ", ")})
        b = Concat <axis = 1> ({each(FIELDS, "e#", ", ")})
        c = {widen}(a) d = {widen}(b) y = Tanh(c) z = MatMul(d, w)"""
    weights = {"w": noise(8, 64)}
    for k in range(FIELDS):
        weights[f"u{k}"] = (noise(ROWS[k], 1, seed=k) / spread ** (k % 3)).astype(dtype)
        weights[f"t{k}"] = noise(wide_rows[k], 8, seed=k).astype(dtype)
    return graph(body, "y z", f"{ids}[n, {FIELDS}] x", 3, **weights)


def requests(dtype="int64"):
    """Every id of every table, no id, and then the nearest bad ones of the first and last."""
    every = (np.arange(2 * ROWS.max())[:, None] % (2 * ROWS) - ROWS).astype(dtype)
    found = [every, every[:1], every[:0]]
    for field in (0, FIELDS - 1):
        for bad in (ROWS[field], -ROWS[field] - 1):
            found.append(every[:2].copy())
            found[-1][1, field] = bad
    return [{"x": ids} for ids in found]


@pytest.mark.parametrize(
    ("dtype", "ids", "spread"), [("f4", "int64", 1), ("f4", "int32", 30), ("f2", "int64", 1)]
)
def test_they_answer_and_refuse_as_before_on_a_core_and_on_a_card(dtype, ids, spread):
    source = wide_and_deep(dtype=dtype, ids=ids, spread=spread)
    model = sv.optimize(source)
    assert (ops(model)["GatherElements"], ops(model)["Gather"]) == (1, 1)
    assert assert_keeps_promise(source, model, requests(ids)) == 4
    for feeds in requests(ids)[3:]:
        for found, wanted in zip(
            *(answers_on_a_card(m, feeds) for m in (model, source)), strict=True
        ):
            np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_wider_tables_of_other_lengths_cannot_refuse_their_ids():
    source = wide_and_deep(ROWS + 1)
    model = sv.optimize(source, shapes={"x": (1, FIELDS)})
    assert (ops(model)["GatherElements"], ops(model)["Gather"]) == (0, 2)
    assert assert_keeps_promise(source, model, requests()) == 4


def test_they_are_streamed_from_external_data(tmp_path):
    source, before, after = wide_and_deep(spread=30), tmp_path / "a.onnx", tmp_path / "b.onnx"
    onnx.save(wide_and_deep(spread=30), before, save_as_external_data=True, size_threshold=0)
    assert not cli.main(["optimize", str(before), "-o", str(after)])
    assert ops(onnx.load(after))["GatherElements"] == 1
    found, wanted = (stock_session(m).run(["y"], requests()[0]) for m in (str(after), source))
    np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize("tool", TOOLS)
def test_they_are_shrunk_as_accurately_as_before(tool):
    source, feeds = wide_and_deep(spread=30), requests()[0]
    wanted = stock_session(source).run(None, feeds)
    before, after = (error_after(tool, m, feeds, wanted) for m in (source, sv.optimize(source)))
    assert after < 2 * before + 1e-3
