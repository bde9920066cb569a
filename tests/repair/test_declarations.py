import onnx
import pytest
from graphs import TARGETS, assert_gives, dims, noise, parse

import splitv_onnx as sv

X = noise(1, 18, 5)
CUTS = [
    "a, b = Split <axis = 1> (x, s)",
    "a, b = ai.splitv.SplitV <split_dim = 1, num_split = 2> (x, s)",
]


def model_of(declared, cut=CUTS[0], length=18, first="?, ?, ?"):
    text = f"""g (float[1, {length}, 5] x) => (float[{first}] y, float[?, ?, ?] z) <{declared}> {{
      {cut} r = Relu(a) h = Shape(r) y = Reshape(r, h) z = Neg(b) }}"""
    return parse(text, 17, s=[8, 10], zero=0, one=1)


@pytest.mark.parametrize("target", [*TARGETS, "portable"])
@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("length", [18, "n"])
@pytest.mark.parametrize(
    ("declared", "first"),
    [
        ("float[1, 9, 5] a, float[1, 9, 5] b, float[1, 9, 5] r", "?, ?, ?"),
        ("float[1, 9, 5] a, float[1, 9, 5] r", "1, 9, 5"),
        ("float[10, 5] b", "1, 8, 5"),
        ("float[4, 8, 5] a", "4, 8, 5"),
    ],
)
def test_stale_pieces_are_corrected_downstream_too(declared, first, length, cut, target):
    source = model_of(declared, cut, length, first)
    assert "stale-shape" in [fault.code for fault in sv.inspect(source).faults]
    for step in (sv.convert, sv.optimize):
        model = step(source, target)
        assert_gives(model, {"x": X}, [X[:, :8].clip(0), -X[:, 8:]])
        assert dims(model.graph.output[0]) == ([None] * 3 if "?" in first else [1, 8, 5])
        assert sv.inspect(model).ok


def test_the_pieces_of_a_sequence():
    cut = "q = SplitToSequence <axis = 1> (x, s) a = SequenceAt(q, zero) b = SequenceAt(q, one)"
    model = sv.convert(model_of("float[1, 9, 5] a, float[1, 9, 5] r", cut))
    assert_gives(model, {"x": X}, [X[:, :8].clip(0), -X[:, 8:]])


def test_a_length_that_cannot_be_proven_is_dropped():
    source = parse(
        """g (float[18] x) => (int64[1, 9] y, float[9] b) { a, b = Split(x, s) y = NonZero(a) }""",
        s=[8, 10],
    )
    assert list(map(dims, sv.convert(source).graph.output)) == [[1, None], [10]]


@pytest.mark.parametrize("declared", ["float[1, 8, 5] a", "float[k, m, 5] a, float[?, 10, ?] b"])
def test_declarations_that_agree_are_no_fault(declared):
    assert sv.inspect(model_of(declared)).ok


def test_the_commands_name_the_piece_and_verify_against_the_source(cli):
    onnx.save(model_of("float[1, 9, 5] a"), "m.onnx")
    status, out, _ = cli("inspect", "m.onnx")
    assert status == 1
    assert "[stale-shape]: the piece 'a' is declared as [1, 9, 5], but is [1, 8, 5]" in out
    assert "match the source's bit for bit" in cli("convert", "m.onnx", "-o", "out.onnx")[1]
