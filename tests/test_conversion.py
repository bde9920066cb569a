import itertools

import numpy as np
import onnx
import onnx_ir as ir
import onnx_ir.passes.common
import pytest
from graphs import (
    TARGETS,
    assert_equivalent,
    assert_gives,
    dims,
    noise,
    ops,
    parse,
    sizes_in,
    stock_session,
)

import splitv_onnx as sv

TWO = "g (float[2, n] x) => (float[2, ?] a, float[2, ?] b)"
SPELLINGS = {
    "attribute": (11, "a, b = Split <axis = 1, split = [2, 4]> (x)", [6]),
    "input": (13, "s = Constant <value_ints = [2, 4]> () a, b = Split <axis = -1> (x, s)", [6]),
    "equal at 7": (7, "a, b = Split <axis = 1> (x)", [4, 6]),
    "equal at 11": (11, "a, b = Split <axis = -1> (x)", [4, 6]),
    "equal at 13": (13, "a, b = Split <axis = 1> (x)", [4, 6]),
    "num_outputs": (18, "a, b = Split <axis = 1, num_outputs = 2> (x)", [5, 6]),
    "computed": (
        18,
        """n = Shape <start = 1> (x) k = Constant <value_ints = [2]> () r = Sub(n, k)
        s = Concat <axis = 0> (k, r) a, b = Split <axis = 1> (x, s)""",
        [2, 7],
    ),
}


@pytest.mark.parametrize("opset", [None, 7, 9, 10, 12, 13, 18])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_goes_between_all_targets(spelling, opset):
    source_opset, body, lengths = SPELLINGS[spelling]
    source = parse(f"{TWO} {{ {body} }}", source_opset)
    feeds = [{"x": noise(2, n)} for n in lengths]
    for first, second in itertools.product(TARGETS, repeat=2):
        model = sv.convert(sv.convert(source, first, opset), second)
        assert_equivalent(source, model, *feeds)
        assert sv.convert(model, second) == model
        assert len(sizes_in(model)) == 1
        if second != "auto":
            assert ("SplitV" in ops(model)) == bool(model.functions) == (second == "custom")


@pytest.mark.parametrize("opset", [7, 9, 10, 12, 13, 18])
@pytest.mark.parametrize("at_run_time", [False, True])
@pytest.mark.parametrize("shape", [None, ["b", "n"]])
def test_a_round_trip_leaves_no_shape_nodes(shape, at_run_time, opset):
    op = sv.SplitV([2, -1, 3], -1, 3)
    standard = op.to_model(shape, "float32", "standard", opset, runtime_sizes=at_run_time)
    custom = sv.convert(standard, "custom")
    assert (ops(custom), sizes_in(custom)) == ({"SplitV": 1}, [None if at_run_time else (2, -1, 3)])
    assert ops(sv.convert(custom, "standard")) == ops(standard)


def test_a_tampered_expansion_is_not_taken_for_ours():
    model = sv.SplitV([2, -1], 0, 2).to_model(["n"], target="standard", opset=11)
    last = model.graph.node[-1]
    last.input[1] = model.graph.node[-3].input[1]
    model.graph.output[1].type.tensor_type.shape.dim[0].Clear()
    assert_equivalent(model, sv.convert(model, "custom"), {"x": noise(7)})


BODIES = """g (float[3, n] x, bool c) => (float[3, ?] i, float[2, 3, ?] l, float[3, ?] s, float[3, ?] f)
<int64 trips = {2}, int64[2] sizes = {1, 3}> {
  i = If (c) <
    then_branch = t () => (float[3, ?] a) { a, b = Split <axis = 1> (x, sizes) },
    else_branch = e () => (float[3, ?] b) { a, b = Split <axis = 1, num_outputs = 2> (x) }>
  l = Loop (trips, "") <body = step (int64 k, bool go) => (bool on, float[3, ?] q) {
    on = Identity(go) p, q = Split <axis = 1> (x, sizes) }>
  s = Scan (x) <num_scan_inputs = 1, body = row (float[n] r) => (float[?] v) { u, v = Split(r, sizes) }>
  f = local.Tail(x)
}
<domain: "local", opset_import: ["" : 18]>
Tail (z) => (w) { v, w = Split <axis = 1, num_outputs = 2> (z) }
"""


@pytest.mark.parametrize("opset", [None, 11, 21])
@pytest.mark.parametrize("target", TARGETS)
def test_splits_inside_bodies_and_functions(target, opset):
    source = parse(BODIES, imports=', "local" : 1')
    model = sv.convert(source, target, opset)
    assert ops(model)["SplitV" if target == "custom" else "Split"] == 5
    assert_equivalent(source, model, *({"x": noise(3, 4), "c": np.array(c)} for c in (True, False)))
    assert sv.convert(model, target) == model
    places = " ".join(split.place for split in sv.inspect(model).splits)
    assert all(word in places for word in ("else_branch", "Loop", "Scan", "local::Tail"))


@pytest.mark.parametrize("target", TARGETS)
def test_a_function_whose_callers_choose_the_axis(target):
    source = parse(
        """g (float[4, 6] x) => (float[?, ?] a, float[?, ?] b, float[?, ?] c) {
          a = local.Outer <dim = 1> (x) b = local.Outer <dim = 0> (x) c = local.Half(x) }
        <domain: "local", opset_import: ["" : 13, "local" : 1]>
        Outer <dim> (z) => (w) { w = local.Half <ax: int = @dim> (z) }
        <domain: "local", opset_import: ["" : 13]>
        Half <ax> (z) => (w) { v, w = Split <axis: int = @ax> (z) }""",
        13,
        imports=', "local" : 1',
    )
    model, x = sv.convert(source, target), noise(4, 6)
    assert_gives(model, {"x": x}, [x[:, 3:], x[2:], x[2:]])
    assert ("Split" in ops(model)) == (target != "custom")


def mixed_counts():
    return parse(
        """g (float[n] x) => (float[?] a, float[?] d, float[?] f) <int64[2] s = {1, -1}, int64[3] t = {1, -1, 2}> {
          a, b = ai.splitv.SplitV <split_dim = 0, num_split = 2> (x, s)
          c, d, e = ai.splitv.SplitV <split_dim = 0, num_split = 3> (b, t)
          f, h = ai.splitv.SplitV <split_dim = 0, num_split = 2> (d, s) }"""
    )


def test_auto_needs_no_overloads_when_counts_differ():
    model, x = sv.convert(mixed_counts()), noise(9)
    assert [(f.overload, len(f.output)) for f in model.functions] == [("", 2)]
    assert stock_session(model).run(None, {"x": x})[1].tolist() == x[2:7].tolist()
    assert sv.convert(model) == model


def test_custom_with_overloads_says_what_it_needs():
    with pytest.warns(sv.SplitVWarning, match=r"onnxruntime 1\.28"):
        model = sv.convert(mixed_counts(), "custom")
    assert_gives(model, {"x": noise(9)}, [noise(9)[:1], noise(9)[2:7], noise(9)[2:3]])


def test_pieces_carry_value_info():
    model = sv.convert(mixed_counts())
    shapes = {info.name: dims(info) for info in model.graph.value_info}
    assert (shapes["b"], shapes["c"], shapes["e"]) == (["n - 1"], [1], [2])


def test_a_stale_declared_shape_is_not_baked_in():
    source = parse(
        """g (float[n] x) => (float[?] a, float[?] b) <int64[2] s = {1, -1}, float[6] r> {
          r = Relu(x) a, b = Split(r, s) }"""
    )
    assert sizes_in(sv.convert(source, "standard")) == [(1, -1)]


@pytest.mark.parametrize("target", TARGETS)
def test_overridable_sizes_stay_overridable(target):
    source = parse(
        "g (float[6] x, int64[2] s) => (float[?] a, float[?] b) { a, b = Split(x, s) }", s=[2, 4]
    )
    feeds = {"x": noise(6)}
    assert_equivalent(source, sv.convert(source, target), feeds, feeds | {"s": np.array([5, 1])})


@pytest.mark.parametrize("target", TARGETS)
def test_ir_version_3(target):
    source = parse(
        """g (float[6] x, float[6] w) => (float[?] a, float[?] b) {
          y = Mul(x, w) a, b = Split <split = [2, 4]> (y) }""",
        8,
        3,
        w=noise(6, seed=1),
    )
    model = sv.convert(source, target)
    assert_equivalent(source, model, {"x": noise(6)})
    assert [i.name for i in model.graph.input] == (["x"] if target == "custom" else ["x", "w"])


@pytest.mark.parametrize("step", [sv.convert, sv.optimize])
def test_each_kind_of_argument_is_left_untouched(step, tmp_path):
    proto = mixed_counts()
    onnx.save(proto, tmp_path / "m.onnx")
    model = ir.load(tmp_path / "m.onnx")
    text = str(model)
    results = [step(proto), step(tmp_path / "m.onnx"), ir.to_proto(step(model))]
    assert (proto, str(model)) == (mixed_counts(), text)
    assert ops(results[0]) == ops(results[1]) == ops(results[2])
    with pytest.raises(TypeError, match="a model must be"):
        step(proto.graph)


def test_passes_compose_with_those_of_onnx_ir():
    model = ir.from_proto(mixed_counts())
    pipeline = ir.passes.Sequential(
        sv.passes.RepairPass(),
        sv.passes.RulePass("nested"),
        sv.passes.ConvertPass("standard"),
        ir.passes.common.CheckerPass(full_check=True),
    )
    assert pipeline(model).modified
    assert sizes_in(model) == [(1, 1, -1, 2), (1, -1)]
    assert not pipeline(model).modified


@pytest.mark.parametrize("target", TARGETS)
def test_a_function_of_an_older_opset_whose_sizes_are_optional(target):
    source = parse(
        """g (float[n] x) => (float[?] a, float[?] b) <int64[2] s = {2, 4}> {
          a = local.Tail(x) b = local.Tail(x, s) }
        <domain: "local", opset_import: ["" : 13]>
        Tail (z, sizes) => (w) { v, w = Split(z, sizes) }""",
        17,
        imports=', "local" : 1',
    )
    assert_gives(sv.convert(source, target), {"x": noise(6)}, [noise(6)[3:], noise(6)[2:]])
