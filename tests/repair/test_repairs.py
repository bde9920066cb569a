import numpy as np
import pytest
from graphs import TARGETS, assert_gives, noise, parse

import splitv_onnx as sv

X = noise(2, 7)
THREE = "(float[?, ?] a, float[?, ?] b, float[?, ?] c)"
PIECES = [X[:, :1], X[:, 1:5], X[:, 5:]]


def codes(model):
    return {fault.code for fault in sv.inspect(model).faults}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("opset", "node", "code"),
    [
        (11, "Split <axis = 1, split = [1, -4, 2]> (x)", "negative-size"),
        (13, "Split <axis = 1> (x, rest)", "negative-size"),
        (13, "Split <axis = 1, split = [1, 4, 2]> (x)", "invalid-node"),
        (13, "Split <axis = 1> (x, narrow)", "invalid-node"),
        (18, "Split <axis = 1, num_outputs = 3> (x, listed)", "invalid-node"),
        (18, "Split <axis = 1, num_outputs = 3, split = [1, 4, 2]> (x)", "invalid-node"),
        (13, "Split <axis = 1, split = [1, 4, 2]> (x, listed)", "invalid-node"),
        (11, "Split (x, narrow, one)", "invalid-node"),
        (15, "other.SplitV <num_split = 3> (x, rest, one)", "foreign-op"),
        (11, "SplitV <size_splits = [1, -1, 2], split_dim = 1, num_split = 3> (x)", "foreign-op"),
        (18, "ai.splitv.SplitV <split_dim = 1, num_split = 3> (x, rest)", "missing-function"),
    ],
)
def test_faults_with_one_right_answer(opset, node, code, target):
    source = parse(
        f"g (float[2, n] x) => {THREE} {{ a, b, c = {node} }}",
        opset,
        imports=', "other" : 1' * ("other" in node),
        rest=[1, -1, 2],
        listed=[1, 4, 2],
        narrow=np.int32([1, 4, 2]),
        one=np.int32(1),
    )
    assert code in codes(source)
    model = sv.convert(source, target)
    assert_gives(model, {"x": X}, PIECES)
    assert not codes(model)
    assert "other" not in [entry.domain for entry in model.opset_import]


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("Split <axis = 1, num_outputs = 2> (x)", "num_outputs is 2, but the node has 3"),
        ("Split <axis = 0, num_outputs = 3> (x)", "leave -1"),
        ("Split <axis = 1> (x)", "7 has no 3 equal parts"),
        ("Split <axis = 1, split = [1, 1, 1]> (x)", "sums to 3"),
        ("Split <axis = 1, split = [1, -3, 2]> (x)", "holds -3"),
        ("Split <axis = 1, split = [-1, -1, 2]> (x)", "more than one -1"),
        ("Split <axis = 1, split = [3, 4]> (x)", "2 elements"),
        ("Split <axis = 2, split = [1, 4, 2]> (x)", "outside"),
        ("Split <axis = 1.5, split = [1, 4, 2]> (x)", "axis"),
        ("Split <axis = 1, split = [1, 4, 2]> (x, other)", "give different sizes"),
        ("Split <axis = 1, num_outputs = 2> (x, other)", "num_outputs is 2"),
        ("Split <axis = 1> (x, x)", "not integers"),
        ("other.SplitV (x)", "no split_dim"),
    ],
)
def test_the_others_are_refused_by_name(node, words):
    source = parse(
        f"g (float[1, 7] x) => {THREE} {{ [culprit] a, b, c = {node} }}", other=[2, 4, 1]
    )
    assert not all(fault.repairable for fault in sv.inspect(source).faults)
    with pytest.raises(sv.ModelError, match=f"'culprit': .*{words}"):
        sv.convert(source)


def test_a_newer_format_is_refused():
    model = sv.SplitV([1, -1], 0, 2).to_model(["n"])
    next(entry for entry in model.opset_import if entry.domain).version = 2
    for step in (sv.convert, sv.session):
        with pytest.raises(sv.ModelError, match="upgrade splitv-onnx"):
            step(model)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("length", ["6", "n"])
def test_twin_equal_splits_of_equal_tensors(length, opset, target):
    source = parse(
        f"""g (float[{length}] x) => (float[?] y, float[?] z) {{
          p = Neg(x) q = Neg(x) a, b = Split(p) c, d, e = Split(q) y = Neg(b) z = Neg(d) }}""",
        opset,
    )
    assert codes(source) == {"twin-equal-splits"}
    with pytest.raises(sv.ModelError, match="wrong data"):
        sv.session(source)
    model, x = sv.convert(source, target), noise(6)
    assert_gives(model, {"x": x}, [x[3:], x[2:4]])
    assert sv.convert(model, target) == model


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("outputs", "kept"), [('a, "", c', [0, 2]), ('a, c, ""', [0, 1])])
def test_unnamed_outputs(outputs, kept, target):
    source = parse(
        f"g (float[2, 7] x) => (float[?, ?] a, float[?, ?] c) {{ {outputs} = Split <axis = 1> (x, s) }}",
        s=[1, 4, 2],
    )
    with pytest.raises(sv.ModelError, match="crashes onnxruntime"):
        sv.session(source)
    assert_gives(sv.convert(source, target), {"x": X}, [PIECES[index] for index in kept])


def test_an_empty_last_part():
    source = parse(
        f"g (float[2, 4] x) => {THREE} {{ a, b, c = Split <axis = 1, num_outputs = 3> (x) }}"
    )
    x = noise(2, 4)
    assert_gives(sv.convert(source), {"x": x}, [x[:, :2], x[:, 2:], x[:, 4:]])


@pytest.mark.parametrize("target", TARGETS)
def test_a_minus_one_among_computed_sizes(target):
    source = parse(
        f"""g (float[2, n] x, int64[1] k) => {THREE} <int64[2] tail = {{-1, 2}}> {{
          s = Concat <axis = 0> (k, tail) a, b, c = Split <axis = 1> (x, s) }}"""
    )
    assert codes(source) == {"run-time-rest"}
    assert_gives(sv.convert(source, target), {"x": X, "k": np.array([1])}, PIECES)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("opset", [11, 15])
@pytest.mark.parametrize("shape", ["p, q, r", "3, 2, 3"])
def test_an_axis_given_at_run_time(shape, opset, target):
    source = parse(
        f"""g (float[{shape}] x, int32 axis) => (float[?, ?, 1] y) {{
          a, b = Split(x, s, axis) y = Neg(a) }}""",
        opset,
        s=np.int32([1, 2]),
    )
    model, x = sv.convert(source, target), noise(3, 2, 3)
    assert sv.convert(model, target) == model
    for axis in (0, 2, -1, -3):
        assert_gives(model, {"x": x, "axis": np.array(axis, np.int32)}, [-x.take([0], axis)])
    for axis in (1, 3, -4):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            sv.session(model).run(None, {"x": x, "axis": np.array(axis, np.int32)})
