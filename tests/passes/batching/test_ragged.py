"""Lanes of unequal widths, against the source on stock onnxruntime."""

import numpy as np
import pytest
from graphs import noise, ops, stock_session
from promise import assert_keeps_promise, spoilt
from rewrites import STYLES, batched, cut, each, graph

from splitv_onnx.passes.batching.search import trials

WIDTHS = [2 + 7 * k % 30 for k in range(30)]
PLACE = "a# = ArgMax <axis = -1> (p#)"
LANES = {
    "Softmax": "r# = Softmax(p#)",
    "LogSoftmax": "r# = LogSoftmax(p#)",
    **{
        op: f"r# = {op}(p#, last)"
        for op in (
            f"Reduce{kind}"
            for kind in ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Sum", "SumSquare"]
        )
    },
    "ArgMax": f"{PLACE} r# = Cast <to = 1> (a#)",
    "ArgMin": "f# = Floor(p#) a# = ArgMin <axis = -1> (f#) r# = Cast <to = 1> (a#)",
    "GatherElements": f"{PLACE} r# = GatherElements <axis = -1> (p#, a#)",
    "Div": "s# = ReduceSum(p#, last) d# = Div(p#, s#) r# = Mul(w#, d#)",
    "Where": "c# = Less(p#, w#) r# = Where(c#, w#, p#)",
}
PICKS_BY_SIZE = ("ArgMax", "ArgMin", "GatherElements", "ReduceMax", "ReduceMin")
"""What these make of a NaN is left to the runtime."""


def lanes(text, rows="n", inputs="", **more):
    count, weights = len(WIDTHS), {f"w{k}": noise(w, seed=k) for k, w in enumerate(WIDTHS)}
    body = cut(each(count, "p#", ", "), axis=-1) + each(count, text)
    body += f" y = Concat <axis = -1> ({each(count, 'r#', ', ')})"
    inputs, rank = f"float[{rows}, {sum(WIDTHS)}] x{inputs}", rows.count(",") + 2
    return graph(body, inputs=inputs, rank=rank, s=WIDTHS, last=[-1], **weights, **more)


def assert_answers_no_rows(source, model, x):
    """Older runtimes give the source a wrong shape here, or crash on it."""
    wanted = stock_session(source).run(None, {"x": x})[0][:0]
    for is_optimized in (False, True):
        assert stock_session(model, is_optimized).run(None, {"x": x[:0]})[0].shape == wanted.shape


@pytest.mark.parametrize(("seed", "op_type"), list(enumerate(LANES)))
def test_they_become_one_and_keep_nan_and_infinity_in_their_lane(seed, op_type, monkeypatch):
    monkeypatch.setattr(trials, "_SPARE_BYTES", np.inf)
    rows, shape = [("n", (9,)), ("n, 2", (4, 2)), ("1", (1,))][seed % 3]
    source = lanes(LANES[op_type], rows)
    model, _ = batched(source, STYLES[seed % 3])
    assert ops(model)[op_type] <= 3
    x = noise(*shape, sum(WIDTHS))
    requests = [{"x": x}]
    if op_type not in (*PICKS_BY_SIZE, "Softmax", "LogSoftmax"):
        requests.append(spoilt({"x": x}))
    assert_keeps_promise(source, model, requests)
    if rows != "1":
        assert_answers_no_rows(source, model, x)


def test_masked_logits_give_no_weight():
    source, x = (
        lanes("l# = ReduceLogSumExp(p#, last) d# = Sub(p#, l#) r# = Softmax(d#)"),
        noise(3, sum(WIDTHS)),
    )
    x[:, np.cumsum(WIDTHS) - 1] = -np.inf
    assert_keeps_promise(source, batched(source)[0], [{"x": x}])


def test_an_index_outside_its_own_lane_is_refused():
    source = lanes("r# = GatherElements <axis = 1> (p#, at)", inputs=", int64[n, 1] at")
    source.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 2
    source.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 2
    model, _ = batched(source)
    assert ops(model)["GatherElements"] == 1
    requests = [{"x": noise(2, sum(WIDTHS)), "at": np.array([[0], [k]])} for k in range(-3, 3)]
    assert assert_keeps_promise(source, model, requests) == 2


@pytest.mark.parametrize("style", STYLES)
def test_one_hots_wrap_a_negative_id_and_ignore_one_outside(style):
    count = len(WIDTHS)
    body = cut(each(count, "p#", ", ")) + each(
        count, "h# = OneHot(p#, d#, v) r# = Cast <to = 1> (h#)"
    )
    body += f" y = Concat <axis = -1> ({each(count, 'r#', ', ')})"
    depths = {f"d{k}": np.int64(width) for k, width in enumerate(WIDTHS)}
    source = graph(body, inputs=f"int64[n, {count}] x", rank=3, s=[1] * count, v=[0, 1], **depths)
    model, _ = batched(source, style)
    assert (ops(model)["OneHot"], ops(model)["Equal"]) == (0, 1)
    ids = np.repeat(np.arange(-30, 30)[:, None], count, 1)
    assert_keeps_promise(source, model, [{"x": ids}], atol=0)
    assert_answers_no_rows(source, model, ids)
