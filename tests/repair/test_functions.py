"""Functions that call each other twice: 2**28 calls, which nothing may follow one by one."""

import onnx
import pytest
from graphs import parse

import splitv_onnx as sv
from splitv_onnx.repair import functions

HEADER = '<domain: "l", opset_import: ["" : 18, "l" : 1]>'
SWAP = "a, b = Split <axis = 1, num_outputs = 2> (x) y = Concat <axis = 1> (b, a)"


def doubling(depth=28):
    text = "g (float[n, 8] x) => (float[n, 8] y) { y = l.F0(x) }"
    for k in range(depth):
        text += f"{HEADER} F{k} (x) => (y) {{ t = l.F{k + 1}(x) y = l.F{k + 1}(t) }}"
    return parse(f"{text} {HEADER} F{depth} (x) => (y) {{ {SWAP} }}", imports=', "l" : 1')


@pytest.mark.parametrize("options", [["convert", "--target=custom"], ["optimize"]])
def test_rewriting_ends_and_says_that_nothing_was_run(cli, options):
    onnx.save(doubling(), "m.onnx")
    assert "1 split" in cli("inspect", "m.onnx")[1]
    status, out, _ = cli(*options, "m.onnx", "-o", "out.onnx")
    assert (status, "not compared" in out, "call each other" in out) == (0, True, True)


@pytest.mark.parametrize("command", ["run", "bench"])
def test_running_is_refused(cli, command):
    onnx.save(doubling(), "m.onnx")
    status, _, err = cli(command, "m.onnx")
    assert (status, "call each other" in err) == (1, True)


def test_verify_refuses_only_what_is_too_large():
    assert "verified" in sv.verify(doubling(5), sv.convert(doubling(5), "custom"))
    with pytest.raises(sv.VerificationError, match="call each other"):
        sv.verify(doubling(), doubling())


def test_copies_for_split_attributes_are_bounded(monkeypatch):
    monkeypatch.setattr(functions, "MAX_FUNCTION_COPIES", 100)
    names = [f"a{k}" for k in range(20)]
    text = f"g (float[2, 2] x) => (float[2, 2] y) {{ y = l.F0 <{' = 0, '.join(names)} = 0> (x) }}"
    for k in range(len(names)):
        passed = ", ".join(f"{name}: int = @{name}" for name in names if name != names[k])
        calls = [f"l.F{k + 1} <{passed}, a{k} = {axis}>" for axis in (0, 1)]
        text += f"{HEADER} F{k} <{', '.join(names)}> (x) => (y) {{ t = {calls[0]}(x) y = {calls[1]}(t) }}"
    splits = " ".join(f"p{n} = Split <axis: int = @{n}, num_outputs = 1> (x)" for n in names)
    text += f"{HEADER} F{len(names)} <{', '.join(names)}> (x) => (pa0) {{ {splits} }}"
    with pytest.raises(sv.ModelError, match="sets of split attributes"):
        sv.inspect(parse(text, imports=', "l" : 1'))
