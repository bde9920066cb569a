"""What the rewrites may believe about shapes."""

import numpy as np
import onnx_ir as ir
import pytest
from graphs import TARGETS, assert_equivalent, assert_gives, dims, noise, parse, sizes_in
from shared_data import SHARED, needs_shared

import splitv_onnx as sv
from splitv_onnx.graph import facts, integers, symbols
from splitv_onnx.graph.walking import all_nodes
from splitv_onnx.runtime import installed
from splitv_onnx.shapes.inference import infer

HALVES = "a, b = Split <axis = -1, num_outputs = 2> (r)"


@pytest.mark.parametrize("step", [sv.convert, sv.optimize])
@pytest.mark.parametrize("target", TARGETS)
def test_lengths_declared_before_the_input_was_made_dynamic(target, step):
    source = parse(
        f"""g (float[1, 1, n] x) => (float[1, 1, ?] b) <float[1, 1, 8] c, float[1, 1, 8] r> {{
          c = Conv(x, w) r = Relu(c) {HALVES} }}""",
        w=np.ones((1, 1, 1), np.float32),
    )
    x = np.abs(noise(1, 1, 12))
    assert_gives(step(source, target), {"x": x}, [x[..., 6:]])


def test_a_value_that_grows_in_a_loop():
    source = parse(
        """g (float[4] x) => (float[?] y) <int64 trips = {3}> {
          y = Loop (trips, "", x) <body = step (int64 k, bool go, float[4] r) => (bool on, float[?] next) {
            on = Identity(go) a, b = Split <num_outputs = 2> (r) next = Concat <axis = 0> (r, b, b) }> }"""
    )
    assert_equivalent(source, sv.optimize(source), {"x": noise(4)})


def test_a_pooling_that_onnx_miscounts():
    source = parse(
        f"""g (float[1, 1, 7] x) => (float[?, ?, ?] b) {{
          r = MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (x) {HALVES} }}"""
    )
    assert_equivalent(source, sv.optimize(source), {"x": noise(1, 1, 7)})


def test_shapes_are_followed_through_arithmetic():
    source = parse(
        f"""g (float[n, 12] x) => (float[?, ?, ?] b) <int64[1] two = {{2}}> {{
          rows = Shape <end = 1> (x) width = Shape <start = 1> (x) half = Div(width, two)
          shape = Concat <axis = 0> (rows, two, half) v = Reshape(x, shape) r = Relu(v) {HALVES} }}"""
    )
    assert sv.inspect(source).splits[0].input_shape == ("n", 2, 6)
    assert sizes_in(source) == [(3, 3)]


TRACED = {
    "Compress": "keep = Greater(x, zero) r = Compress(x, keep)",
    "NonZero": "p = Relu(x) at = NonZero(p) row = Squeeze(at, first) r = Gather(x, row)",
    "Slice": "r = Slice(x, first, n)",
    "Reshape": "s = Concat <axis = 0> (last, n) m = Reshape(x, s) r = Gather(m, at0)",
    "Squeeze": "m = Slice(x, first, n) r = Squeeze(m)",
    "If": """few = Less(n, five) r = If(few) <
      then_branch = t () => (float[?] short) { short = Slice(x, first, n) },
      else_branch = e () => (float[?] long) { long = Slice(x, first, n) }>""",
}


def traced(nodes, is_output=False, reader=HALVES):
    """Declare the length 4 that one trace saw, where these inputs give 8."""
    outputs, between = (", float[4] r", "") if is_output else ("", "float[4] r,")
    source = parse(
        f"""g (float[8] x, int64[1] n) => (float[?] b{outputs}) <{between} float zero = {{0}},
          int64[1] first = {{0}}, int64[1] last = {{-1}}, int64[1] five = {{5}}, int64 at0 = {{0}}> {{
          {nodes} {reader} }}"""
    )
    return source, {"x": np.arange(1, 9, dtype=np.float32), "n": np.array([8])}


@pytest.mark.parametrize("is_output", [False, True])
@pytest.mark.parametrize("name", TRACED)
def test_a_traced_length_proves_nothing(name, is_output):
    if name == "Squeeze" and installed.version() < (1, 28):
        pytest.skip("onnxruntime 1.20 takes this Squeeze's result for a scalar")
    source, feeds = traced(TRACED[name], is_output)
    assert sizes_in(source) == [None]
    expected = [feeds["x"][4:], *[feeds["x"]] * is_output]
    for result in (sv.optimize(source), sv.convert(source, "custom"), sv.convert(source, opset=11)):
        assert_gives(result, feeds, expected)


def test_a_change_of_opset_does_not_read_a_traced_length():
    source, feeds = traced(TRACED["Compress"], reader="b = Reshape <allowzero = 1> (r, n)")
    assert_gives(sv.convert(source, opset=11), feeds, [feeds["x"]])
    source = parse(
        """g (float[n, 2, 2] x) => (float[?, 2, 2] y) <float[1, 2, 2] r> {
          r = Relu(x) y = Softmax <axis = 1> (r) }""",
        11,
    )
    x = np.zeros((3, 2, 2), np.float32)
    assert_gives(sv.convert(source, opset=14), {"x": x}, [x + np.float32(0.25)])


def test_declarations_that_nothing_contradicts_survive():
    source, _ = traced(TRACED["Compress"], reader=HALVES + " c = Neg(a)")
    source.graph.value_info.add().CopyFrom(source.graph.value_info[0])
    source.graph.value_info[-1].name = "a"
    source.graph.value_info[-1].type.tensor_type.shape.dim[0].dim_value = 2
    declared = {info.name: dims(info) for info in sv.convert(source).graph.value_info}
    assert (declared["r"], declared["a"]) == ([4], [2])


def values_of(text, **options):
    model = ir.from_proto(parse(text, **options))
    infer(model)
    made = [value for node in all_nodes(model) for value in node.outputs]
    return {value.name: value for value in (*model.graph.inputs, *made)}


def test_a_name_is_no_proof_that_lengths_are_equal():
    v = values_of(
        """g (float[n, 6] x, float[n, 6] y) => (float[?, ?] sum) <int64[2] s = {-1, 2}> {
          r = Relu(x) sum = Add(x, y) rows = Reshape(r, s) }"""
    )
    assert facts.same_dim(v["x"], 0, v["r"], -2)
    assert not facts.same_dim(v["x"], 0, v["y"], 0)
    assert not facts.same_dim(v["x"], 0, v["sum"], 0)
    assert symbols.divide(facts.dim_of(v["rows"], 0), facts.dim_of(v["x"], 0)) == 3


def test_a_computed_shape_says_which_dimension_each_element_holds():
    v = values_of(
        """g (float[n, 6] x, int64[1] k) => (int64[4] s) <int64[1] rest = {-1}> {
          r = Relu(x) whole = Shape(r) s = Concat <axis = 0> (whole, rest, k) }"""
    )
    batch, *others = integers.dims_in(v["s"])
    assert symbols.same(batch, facts.dim_of(v["x"], 0))
    assert others == [6, -1, None]


@pytest.mark.parametrize(
    ("length", "condition", "rank"), [(1, True, 1), (3, False, 2), ("m", None, None)]
)
def test_the_if_that_pytorch_writes_for_squeeze(length, condition, rank):
    v = values_of(
        f"""g (float[n, {length}] x) => (float[?] y) <int64[1] one = {{1}}> {{
          s = Shape(x) width = Gather(s, one) is_one = Equal(width, one)
          y = If(is_one) <then_branch = t () => (a) {{ a = Squeeze(x, one) }},
                          else_branch = e () => (b) {{ b = Identity(x) }}> }}"""
    )
    assert integers.condition_of(v["y"].producer()) is condition
    assert facts.rank_of(v["y"]) == rank


@pytest.mark.parametrize(("trips", "width"), [("three", 6), ("rows", None)])
def test_a_loop_that_may_not_run_collects_what_its_body_declares(trips, width):
    v = values_of(
        f"""g (float[n, 6] x) => (float[?, ?] y) <int64[1] three = {{3}}> {{
          rows = Shape <end = 1> (x)
          y = Loop({trips}, "") <body = step (int64 k, bool go) => (bool on, float[?] row) {{
            on = Identity(go) row = Gather(x, k) }}> }}"""
    )
    assert facts.storable_shape(v["y"]) == ((3 if width else "n"), width)


def test_an_input_that_may_be_overridden_is_no_constant():
    v = values_of(
        "g (float[12] x, int64[2] s) => (float[?, ?] y) { y = Reshape(x, s) }", s=np.int64([3, 4])
    )
    assert facts.storable_shape(v["y"]) == (None, None)


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("models/*.onnx")), ids=lambda path: path.stem)
def test_real_models_have_only_their_batch_open(path):
    model = ir.load(path)
    infer(model)
    for value in (value for node in all_nodes(model) for value in node.outputs):
        open_dims = [dim for dim in facts.shape_of(value) if not isinstance(dim, int)]
        assert len(open_dims) <= 1 or path.stem == "bags", value.name
