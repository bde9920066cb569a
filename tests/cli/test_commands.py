import json
import os
import subprocess
import sys

import onnx
import pytest
from graphs import needs_kernel, ops, parse

from splitv_onnx.splits import lowering

MAKE = ("make", "--shape", "batch,n", "--sizes", "2,-1,3", "--axis", "1", "-o", "m.onnx")


def save(text, opset=18):
    onnx.save(parse(text, opset), "m.onnx")


@needs_kernel
def test_run_says_which_kernel_ran(cli):
    cli(*MAKE)
    assert "1 split ran on the splitv-onnx native kernel, CPU" in cli("run", "m.onnx")[1]
    cli("convert", "m.onnx", "-o", "m.onnx", "--target", "standard")
    out = cli("run", "m.onnx")[1]
    assert ("built-in Split" in out, "native kernel" in out) == (True, False)


def test_without_the_library_the_user_is_told_once(cli):
    cli(*MAKE)
    command = [sys.executable, "-m", "splitv_onnx", "run", "m.onnx", "--shape", "x=4,10"]
    environment = os.environ | {"SPLITV_ONNX_LIBRARY": "none"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    assert "[4, 5]" in result.stdout
    assert "through its fallback" in result.stdout
    assert (result.stderr.count("\n"), "install a compiler" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "extra",
    [["--runtime-sizes"], ["--dtype", "string"], ["--dtype", "bool"], ["--shape", "unknown"]],
)
def test_run_makes_up_inputs_that_fit(cli, extra):
    assert cli(*MAKE, *extra)[0] == 0
    assert cli("run", "m.onnx", "-o", "out.npz")[0] == 0
    status, out, _ = cli("convert", "m.onnx", "-o", "s.onnx", "--target", "standard")
    assert (status, out.count("x=[")) == (0, 2)


def test_run_reports_sizes_that_do_not_fit(cli):
    cli(*MAKE)
    status, _, err = cli("run", "m.onnx", "--shape", "1,4")
    assert (status, "x=[1, 4]" in err) == (1, True)


def test_inspect_as_json(cli):
    save(
        "g (float[b, 6] x) => (float[?, ?] a) { [cut] a, b = Split <axis = 1, split = [2, -3]> (x) }",
        11,
    )
    status, out, _ = cli("inspect", "m.onnx", "--json")
    (split,) = json.loads(out)["splits"]
    assert (status, split["name"], split["axis"], split["sizes"]) == (1, "cut", 1, [2, 4])
    assert split["faults"][0]["code"] == "negative-size"
    assert "repaired Split 'cut'" in cli("convert", "m.onnx", "-o", "m.onnx")[1]
    assert cli("inspect", "m.onnx")[0] == 0


@pytest.mark.parametrize(
    "command", [["inspect"], ["run"], ["convert", "-o", "o.onnx"], ["optimize", "-o", "o.onnx"]]
)
@pytest.mark.parametrize("sizes", ["[2, 4]", "[2, 3]"])
def test_names_are_shown_as_text(cli, command, sizes):
    model = parse(f"g (float[6] x) => (float[?] a) {{ a, b = Split <split = {sizes}> (x) }}", 11)
    name = "\x1b[31m[red]\u202e\nforged\x07"
    node = model.graph.node[0]
    node.name, node.input[0], model.graph.input[0].name = name + "node", name, name
    onnx.save(model, "m.onnx")
    shown = "".join(cli(*command, "m.onnx")[1:])
    assert r"\x1b[31m[red]\u202e\nforged\x07" in shown
    assert shown.replace("\n", "").isprintable()


def test_a_result_that_differs_is_not_written(cli, tmp_path, monkeypatch):
    def backwards(b, length, sizes):
        return correct(b, length, sizes[::-1])

    cli(*MAKE)
    correct = lowering._sizes_with_rest
    monkeypatch.setattr(lowering, "_sizes_with_rest", backwards)
    status, _, err = cli("convert", "m.onnx", "-o", "out.onnx", "--target", "standard")
    assert (status, "error:" in err) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_a_source_that_cannot_run_says_what_was_checked(cli):
    text = (
        "g (float[6] x) => (float[?] y) { a, b = Split <num_outputs = 2> (x) y = vendor.Magic(a) }"
    )
    onnx.save(parse(text, imports=', "vendor" : 1'), "m.onnx")
    status, out, _ = cli("convert", "m.onnx", "-o", "out.onnx", "--target", "custom")
    assert status == 0
    assert "vendor:Magic" in out
    assert "Checked instead: the result passes onnx.checker" in out


def test_optimize_reports(cli):
    save(
        """g (float[n, 6] x) => (float[n, 6] y) { a, b = Split <axis = 1, num_outputs = 2> (x)
        p = Relu(a) q = Relu(b) y = Concat <axis = 1> (p, q) }"""
    )
    status, out, _ = cli("optimize", "m.onnx", "-o", "out.onnx", "--shape", "x=100,6")
    assert (status, ops(onnx.load("out.onnx"))) == (0, {"Relu": 1})
    assert out.split("\n")[3].split() == ["bytes", "copied", "4,800", "0"]
    assert "rules fired: hoist x1, split-concat x1" in out
    assert (
        "rules fired: none"
        in cli("optimize", "m.onnx", "-o", "out.onnx", "--skip", "nested,hoist,batch")[1]
    )


@needs_kernel
def test_bench_with_and_without_the_kernel(cli):
    cli(*MAKE)
    status, out, _ = cli("bench", "m.onnx", "--shape", "x=20000,10", "--seconds", "0", "--json")
    report = json.loads(out)
    assert (status, report["outputs_agree"]) == (0, True)
    assert [model["name"] for model in report["models"]] == ["built-in Split", "splitv-onnx kernel"]
    for model in report["models"]:
        assert 0 < model["milliseconds"]["low"] <= model["milliseconds"]["high"]
        assert 0 < model["split_share"] <= 1


def test_bench_says_when_two_models_differ(cli):
    cli(*MAKE)
    cli(*MAKE, "--sizes", "3,-1,2", "-o", "other.onnx")
    status, out, _ = cli("bench", "m.onnx", "other.onnx", "--seconds", "0")
    assert (status, "speed-up" in out, "different outputs" in out) == (0, True, True)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_slow_steps_show_progress_only_on_a_terminal():
    script = """import time
from splitv_onnx import progress
progress._QUIET_SECONDS = 0.01
with progress.shown_on_terminal(), progress.step("verifying"):
    time.sleep(0.6)"""
    command = [sys.executable, "-c", script]
    ours, theirs = os.openpty()
    pytest.importorskip("termios").tcsetwinsize(theirs, (24, 80))
    subprocess.run(command, stderr=theirs, check=True)
    os.close(theirs)
    assert b"verifying" in os.read(ours, 4096)
    os.close(ours)
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
