import pytest
from graphs import ONNX_LOWERS, OPSETS, assert_equivalent, noise, parse

import splitv_onnx as sv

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


@pytest.mark.parametrize("opset", [11, 12, 13, 17, 21] if ONNX_LOWERS else [17, 21])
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


def test_an_op_that_cannot_move_is_named():
    source = parse("g (float[2] x) => (float[2] y) { [act] y = Mish(x) }")
    with pytest.raises(sv.ModelError, match=r"opset 13: Mish 'act' \(opset 13 has no such op\)"):
        sv.convert(source, opset=13)


def test_a_type_that_the_older_op_lacks_is_named():
    source = parse("g (int32[2] x) => (int32[2] y) { [act] y = Relu(x) }")
    with pytest.raises(sv.ModelError, match=r"Relu 'act'.*int32"):
        sv.convert(source, opset=13)


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("axis", ["", "<axis = 0>", "<axis = 1>", "<axis = -1>"])
@pytest.mark.parametrize(("old", "new"), [(13, 11), (13, 9), (11, 13)])
def test_softmax_keeps_its_axes_or_is_refused(op_type, axis, old, new):
    source = parse(
        f"g (float[2, 3, 4] x) => (float[2, 3, 4] y) {{ y = {op_type} {axis} (x) }}", old
    )
    try:
        model = sv.convert(source, opset=new)
    except sv.ModelError:
        assert (op_type, new, ONNX_LOWERS) == ("Hardmax", 13, False)
    else:
        assert_equivalent(source, model, {"x": noise(2, 3, 4)}, atol=1e-6)
