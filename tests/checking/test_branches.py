"""Both sides of an If are entered, or else named."""

import numpy as np
import pytest
from graphs import parse

import splitv_onnx as sv

INPUTS = "float[n, t] x, int64 rate, int64[3] config, string mode, bool on, bool off"
NUMBERS = {"k": 16000, "seven": 7, "thousand": 1000, "sixteen": 16, "one": 1, "two": 2, "long": 300}
LENGTH = "s = Shape(x) t = Gather(s, one)"
CONDITIONS = {
    "rate": "c = Equal(rate, k)",
    "above": "c = Greater(rate, k)",
    "scaled": "q = Div(rate, thousand) c = Equal(q, sixteen)",
    "cast": "f = Cast <to = 1> (rate) c = Equal(f, level)",
    "level": "m = ReduceMean <keepdims = 0> (x) c = Greater(m, level)",
    "element": "a = Gather(config, two) c = Equal(a, k)",
    "length": f"{LENGTH} c = Equal(t, long)",
    "stride": f"{LENGTH} h = Div(t, seven) c = Greater(h, long)",
    "both": f"{LENGTH} a = Equal(t, long) b = Equal(rate, k) c = And(a, b)",
    "flags": "f = Not(off) a = And(on, f) b = Equal(rate, k) c = And(a, b)",
}


def fork(op, output="y", name="r"):
    return f"""{output} = If (c) <then_branch = p () => (float[?, ?] {name}) {{ {name} = {op}(x) }},
        else_branch = q () => (float[?, ?] {name}) {{ {name} = Identity(x) }}>"""


def model(body, functions="", opset=18, **weights):
    text = f"g ({INPUTS}) => (float[?, ?] y) {{ {body} }} {functions}"
    return parse(text, opset, imports=', "local" : 1', level=np.float32(250), **NUMBERS, **weights)


def assert_entered(build):
    assert "No input reached" not in sv.verify(build("Neg"), build("Neg"))
    with pytest.raises(sv.VerificationError, match="differs"):
        sv.verify(build("Neg"), build("Tanh"))


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_condition_is_met(condition):
    assert_entered(lambda op: model(f"{CONDITIONS[condition]} {fork(op)}"))


def test_a_condition_on_a_string():
    def build(op):
        return model(f"c = Equal(mode, word) {fork(op)}", opset=19, word=np.array("fast", object))

    assert_entered(build)


def test_an_if_inside_an_if():
    def build(op):
        inner = f"{CONDITIONS['length']} {fork(op, 'u')}"
        return model(
            f"""d = Equal(rate, k) y = If (d) <then_branch = a () => (float[?, ?] u) {{ {inner} }},
            else_branch = b () => (float[?, ?] u) {{ u = Identity(x) }}>"""
        )

    assert_entered(build)


@pytest.mark.parametrize(
    "loop",
    [
        "y = Loop(two, , x) <body = b (int64 i, bool go, float[?, ?] v) => (bool more, float[?, ?] u)"
        " { more = Identity(go) c = Equal(rate, k) # }>",
        "y = Scan(x, config) <num_scan_inputs = 1, body = b (float[?, ?] v, int64 e) =>"
        " (float[?, ?] u) { c = Equal(e, k) # }>",
    ],
    ids=["Loop", "Scan"],
)
def test_an_if_inside_a_loop(loop):
    assert_entered(lambda op: model(loop.replace("#", fork(op, "u"))))


def test_an_if_inside_a_function():
    head = '<domain: "local", opset_import: ["" : 18]> f (x, a, b) => (y)'
    assert_entered(
        lambda op: model("y = local.f(x, rate, k)", f"{head} {{ c = Equal(a, b) {fork(op)} }}")
    )


def test_a_branch_that_only_the_result_has():
    with pytest.raises(sv.VerificationError, match="differs"):
        sv.verify(model("y = Identity(x)"), model(f"{CONDITIONS['length']} {fork('Neg')}"))


def test_a_bound_on_the_elements_of_a_wide_input_is_passed():
    def build(op):
        body = f"s = Size(x) c = Greater(s, bound) {fork(op)}"
        return parse(f"g (float[n, 2000] x) => (float[?, ?] y) {{ {body} }}", bound=100_000)

    assert_entered(build)


def test_a_branch_of_the_result_alone_is_named_as_such():
    result = model(f"a = Abs(rate) m = Neg(k) c = Less(a, m) {fork('Neg')}")
    assert "If 'y' in the result" in sv.verify(model("y = Identity(x)"), result)


def test_a_branch_out_of_reach_is_named():
    source = model(f"a = Abs(rate) m = Neg(k) c = Less(a, m) {fork('Neg')}")
    assert "No input reached the then branch of If 'y'" in sv.verify(source, source)


def test_a_branch_that_a_static_shape_rules_out_is_told_apart():
    source = model(f"s = Size(config) c = Equal(s, two) {fork('Neg')}")
    assert "A fixed condition rules out the then branch of If 'y'" in sv.verify(source, source)
