"""A model that takes one row of some inputs, beside its source, which takes them in every row."""

import json

import numpy as np
import onnx
import pytest
from graphs import dims, noise, parse, stock_session

import splitv_onnx as sv

TABLE = noise(9, 4)
ROWS = "s = Shape(c) e = Gather(t, u) v = Expand(e, s)"


def model(user="n", body="v = Gather(t, u)", items="n", end="y = Mul(v, c)", opset=18):
    text = f"g (int64[{user}] u, float[{items}, 4] c) => (float[?, 4] y) {{ {body} {end} }}"
    return parse(text, opset, t=TABLE)


def request(user):
    return {"u": np.array(user), "c": noise(5, 4)}


@pytest.mark.parametrize(
    ("user", "items", "opset"), [("n", "n", 18), ("a", "b", 18), (5, 5, 18), ("n", "n", 7)]
)
def test_the_verdict_says_that_the_row_was_repeated(user, items, opset):
    verdict = sv.verify(model(user, items=items, opset=opset), model(1, items=items, opset=opset))
    assert verdict.startswith("verified")
    assert "takes just one row of 'u'" in verdict
    assert "bad ids" in verdict


def test_an_output_must_keep_a_row_for_each_candidate():
    end = "y = Relu(v)"
    with pytest.raises(sv.VerificationError, match=r"shape is \[1, 4\], not \[3, 4\].* one row of"):
        sv.verify(model(end=end), model(1, end=end))
    assert sv.verify(model(end=end), model(1, ROWS, end=end)).startswith("verified")


def test_a_pinned_batch_is_no_such_pair():
    with pytest.raises(sv.VerificationError, match="the result does not"):
        sv.verify(model(), model(1, items=1))


def test_odd_requests_reach_the_source():
    lenient = "n = Constant <value_int = 9> () w = Mod(u, n) v = Gather(t, w)"
    with pytest.raises(sv.VerificationError, match=r"with u\[0\] = 9, the result answers"):
        sv.verify(model(), model(1, lenient))


@pytest.mark.parametrize(
    "given",
    [
        {"inputs": request([7])},
        {"inputs": request([7] * 5)},
        {"inputs": {"u": np.array([7] * 5)}},
        {"shapes": {"u": [5]}},
        {"shapes": {"u": [1], "c": [5, 4]}},
    ],
)
def test_inputs_come_in_either_form(given):
    assert "at u=[1] c=[5, 4]" in sv.verify(model(), model(1), **given)


@pytest.mark.parametrize(
    ("user", "words"), [([7, 7, 7, 2, 7], "its row 3 differs"), ([7, 7], "not 2"), ([], "not 0")]
)
@pytest.mark.parametrize(
    "command",
    ["optimize m.onnx -o o.onnx --per-request u", "bench m.onnx r.onnx", "run r.onnx"],
)
def test_no_row_is_dropped_unseen(cli, user, words, command):
    onnx.save(model(), "m.onnx")
    onnx.save(model(1), "r.onnx")
    np.savez("in.npz", **request(np.array(user, "i8")))
    status, _, err = cli(*command.split(), "--input", "in.npz")
    assert (status, words in err) == (2, True)
    with pytest.raises(sv.UsageError, match=words):
        sv.verify("m.onnx", "r.onnx", inputs=np.load("in.npz"))


@pytest.mark.parametrize(("user", "rows"), [([7], "n"), ([7] * 5, "n"), ([7], 5)])
def test_the_commands_handle_the_pair(cli, user, rows):
    onnx.save(model(rows, items=rows), "m.onnx")
    np.savez("in.npz", **request(user))
    given = ("--input", "in.npz")
    status, out, _ = cli("optimize", "m.onnx", "-o", "r.onnx", "--per-request", "[u, u*]", *given)
    assert (status, dims(onnx.load("r.onnx").graph.input[0])) == (0, [1])
    assert "\nverified" in out
    assert "at c=[5, 4] u=[1], one thread" in out
    for pair in (["m.onnx", "r.onnx"], ["r.onnx", "m.onnx"]):
        report = json.loads(cli("bench", *pair, *given, "--seconds", "0", "--json")[1])
        assert (report["outputs_agree"], report["per_request"]) == (True, ["u"])
    out = cli("run", "r.onnx", *given, "-o", "y.npz")[1]
    assert ("one row of u" in out) == (len(user) > 1)
    expected = stock_session("m.onnx").run(None, request([7] * 5))[0]
    np.testing.assert_array_equal(np.load("y.npz")["y"], expected)


@pytest.mark.parametrize("names", ["x*", "u,c", "*", ""])
def test_a_wrong_name_lists_the_inputs(cli, names):
    onnx.save(model(), "m.onnx")
    status, _, err = cli("optimize", "m.onnx", "-o", "r.onnx", "--per-request", names)
    assert (status, "the inputs are u, c" in err) == (2, True)
