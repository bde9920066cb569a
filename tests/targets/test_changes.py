"""What convert says it did is what it did."""

import onnx
import pytest
from graphs import parse
from shared_data import SHARED, needs_shared

import splitv_onnx as sv

OUT = "(float[?] a, float[?] b)"
LOCAL = '<domain: "local", opset_import: ["" : {}]>'


def convert(cli, model, *words):
    onnx.save(model, "in.onnx")
    status, out, _ = cli("convert", "in.onnx", "-o", "out.onnx", *words)
    assert status == 0
    return out, onnx.load("out.onnx")


@pytest.mark.parametrize(
    ("inputs", "sizes", "target", "reason"),
    [
        ("float[6] x, int64[2] k", "k", "auto", "sizes that arrive at run time may hold a -1"),
        ("float[n] x", "rest", "auto", "-1 on a dynamic dimension"),
        ("float[6] x", "s", "custom", "the target custom asks for it"),
    ],
)
def test_our_domain_comes_in_with_a_name_a_reason_and_a_way_out(cli, inputs, sizes, target, reason):
    text = f"g ({inputs}) => {OUT} {{ [cut] a, b = Split(x, {sizes}) }}"
    source = parse(text, s=[2, 4], rest=[2, -1])
    out, model = convert(cli, source, "--target", target, "--no-verify")
    (line,) = (line for line in out.splitlines() if "because" in line)
    assert all(words in line for words in ("'cut'", "ai.splitv", reason, "--target portable"))
    assert convert(cli, model, "--target", target, "--no-verify")[0].startswith("nothing to change")
    assert "ai.splitv" not in str(convert(cli, source, "--target", "portable", "--no-verify"))


@needs_shared
@pytest.mark.parametrize(("target", "is_named"), [("custom", True), ("portable", False)])
def test_a_mindspore_file_is_told_the_same(cli, target, is_named):
    source = SHARED / "fixtures/mindspore/splitv_alone.mindir"
    status, out, _ = cli("convert", source, "-o", "out.onnx", "--target", target)
    assert (status, "as ai.splitv::SplitV, because" in out) == (0, is_named)


def with_stale_function():
    model = sv.SplitV([2, -1], 0, 2).to_model(["n"])
    model.functions[0].node[-1].name = "older"
    return model


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (parse(f"g (float[6] x) => {OUT} {{ a, c = Split(x, s) b = Neg(c) }}", s=[2, 4]), None),
        (parse(f"g (float[6] x) => {OUT} {{ a = Neg(x) b = Neg(a) }}"), None),
        (
            parse(f"g (float[n] x) => {OUT} {{ a, c = Split(x, s) b = Neg(c) }}", s=[2, 4]),
            "declared the shapes of 1 tensor",
        ),
        (
            parse(f"g (float[6] x) => {OUT} {{ b = Neg(a) a = Neg(x) }}"),
            "put the nodes in an order",
        ),
        (
            parse(
                f"g (float[6] x) => {OUT} {{ a = Neg(x) b = Neg(a) }}", imports=', "ai.splitv" : 1'
            ),
            "updated the model's opset imports",
        ),
        (
            parse(
                f"""g (float[6] x) => {OUT} {{ a, b = local.F <ax = 0> (x) }} {LOCAL.format(13)}
                F <ax> (x) => (a, b) {{ a, b = Split <axis: int = @ax> (x) }}""",
                13,
                imports=', "local" : 1',
            ),
            "updated the model's functions: local::F",
        ),
        (with_stale_function(), "updated the model's functions: ai.splitv::SplitV"),
    ],
)
def test_nothing_to_change_means_that_nothing_changed(cli, source, said):
    out, model = convert(cli, source, "--no-verify")
    assert (onnx.printer.to_text(model.graph) == onnx.printer.to_text(source.graph)) or said
    assert out.startswith(said or "nothing to change")
    out, again = convert(cli, model, "--no-verify")
    assert (out.splitlines()[0], again) == ("nothing to change", model)
