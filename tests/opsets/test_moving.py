import random

import numpy as np
import onnx
import pytest
from graphs import OPSETS, assert_equivalent, assert_gives, assert_same, noise, parse, stock_session
from random_ops import SWEEPS, draw, one_node, ran
from shared_data import SHARED, needs_shared

import splitv_onnx as sv

TRIES = 25
NEW = """g (float[b, 10] x) => (float[b, 1] m, float[b, 3, 1] u, float[b, 3] s, int64[1] n, float[b, 1, 1] r)
<int64[1] last = {-1}, int64[1] two = {2}, int64[3] shape = {-1, 1, 1}> {
  p, q, t, v = Split <axis = 1, num_outputs = 4> (x)
  [mean] m = ReduceMean(p, last)
  u = Unsqueeze(q, two)
  half = Constant <value_float = 0.5> ()
  h = Mul(t, half)
  s = Softmax(h)
  n = Shape <start = 1> (x)
  r = Reshape <allowzero = 1> (v, shape)
}"""
OLD = """g (float[2, 6, 2] x) => (float[2, 2, 2] s, float[2, 2] m, float[2, 4, 2] c) {
  a, b = Split <axis = 1, split = [2, 4]> (x)
  s = Softmax <axis = 1> (a)
  m = ReduceSum <axes = [1], keepdims = 0> (b)
  c = Clip <min = -0.5, max = 0.5> (b)
}"""


@pytest.mark.parametrize("opset", [11, 12, 13, 17, 21])
def test_down_and_up_from_18(opset):
    source = parse(NEW)
    source.graph.node[1].metadata_props.add(key="layer", value="head")
    model = sv.convert(source, "standard", opset)
    assert [entry.version for entry in model.opset_import] == [opset]
    assert_equivalent(source, model, {"x": noise(4, 10)}, atol=1e-6)
    assert next(n for n in model.graph.node if n.name == "mean").metadata_props[0].value == "head"


@pytest.mark.parametrize("opset", [7, 11, 13, 18, OPSETS[-1]])
def test_ops_whose_meaning_changed_keep_theirs(opset):
    source = parse(OLD, 9)
    assert_equivalent(source, sv.convert(source, "custom", opset), {"x": noise(2, 6, 2)}, atol=1e-6)


def test_all_that_cannot_move_are_named_at_once():
    names = [
        "BitwiseAnd",
        "BitwiseOr",
        "BitwiseXor",
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Relu",
        "BitwiseNot",
    ]
    nodes = " ".join(
        f"[n{k}] v{k + 1} = {op}(v{k}{', v0' * (op not in names[-2:])})"
        for k, op in enumerate([*names, "Add"])
    )
    source = parse(f"g (int16[2] v0) => (int16[2] v10) {{ {nodes} }}")
    with pytest.raises(sv.ModelError) as refusal:
        sv.convert(source, opset=11)
    message = str(refusal.value)
    assert all(f"{op} 'n{k}'" in message for k, op in enumerate(names))
    assert "BitwiseAnd 'n0' (opset 11 has no such op)" in message
    assert "Add 'n3' and 1 more (there it takes no tensor(int16))" in message


def test_a_type_that_the_older_op_lacks_is_named():
    source = parse("g (int32[2] x) => (int32[2] y) { [act] y = Relu(x) }")
    with pytest.raises(sv.ModelError, match=r"Relu 'act'.*int32"):
        sv.convert(source, opset=13)


@pytest.mark.parametrize("opset", [7, 11, 13])
def test_functions_and_bodies_move_too(opset):
    source = parse(
        """g (float[n, 4] x, bool flag) => (float[n, 4] y) {
          y = If(flag) <then_branch = t () => (float[n, 4] a) { a = own.Centre <slope = 0.5> (x) },
                        else_branch = e () => (float[n, 4] b) { b = HardSwish(x) }> }
        <domain: "own", opset_import: ["" : 18]> Centre <slope> (p) => (q) {
          last = Constant <value_ints = [-1]> () mean = ReduceMean(p, last) d = Sub(p, mean)
          q = LeakyRelu <alpha: float = @slope> (d) }""",
        imports=', "own" : 1',
    )
    feeds = [{"x": noise(3, 4), "flag": np.array(flag)} for flag in (True, False)]
    assert_equivalent(source, sv.convert(source, opset=opset), *feeds, atol=1e-6)


def test_an_attribute_that_a_caller_sets_needs_inlining():
    source = parse(
        """g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = own.Soft <along = 1> (x) }
        <domain: "own", opset_import: ["" : 18]> Soft <along> (p) => (q) {
          q = Softmax <axis: int = @along> (p) }""",
        imports=', "own" : 1',
    )
    with pytest.raises(sv.ModelError, match=r"'axis' comes from the function's caller.*portable"):
        sv.convert(source, opset=11)
    assert_equivalent(source, sv.convert(source, "portable", 11), {"x": noise(2, 3, 4)}, atol=1e-6)


def test_a_model_from_before_opset_7():
    source = parse(
        "g (float[2, 3] x) => (float[2, 3] y) { y = Add <broadcast = 1, axis = 0> (x, k) }",
        6,
        k=np.float32([1, 2]),
    )
    x = noise(2, 3)
    assert_gives(sv.convert(source, opset=13), {"x": x}, [x + np.float32([[1], [2]])])


@pytest.mark.parametrize("name", SWEEPS)
def test_random_nodes_keep_their_meaning_or_are_refused(name):
    r, moved = random.Random(name), 0
    for _ in range(TRIES):
        case, shape = draw(name, r)
        source = one_node(*case, r.choice([shape, "abc"]))
        feeds, goal = {"x": noise(*shape)}, r.choice([7, 9, 10, 11, 12, 13, 17, 18, 21, OPSETS[-1]])
        if (expected := ran(source, feeds)) is None:
            continue
        try:
            model = sv.convert(source, opset=goal)
        except sv.ModelError as error:
            assert str(error).startswith(f"cannot move to opset {goal}: {case[0]} 'y' (")
            continue
        (actual,) = stock_session(model, optimized=False).run(None, feeds)
        note = f"{case} to {goal} on {shape}"
        assert actual.shape == expected[0].shape, note
        np.testing.assert_allclose(actual, expected[0], 1e-5, 1e-5, err_msg=note)
        moved += 1
    assert moved


@needs_shared
@pytest.mark.parametrize("name", ["autoint", "bags", "bands", "dcn", "deepfm_int8", "tabnet"])
def test_real_models_reach_11(name):
    source = onnx.load(SHARED / f"models/{name}.onnx")
    feeds = dict(np.load(SHARED / f"models/{name}.npz"))
    expected = stock_session(source, optimized=False).run(None, feeds)
    actual = stock_session(sv.convert(source, opset=11), optimized=False).run(None, feeds)
    assert_same(actual, expected, atol=1e-5)
