import numpy as np
import pytest
from graphs import assert_equivalent, noise, ops, parse, stock_session

import splitv_onnx as sv

FEEDS = [{"x": noise(n, 3), "i": np.array(1)} for n in (2, 0)]
PAIR = "q = SequenceConstruct(x, r)"
COLUMNS = "q = SplitToSequence <axis = 1> (x)"


def model_of(nodes, result="float[?, ?]", opset=16):
    text = f"g (float[n, 3] x, int64 i) => ({result} y) {{ r = Relu(x) s = Neg(x) {nodes} }}"
    return parse(text, opset, zero=0, last=-1, five=5, wide=noise(1, 4))


def sequence_ops(model):
    return [op_type for op_type in ops(model) if "Sequence" in op_type]


@pytest.mark.parametrize("rewrite", [sv.convert, sv.optimize])
@pytest.mark.parametrize(
    ("nodes", "result"),
    [
        (f"{PAIR} y = ConcatFromSequence <axis = 1> (q)", "float[?, ?]"),
        (f"{PAIR} y = ConcatFromSequence <axis = -1, new_axis = 1> (q)", "float[?, ?, ?]"),
        (f"{PAIR} p = SequenceInsert(q, s, last) y = ConcatFromSequence <axis = 0> (p)", "float[?, ?]"),
        (f"{PAIR} p = SequenceErase(q) o = Identity(p) y = SequenceAt(o, last)", "float[?, ?]"),
        (f"{PAIR} p = SequenceInsert(q, s) y = SequenceLength(p)", "int64"),
        (
            f"""{PAIR} o = SequenceErase(q, zero) p = SequenceInsert(q, s, zero) a = SequenceAt(o, zero)
              b = ConcatFromSequence <axis = 0> (p) c = SequenceAt(q, zero)
              e = SequenceEmpty() f = SequenceInsert(e, a) g = SequenceInsert(f, b)
              h = SequenceInsert(g, c) y = ConcatFromSequence <axis = 0> (h)""",
            "float[?, ?]",
        ),
        ("q = SplitToSequence(x) y = Add(r, s)", "float[?, ?]"),
        ("q = SplitToSequence(x) a = SequenceLength(q) b = Neg(a) y = Abs(s)", "float[?, ?]"),
        ("q = SplitToSequence <axis = 1> (x) p = SequenceInsert(q, r) y = SequenceAt(q, last)", "float[?, ?]"),
        (f"{COLUMNS} p = SequenceInsert(q, r, last) y = ConcatFromSequence <axis = 1> (p)", "float[?, ?]"),
        (f"{COLUMNS} p = Identity(q) a = SequenceAt(q, zero) b = SequenceAt(p, last) y = Sub(a, b)", "float[?, ?]"),
        (
            """q = SplitToSequence <axis = 1, keepdims = 0> (x) p = SequenceErase(q, zero)
              y = ConcatFromSequence <axis = 0, new_axis = 1> (p)""",
            "float[?, ?]",
        ),
    ],
)  # fmt: skip
def test_no_sequence_is_left(nodes, result, rewrite):
    source = model_of(nodes, result)
    model = rewrite(source, target="portable")
    assert not sequence_ops(model)
    assert_equivalent(source, model, *FEEDS)


@pytest.mark.parametrize(
    "nodes",
    [
        f"{PAIR} y = SequenceAt(q, i)",
        f"{PAIR} y = SequenceAt(q, five)",
        f"{PAIR} p = SequenceInsert(q, s, i) y = SequenceAt(p, zero)",
        f"{PAIR} p = SequenceErase(q, five) y = SequenceAt(p, zero)",
        "q = SplitToSequence(x) p = SequenceInsert(q, r) y = SequenceAt(p, zero)",
        "q = SequenceEmpty() y = ConcatFromSequence <axis = 0> (q)",
        "q = SequenceConstruct(x, wide) y = ConcatFromSequence <axis = 0> (q)",
    ],
)
def test_what_is_settled_only_at_run_time_stays(nodes):
    model = sv.convert(model_of(nodes))
    assert ops(model) == ops(model_of(nodes))
    stock_session(model)


def test_a_sequence_that_optimizing_frees_is_refused_with_a_cure_that_works():
    source = model_of("q = SplitToSequence(x) p = Identity(q) y = SequenceAt(p, zero)")
    with pytest.raises(sv.ModelError, match="target standard, and convert that result"):
        sv.optimize(source, target="portable")
    model = sv.convert(sv.optimize(source, target="standard"), target="portable")
    assert not sequence_ops(model)
    assert_equivalent(source, model, FEEDS[0])


def test_inspect_says_that_an_unread_sequence_goes():
    (split,) = sv.inspect(model_of("q = SplitToSequence(x) y = Abs(s)")).splits
    assert "convert drops it" in split.note
