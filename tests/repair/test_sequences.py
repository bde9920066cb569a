import numpy as np
import pytest
from graphs import (
    TARGETS,
    assert_equivalent,
    assert_gives,
    assert_same,
    noise,
    ops,
    parse,
    sizes_in,
    stock_session,
)

import splitv_onnx as sv

X = noise(2, 7)


def has_sequence(model):
    return any("Sequence" in op_type for op_type in ops(model))


def sequence(length, node, positions, rank, opset=13, before="", **weights):
    outputs = ", ".join(f"float[{', '.join('?' * rank)}] y{k}" for k in range(len(positions)))
    reads = " ".join(f"y{k} = SequenceAt(q, i{k})" for k in range(len(positions)))
    indices = {f"i{k}": position for k, position in enumerate(positions)}
    text = (
        f"g (float[2, {length}] x) => ({outputs}) {{ {before} q = SplitToSequence {node} {reads} }}"
    )
    return parse(
        text, opset, one=1, two=2, three=3, unit=[1], listed=[1, 4, 2], **indices, **weights
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize(
    ("length", "node", "positions", "rank", "sizes"),
    [
        (7, "<axis = 1, keepdims = 0> (x)", [0, 5, -2], 1, (1, 4, 1, 1)),
        (7, "<axis = -1> (x, three)", [2, 0, 0], 2, (3, 3, 1)),
        ("n", "<axis = 1, keepdims = 0> (x, listed)", [0, -1], 2, (1, 4, 2)),
        ("n", "<axis = 1> (x, three)", [0, 1, 2], 2, (3, 3, -1)),
        ("n", "<axis = 1> (x)", [1, 2], 2, (1, 1, 1, -1)),
        ("n", "<axis = 1, keepdims = 0> (x)", [-1, -4], 1, (-1, 1, 2, 1)),
    ],
)
def test_sequences_become_splits(length, node, positions, rank, sizes, opset, target):
    source = sequence(length, node, positions, rank, opset)
    model = sv.convert(source, target)
    assert not has_sequence(model)
    assert sizes_in(model) == [sizes]
    assert_equivalent(source, model, {"x": X})


@pytest.mark.parametrize("target", ["auto", "portable"])
@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("node", ["(x, three)", "(x)", "(x, third)", "(x, halves)", "(x, ones)"])
@pytest.mark.parametrize("positions", [[0], [1], [2, 0, 2], [0, -1], [-1, -2]], ids=str)
def test_a_dynamic_axis_gives_the_same_at_every_length(positions, node, opset, target):
    """`third` is what `chunk(3)` computes, and the length of `ones` is dynamic."""
    sizes = """h = Shape(x) n = Gather(h, one) m = Add(n, two) third = Div(m, three)
      v = Reshape(n, unit) ones = Tile(unit, v) k = Div(v, two) l = Sub(v, k) j = Sub(l, unit)
      halves = Concat <axis = 0> (k, unit, j)"""
    source = sequence("n", f"<axis = -1> {node}", positions, 2, opset, sizes)
    model, oracle = sv.convert(source, target), stock_session(source)
    assert not has_sequence(model)
    assert sv.convert(model, target) == model
    for length in (7, 8, 9, 14):
        feeds = {"x": noise(2, length)}
        assert_same(stock_session(model).run(None, feeds), oracle.run(None, feeds))


@pytest.mark.parametrize("node", ["(x, three)", "(x, listed)", "<keepdims = 0> (x)"])
def test_positions_and_lengths_at_run_time(node):
    source = parse(
        f"""g (float[n] x, int32 i) => (float[?] y, int64 count) {{
          q = SplitToSequence {node} p = SequenceAt(q, i) y = Reshape(p, flat) count = SequenceLength(q) }}""",
        three=3,
        listed=[1, 4, 2],
        flat=[-1],
    )
    assert sv.inspect(source).splits[0].note == "convert makes it Slices"
    model = sv.convert(source, "portable")
    assert not has_sequence(model)
    feeds = [{"x": noise(7), "i": np.array(i, np.int32)} for i in (0, 2, -1, -3, 7)]
    assert_equivalent(source, model, *feeds[:-1])
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        stock_session(model).run(None, feeds[-1])


@pytest.mark.parametrize(
    ("node", "join", "rank"),
    [
        ("<axis = 1, keepdims = 0> (x)", "<axis = 0, new_axis = 1>", 2),
        ("<axis = 1> (x, three)", "<axis = -1, new_axis = 1>", 3),
        ("<axis = 1> (x, three)", "<axis = 0>", 2),
    ],
)
def test_pieces_that_are_joined_again(node, join, rank):
    text = f"""g (float[2, LENGTH] x) => (float[{", ".join("?" * rank)}] y) {{
      q = SplitToSequence {node} y = ConcatFromSequence {join} (q) }}"""
    source = parse(text.replace("LENGTH", "6"), three=3)
    assert not has_sequence(sv.convert(source))
    assert_equivalent(source, sv.convert(source), {"x": noise(2, 6)})
    dynamic = parse(text.replace("LENGTH", "n"), three=3)
    assert ops(sv.convert(dynamic)) == ops(dynamic)
    assert "number is not known" in sv.inspect(dynamic).splits[0].note


@pytest.mark.parametrize(("length", "count"), [(7, 3), (6, 3), (2, 3), (11, 4)])
def test_tensor_split_on_a_static_shape(length, count):
    """PyTorch's legacy exporter tiles two sizes."""
    sizes = """h = Shape(x) n = Gather(h, unit) small = Div(n, count) large = Add(small, one) r = Mod(n, count)
      first = Tile(large, r) others = Sub(count, r) last = Tile(small, others) s = Concat <axis = 0> (first, last)"""
    source = sequence(length, "<axis = 1> (x, s)", range(count), 2, 13, sizes, count=[count])
    model, x = sv.convert(source), noise(2, length)
    assert ops(model) == {"Split": 1}
    assert_gives(model, {"x": x}, np.array_split(x, count, 1))


def test_a_sequence_of_a_piece_of_another():
    source = parse(
        """g (float[8] x) => (float[?] z) { p = SplitToSequence(x, four) y = SequenceAt(p, last)
          q = SplitToSequence(y, three) z = SequenceAt(q, last) }""",
        four=4,
        three=3,
        last=-1,
    )
    assert sizes_in(sv.convert(source)) == [(4, 4), (3, 1)]
    assert_gives(sv.convert(source), {"x": noise(8)}, [noise(8)[7:]])


@pytest.mark.parametrize("target", [*TARGETS, "portable"])
@pytest.mark.parametrize(
    "cut",
    [
        "a, b = Split(x, s)",
        "q = SplitToSequence(x, s) a = SequenceAt(q, zero) b = SequenceAt(q, one)",
    ],
)
@pytest.mark.parametrize(
    "sizes",
    [
        "s = SequenceConstruct(two, four)",
        "s = SequenceConstruct(k, four)",
        "e = SequenceEmpty <dtype = 7> () f = SequenceInsert(e, k) s = SequenceInsert(f, four)",
        "f = SequenceConstruct(four) s = SequenceInsert(f, two, zero)",
    ],
)
def test_sizes_given_as_a_sequence(sizes, cut, target):
    text = f"g (float[6] x, int64 k) => (float[?] a, float[?] b) {{ {sizes} {cut} }}"
    source = parse(text, 13, two=2, four=4, zero=0, one=1)
    assert [fault.code for fault in sv.inspect(source).faults] == ["sequence-sizes"]
    model, x = sv.convert(source, target), noise(6)
    assert_gives(model, {"x": x, "k": np.array(2)}, [x[:2], x[2:]])
    assert sv.inspect(model).ok
    assert not has_sequence(model)


def test_a_position_outside_the_sequence_is_refused():
    with pytest.raises(sv.ModelError, match="position 3 of 3"):
        sv.convert(sequence(7, "<axis = 1> (x, three)", [3], 2))


def test_a_piece_size_with_keepdims_0_stays_since_runtimes_disagree():
    source = sequence(7, "<axis = 1, keepdims = 0> (x, three)", [0], 2)
    assert "disagree" in sv.inspect(source).splits[0].note
    assert ops(sv.convert(source)) == ops(source)
