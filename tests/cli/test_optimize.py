"""The options of `optimize` that join it to other tools: opsets, MindSpore, quantizers and cards."""

import json
import re

import onnx
import pytest
from graphs import assert_equivalent, dims, needs_kernel, noise, ops, parse
from shared_data import ROOT

from splitv_onnx.checking import card
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.compare import tolerance
from splitv_onnx.checking.trials import Trials
from splitv_onnx.errors import VerificationError
from splitv_onnx.runtime import sessions

HALVES = """g (float[n, 6] x) => (float[n, 6] y) { s = Constant <value_ints = [3, 3]> ()
  a, b = Split <axis = 1> (x, s) p = Relu(a) q = Relu(b) y = Concat <axis = 1> (p, q) }"""
MINDIR = ROOT / "tests/converters/mindspore_2_0"
OPTIMIZE = ("optimize", "m.onnx", "-o", "o.onnx")


def lookups(count=8):
    names = range(count)
    cuts, rows = (", ".join(f"{letter}{k}" for k in names) for letter in "ir")
    nodes = " ".join(f"r{k} = Gather(t{k}, i{k})" for k in names)
    text = f"""g (int64[n, {count}] x) => (float[n, {count}, 4] y) {{
      {cuts} = Split <axis = 1, num_outputs = {count}> (x) {nodes} y = Concat <axis = 1> ({rows}) }}"""
    return parse(text, **{f"t{k}": noise(9, 4, seed=k) for k in names})


@pytest.mark.parametrize("opset", [11, 21])
def test_an_opset_is_reached_and_nodes_are_counted_as_in_the_files(cli, opset):
    onnx.save(parse(HALVES), "m.onnx")
    status, out, _ = cli(*OPTIMIZE, "--opset", opset, "--shape", "2,6")
    result = onnx.load("o.onnx")
    assert (status, result.opset_import[0].version, ops(result)) == (0, opset, {"Relu": 1})
    assert re.search(rf"^nodes +5 +{len(result.graph.node)}\n +of them constants +1 ", out, re.M)
    assert f"moved from opset 18 to {opset}" in out
    assert "\nverified" in out
    assert "last step" not in out
    assert_equivalent(parse(HALVES), result, {"x": noise(2, 6)})


@needs_kernel
def test_our_ops_are_the_last_step_and_can_be_taken_out(cli):
    onnx.save(lookups(), "m.onnx")
    out = cli(*OPTIMIZE, "--target", "custom", "--no-verify")[1]
    assert "last step: quantize or convert to float16 first" in out
    out = cli("bench", "o.onnx", "--seconds", "0")[1]
    assert ("splitv-onnx fallback" in out, "built-in Split" in out) == (True, False)
    report = json.loads(cli("bench", "o.onnx", "--seconds", "0", "--json")[1])
    assert ["SplitGather" in each["op_shares"] for each in report["models"]] == [False, True]
    status, out, _ = cli("convert", "o.onnx", "-o", "s.onnx", "--target", "standard")
    assert (status, "last step" in out) == (0, False)
    assert {node.domain for node in onnx.load("s.onnx").graph.node} == {""}


def test_planning_for_a_card_needs_none(cli):
    if not sessions.card_problem():
        pytest.skip("there is a card")
    onnx.save(lookups(), "m.onnx")
    status, out, err = cli(*OPTIMIZE, "--provider", "CUDA")
    assert (status, err) == (0, "")
    assert re.search(
        r"planned for a card.*\nverified.*\nwrote.*\nnot run on a card[^\n]*\n$", out, re.S
    )
    status, _, err = cli(*OPTIMIZE, "--provider", "cuda", "--measure")
    assert (status, "--measure needs a card" in err) == (1, True)


def test_on_a_card_only_the_result_is_blamed():
    """The CPU stands in the card's place."""
    source, wrong = (AnalysedModel(parse(HALVES.replace("Relu", op))) for op in ("Relu", "Abs"))
    trial = Trials(source.exact_session(with_library=False), source.feed_maker(None, None)).first()
    rest = [trial], tolerance.for_rewrite(source.model, source.model), sessions.CPU
    assert card.check(source, source, *rest) == "The result also matches on the card"
    with pytest.raises(VerificationError, match="not the result: output 'y' differs"):
        card.check(source, wrong, *rest)
    failing = AnalysedModel(parse(HALVES.replace("[3, 3]", "[3, 4]")))
    assert "could not confirm 1 of 1" in card.check(failing, wrong, *rest)


def test_a_mindspore_file_is_converted_optimized_and_verified(cli):
    path = MINDIR / "product.mindir"
    assert cli("convert", path, "-o", "m.onnx", "--no-verify")[0] == 0
    status, out, _ = cli("optimize", path, "-o", "o.onnx", "--opset", "13")
    source, result = onnx.load("m.onnx"), onnx.load("o.onnx")
    assert (status, "\nverified" in out, result.opset_import[0].version) == (0, True, 13)
    feeds = {x.name: noise(*dims(x)) for x in source.graph.input}
    assert_equivalent(source, result, feeds, atol=1e-5)


@pytest.mark.parametrize("command", [("inspect",), ("convert", "-o", "o"), ("optimize", "-o", "o")])
def test_a_refused_mindspore_file_is_explained_plainly(cli, command, tmp_path):
    stored = (MINDIR / "refused/assigning.mindir").read_bytes()
    (path := tmp_path / "two.mindir").write_bytes(stored.replace(b"Mul", b"Odd"))
    status, _, err = cli(*command, path)
    assert "Odd" in err and "TensorScatterUpdate" in err
    assert (status, "\\n" in err) == (1, False)


def test_no_rule_is_blamed_for_a_source_that_is_broken(cli):
    text = """g (float[n] x, int64[n] i) => (float[n] y) { a = Identity(x) b = Relu(a) y = Add(b, i) }"""
    onnx.save(parse(text), "m.onnx")
    status, out, error = cli(*OPTIMIZE)
    assert status and "idle x1" in out
    assert "the source cannot run" in error and "--skip" not in error
