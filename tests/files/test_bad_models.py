import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import noise, parse
from onnx import helper

import splitv_onnx as sv

FUZZ_CASES = int(os.environ.get("SPLITV_ONNX_FUZZ_CASES", "400"))
COMMANDS = [
    ["inspect"],
    ["run"],
    ["bench"],
    ["convert", "-o", "out.onnx"],
    ["optimize", "-o", "out.onnx"],
]
GOOD = sv.SplitV([1, -1], 0, 2).to_model(["n"]).SerializeToString()


def text(body):
    return parse(f"g (float[2] x) => (float[2] y) {{ {body} }}").SerializeToString()


def with_external_data(**entries):
    model = parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }", w=noise(2))
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.extend(
        onnx.StringStringEntryProto(key=k, value=v) for k, v in entries.items()
    )
    return model.SerializeToString()


def nested(depth):
    model = parse("g (bool c) => (bool y) { y = Not(c) }")
    graph = model.graph
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=[f"v{level}"])
        graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.name = "body"
    return model.SerializeToString()


BAD = {
    "is empty": b"",
    "truncated": GOOD[: len(GOOD) // 2],
    "not an ONNX model": b"hello, world\n" * 9,
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "PyTorch checkpoint": b"PK\x03\x04" + bytes(40),
    "which is missing": with_external_data(location="gone.bin"),
    "are needed": with_external_data(location="m.onnx", offset="9999"),
    "broken external data record": with_external_data(location="m.onnx", offset="-4"),
    "has a cycle": text("a = Neg(y) y = Neg(a)"),
    "which nothing produces": text("y = Neg(ghost)"),
    "already has a source": text("y = Neg(x) y = Abs(x)"),
    "produces its output 'y'": text("z = Neg(x)"),
    "more than 30 deep": nested(31),
    "which is the limit": nested(60),
    "calls itself": parse(
        """g (float[2] x) => (float[2] y) { y = local.F(x) }
        <domain: "local", opset_import: ["local" : 1]> F (x) => (y) { y = local.F(x) }""",
        imports=', "local" : 1',
    ).SerializeToString(),
}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize("words", BAD)
def test_one_clear_message(cli, words, command):
    Path("m.onnx").write_bytes(BAD[words])
    status, out, err = cli(*command, "m.onnx")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert words in err
    assert [path.name for path in Path().iterdir()] == ["m.onnx"]


def test_too_many_outputs_are_refused():
    model = parse("g (float[n] x) => (float[?] y) { y = Neg(x) }", 13)
    model.graph.node.append(helper.make_node("Split", ["x"], [f"p{k}" for k in range(100_001)]))
    with pytest.raises(sv.ModelError, match="the limit is 100,000"):
        sv.convert(model)


def _seeds():
    rich = parse(
        """g (float[2, 6] x, bool c) => (float[?, ?] y, float[?, ?] z) <int64[2] s = {2, 4}, int64 i = {1},
          int64[1] k = {1}, int64[1] o = {0}, int64[1] e = {6}, float[2, 2] w = {1, 2, 3, 4}> {
          a, b = Split <axis = 1> (x, s) q = SplitToSequence <axis = 1> (b) t = SequenceAt(q, i)
          m = MatMul(a, w) u, v = Split <axis = 1, num_outputs = 2> (m) r = Relu(u) p = Relu(v)
          f = Slice(x, o, k, k) h = Slice(x, k, e, k) j = Concat <axis = 1> (r, p, t, f, h) y = local.F <d = 0> (j)
          z = If (c) <then_branch = l () => (float[?, ?] n) { n, n2 = Split <axis = 1> (x, s) },
                      else_branch = d () => (float[?, ?] n) { n = Neg(a) }> }
        <domain: "local", opset_import: ["" : 18]>
        F <d> (x) => (y) { y, y2 = Split <axis: int = @d, num_outputs = 2> (x) }""",
        imports=', "local" : 1',
    )
    op = sv.SplitV([1, -1], -1, 2)
    return [
        rich,
        op.to_model(["n"]),
        *(op.to_model(None, "float32", "standard", n) for n in (9, 11, 13)),
    ]


def _damage_bytes(model, random):
    data = bytearray(model.SerializeToString())
    for at in random.integers(len(data), size=random.integers(1, 4)):
        data[at] = random.choice([0, 1, 2, 7, 127, 255, data[at] ^ 1, random.integers(256)])
    return bytes(data)


def _damage_nodes(model, random):
    copy = onnx.load_from_string(model.SerializeToString())
    node = copy.graph.node[random.integers(len(copy.graph.node))]
    field = [node.input, node.output, node.attribute][random.integers(3)]
    how = random.integers(4)
    if how == 0:
        node.op_type = str(
            random.choice(["Split", "SplitV", "Concat", "Slice", "Gather", "Gemm", "Conv", "Shape"])
        )
    elif field and how == 1:
        del field[random.integers(len(field))]
    elif field and field is node.attribute:
        values = [-9, 2**62, 1.5, "x", [1, 2]]
        field[0].CopyFrom(helper.make_attribute(field[0].name, values[random.integers(5)]))
    elif field:
        field[random.integers(len(field))] = str(random.choice(["", "x", "s", "w"]))
    return copy.SerializeToString()


def test_fuzzed_models_are_read_or_refused(tmp_path):
    random, seeds, path = np.random.default_rng(0), _seeds(), tmp_path / "m.onnx"
    outcomes = set()
    for case in range(FUZZ_CASES):
        path.write_bytes(
            (_damage_bytes, _damage_nodes)[case % 2](seeds[max(0, case % 9 - 4)], random)
        )
        for step in (sv.inspect, lambda path: sv.convert(path, "custom", 13), sv.optimize):
            try:
                step(path)
                outcomes.add("read")
            except sv.SplitVError:
                outcomes.add("refused")
    assert outcomes == {"read", "refused"}
