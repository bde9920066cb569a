"""`optimize` ends with the time before and after, and `bench` says where the time goes."""

import dataclasses
import json
import re

import numpy as np
import onnx
import pytest
from graphs import parse

from splitv_onnx import files
from splitv_onnx.cli import optimize as command
from splitv_onnx.timing import profiling, short_run

MODEL = """g (float[batch, 10] x) => (float[batch, 10] y) <int64[2] s = {2, 8}> {
  a, b = Split <axis = 1> (x, s) c = Concat <axis = 1> (a, b) y = Tanh(c) }"""


@pytest.fixture
def optimize(cli, monkeypatch):
    monkeypatch.setattr(short_run, "_SECONDS", 0)
    monkeypatch.setattr(short_run, "_SECONDS_FOR_A_LOSS", 0)

    def call(*words, text=MODEL):
        onnx.save(parse(text), "m.onnx")
        status, out, _ = cli("optimize", "m.onnx", "-o", "m.onnx", *words)
        assert status == 0
        return out.partition("wrote m.onnx\n")[2]

    return call


def test_the_last_line_has_both_times_even_when_the_source_is_replaced(optimize):
    pattern = r"time: [\d.]+ ms -> [\d.]+ ms, .+ \(noise \d+%\), at x=\[7, 10\], one thread"
    assert re.fullmatch(pattern, optimize("--shape", "x=7,10").splitlines()[0])


@pytest.mark.parametrize(
    ("declared", "shapes"),
    [
        ("batch, 10", ["1, 10", "64, 10", "1024, 10"]),
        ("batch, 10, n", ["1, 10, 3", "64, 10, 3", "1024, 10, 3"]),
        ("2, 10, n", ["2, 10, 1", "2, 10, 64", "2, 10, 1024"]),
        ("5, 10", ["5, 10"]),
    ],
)
def test_without_a_shape_three_batches_are_timed(optimize, declared, shapes):
    assert re.findall(r"x=\[(.*)\]", optimize(text=MODEL.replace("batch, 10", declared))) == shapes


def test_a_slow_model_gets_smaller_batches(optimize, monkeypatch):
    monkeypatch.setattr(short_run, "_LONGEST_CHOSEN_RUN", 1e-9)
    assert re.findall(r"x=\[(\d+)", optimize()) == ["1", "2", "4"]


def test_a_model_that_stays_as_it_is_claims_nothing(optimize):
    out = optimize(text="g (float[n] x) => (float[n] y) { y = Tanh(x) }")
    assert out == "not timed: nothing changed, so the speed is the same\n"


def test_a_loss_is_stated_with_what_to_do(optimize, monkeypatch):
    def slowed(first, last):
        detour = " ".join(f"x{k + 1} = Identity(x{k}) u{k} = Sin(x{k})" for k in range(40))
        total = ", ".join(f"u{k}" for k in range(40))
        text = f"""g (float[batch, 10] x) => (float[batch, 10] y) {{ x0 = Identity(x) {detour}
          s = Sum({total}) zero = Sub(s, s) t = Tanh(x) y = Add(t, zero) }}"""
        return dataclasses.replace(last, model=files.load(parse(text)))

    monkeypatch.setattr(command, "_in_all", slowed)
    line, advice = optimize("--shape", "x=500,10").splitlines()
    assert "times as slow" in line
    assert re.match("the result is slower: .* --measure", advice)


def test_nothing_runs_without_verification(optimize):
    assert optimize("--no-verify") == ""


def test_a_model_that_cannot_run_is_written_untimed(cli):
    text = (
        "g (float[2] x) => (float[2] y) <int64[2] at = {0, 1}> { a = Identity(x) y = my.Op(a, at) }"
    )
    header = '<ir_version: 8, opset_import: ["" : 18, "my" : 1]>'
    onnx.save(onnx.parser.parse_model(header + text), "other.onnx")
    status, out, _ = cli("optimize", "other.onnx", "-o", "m.onnx")
    assert (status, out.splitlines()[-1]) == (0, "wrote m.onnx")


@pytest.mark.parametrize("limit", ["_LONGEST_RUN", "_LONGEST_VERIFICATION"])
def test_a_slow_model_is_left_to_bench(optimize, monkeypatch, limit):
    monkeypatch.setattr(short_run, limit, -1)
    assert optimize().startswith("not timed: the model is too large")


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ([1.0] * 4, "2 ms -> 1 ms, 2.00 times as fast (noise 3%)"),
        ([0.0123] * 4, "2 ms -> 0.0123 ms, 163 times as fast (noise 3%)"),
        ([3.0] * 4, "2 ms -> 3 ms, 1.50 times as slow (noise 3%)"),
        ([1.98] * 4, "2 ms -> 1.98 ms, the same within noise (noise 3%)"),
        ([1.0, 1.0, 2.0, 2.0], "2 ms -> 1.5 ms, the same within noise (noise 52%)"),
    ],
)
def test_a_change_is_claimed_only_beyond_its_noise(new, words):
    assert str(short_run.Change.of(np.full(4, 2e-3), np.array(new) / 1e3)) == words


def test_the_times_agree_with_the_ratio_through_a_slow_spell():
    old, new = np.array([[2, 2, 8, 8, 8], [1, 1, 1, 4, 4]]) / 1e3
    assert str(short_run.Change.of(old, new)).startswith("8 ms -> 4 ms, 2.00 times as fast")


def test_bench_shows_the_time_by_op_type_and_in_moving_data(cli):
    onnx.save(parse(MODEL), "m.onnx")
    words = ("bench", "m.onnx", "m.onnx", "--shape", "x=5000,10", "--seconds", "0")
    for model in json.loads(cli(*words, "--json")[1])["models"]:
        shares = model["op_shares"]
        assert set(shares) == {"Split", "Concat", "Tanh"}
        assert sum(shares.values()) == pytest.approx(1)
        assert model["movement_share"] == pytest.approx(shares["Split"] + shares["Concat"])
    out = cli(*words)[1]
    assert "moving data" in out
    assert re.search(r"^Tanh( +[\d.]+% +[\d.e-]+ ms){2}$", out, re.MULTILINE)


def test_a_loop_is_not_charged_for_its_body():
    def event(op_type, start, duration):
        return (
            f'\n{{"cat" : "Node","pid" :1,"tid" :1,"dur" :{duration},"ts" :{start},"ph" : "X",'
            f'"name" :"n_kernel_time","args" : {{"op_name" : "{op_type}","provider" : "CPU"}}}},'
        )

    events = [("Neg", 0, 5), ("Add", 12, 3), ("If", 11, 6), ("Add", 20, 4), ("Loop", 10, 20)]
    calls = profiling._calls("[" + "".join(event(*each) for each in events))
    assert [call.microseconds for call in calls] == [5, 3, 3, 4, 10]
