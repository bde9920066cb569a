import warnings

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from graphs import OPSETS, TARGETS, assert_equivalent, assert_gives, noise, ops, parse, sizes_in

import splitv_onnx as sv
from splitv_onnx.graph.facts import constant_of

SIZES = [[2, -1, 3], [-1, 1, 2], [1, 2, -1], [-1], [0, -1, 0], [1, 0, -1, 0, 2, 0]]
TWO = "(float[2, ?] a, float[2, ?] b)"


def nodes(model):
    return [(n.op_type, n.input, n.output, n.attribute) for n in model.graph.node]


def listed_sizes(model):
    """Give each Split's sizes, which have to stand in the model as numbers."""
    return [
        list(n.attributes.get_ints("split") or constant_of(n.inputs[1]))
        for n in ir.from_proto(model).graph.all_nodes()
        if n.op_type == "Split"
    ]


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13, 18, OPSETS[-1]])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_a_dynamic_rest_is_slices_and_goes_both_ways(sizes, opset):
    op = sv.SplitV(sizes, -1, len(sizes))
    with pytest.warns(sv.SplitVWarning, match="'split'.*too short.*clamped"):
        model = op.to_model([2, "n"], target="portable", opset=opset)
    assert ops(model) == {"Slice": len(sizes)}
    assert [entry.domain for entry in model.opset_import] == [""]
    for length in (sum(sizes) + 1, 11):
        assert_gives(model, {"x": noise(2, length)}, op(noise(2, length)))
    assert sv.convert(model, "portable") == model
    custom = sv.convert(model, "custom")
    assert (ops(custom), sizes_in(custom)) == ({"SplitV": 1}, [tuple(sizes)])
    assert ops(sv.convert(custom, "portable")) == ops(model)


@pytest.mark.parametrize("target", TARGETS)
def test_leaving_portable_brings_the_check_back(target):
    model = sv.SplitV([2, -1, 3], 0, 3).to_model(["n"], target="portable")
    x = noise(4)
    assert_gives(model, {"x": x}, [x[:2], x[2:-3], x[-3:]])
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        sv.session(sv.convert(model, target)).run(None, {"x": x})


@pytest.mark.parametrize("edit", ["unmarked", "bound", "removed"])
def test_slices_that_are_not_as_we_wrote_them_stay(edit):
    model = sv.SplitV([2, -1, 3], 0, 3).to_model(["n"], target="portable")
    first, middle, last = model.graph.node
    if edit == "unmarked":
        del middle.metadata_props[:]
    elif edit == "bound":
        middle.input[1] = first.input[1]
    else:
        model.graph.node.remove(last)
        model.graph.output.pop()
    assert ops(sv.convert(model, "custom")) == ops(model)


@pytest.mark.parametrize("step", [sv.convert, sv.optimize])
@pytest.mark.parametrize(
    ("opset", "length", "body", "sizes"),
    [
        (18, 7, "a, b = Split <axis = 1, num_outputs = 2> (x)", [4, 3]),
        (18, 6, "a, b = Split <axis = 1, num_outputs = 2> (x)", [3, 3]),
        (13, 6, "a, b = Split <axis = 1> (x)", [3, 3]),
        (7, 6, "a, b = Split <axis = 1> (x)", [3, 3]),
        (13, 6, "h = Shape(x) s = Sub(h, k) a, b = Split <axis = 1> (x, s)", [2, 4]),
    ],
)
def test_sizes_that_can_be_known_are_explicit(opset, length, body, sizes, step):
    source = parse(f"g (float[2, {length}] x) => {TWO} {{ {body} }}", opset, k=[0, 2])
    with warnings.catch_warnings(action="error", category=sv.SplitVWarning):
        model = step(source, "portable")
    assert (ops(model), listed_sizes(model)) == ({"Split": 1}, [sizes])
    assert_equivalent(source, model, {"x": noise(2, length)})
    assert step(model, "portable") == model


def test_equal_parts_of_a_dynamic_dimension_stay_with_a_warning():
    source = parse(f"g (float[2, n] x) => {TWO} {{ a, b = Split <axis = 1> (x) }}", 13)
    with pytest.warns(sv.SplitVWarning, match="known only at run time"):
        assert nodes(sv.convert(source, "portable")) == nodes(source)


@pytest.mark.parametrize("opset", [None, 9, 10, 13])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_parts_that_may_be_uneven_do_not_stay(count, opset):
    outputs = ", ".join(f"y{k}" for k in range(count))
    declared = outputs.replace("y", "float[2, ?] y")
    body = f"{outputs} = Split <axis = -1, num_outputs = {count}> (x)"
    source = parse(f"g (float[2, n] x) => ({declared}) {{ {body} }}")
    with pytest.warns(sv.SplitVWarning, match="clamped|at run time"):
        model = sv.convert(source, "portable", opset)
    assert opset == 9 or count == 1 or (ops(model)["Slice"], ops(model)["Split"]) == (count, 0)
    assert_equivalent(source, model, *({"x": noise(2, n)} for n in (7, 8, 13)))
    assert sv.convert(model, "portable") == model
    assert [split.outputs for split in sv.inspect(model).splits] == [count]
    assert ops(sv.convert(model, "standard", 18))["Split"] == 1


@pytest.mark.parametrize("opset", [None, 18])
@pytest.mark.parametrize("stored", [{}, {"s": [2, 4]}], ids=["run-time", "overridable"])
def test_a_valid_split_with_open_sizes_is_left(stored, opset):
    text = f"g (float[2, 6] x, int64[2] s) => {TWO} {{ a, b = Split <axis = 1> (x, s) }}"
    source = parse(text, 13, **stored)
    for model in (sv.convert(source, "portable", opset), sv.optimize(source, "portable")):
        assert nodes(model) == nodes(source)
        assert_equivalent(source, model, {"x": noise(2, 6), "s": np.array([5, 1])})


def test_run_time_sizes_of_ours_still_take_a_minus_one():
    op = sv.SplitV([2, -1], 1, 2)
    with pytest.warns(sv.SplitVWarning, match="worked out at run time"):
        model = op.to_model([2, 6], target="portable", runtime_sizes=True)
    assert_gives(model, {"x": noise(2, 6), "size_splits": np.array([2, -1])}, op(noise(2, 6)))
    assert sv.convert(model, "portable") == model


FUNCTIONS = """g (float[2, 7] x, bool c) => (float[?, ?] y, float[?, ?] z, float[?, ?] same) {
  v, y = local.Outer <dim = 1> (x)
  z = If (c) <
    then_branch = t () => (float[?, ?] w) { p, w = local.Half <ax = 0> (v) },
    else_branch = e () => (float[?, ?] q) { q, r = local.Half <ax = 1> (y) }>
  same = Neg(v) }
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Outer <dim> (z) => (v, w) { v, u = local.Half <ax: int = @dim> (z) w = Relu(u) }
<domain: "local", opset_import: ["" : 18]>
Half <ax> (z) => (v, w) { y = Neg(z) v, w = Split <axis: int = @ax, num_outputs = 2> (y) }
<domain: "local", opset_import: ["" : 18]>
Unused (z) => (w) { w = Neg(z) }"""


@pytest.mark.parametrize("step", [sv.convert, sv.optimize])
@pytest.mark.parametrize("first", TARGETS)
def test_no_function_remains(first, step):
    source = parse(FUNCTIONS, imports=', "local" : 1')
    model = step(sv.convert(source, first), "portable")
    assert (list(model.functions), [entry.domain for entry in model.opset_import]) == ([], [""])
    assert_equivalent(source, model, *({"x": noise(2, 7), "c": np.array(c)} for c in (True, False)))
    assert step is sv.optimize or sorted(listed_sizes(model)) == [[1, 1], [2, 1], [4, 3]]


def test_a_function_that_returns_its_input_or_more_than_is_read():
    source = parse(
        """g (float[4] x) => (float[?] a, float[?] b) { a, "", b = local.F(x) }
        <domain: "local", opset_import: ["" : 18]>
        F (z) => (z, n, m, k) { n = Neg(z) m = Abs(n) k = Relu(m) }""",
        imports=', "local" : 1',
    )
    assert_gives(sv.convert(source, "portable"), {"x": noise(4)}, [noise(4), abs(noise(4))])


def test_functions_that_would_inline_to_millions_of_nodes_are_refused():
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    levels = [
        f"{header} F{k} (x) => (z) {{ y = local.F{k + 1}(x) z = local.F{k + 1}(y) }}"
        for k in range(25)
    ]
    text = f"g (float[4] x) => (float[4] y) {{ y = local.F0(x) }} {' '.join(levels)}"
    source = parse(f"{text} {header} F25 (x) => (y) {{ y = Neg(x) }}", imports=', "local" : 1')
    with pytest.raises(sv.ModelError, match=r"33,554,431 nodes.*target standard"):
        sv.convert(source, "portable")


def test_a_split_that_stays_a_sequence_is_refused():
    source = parse("g (float[n] x) => (seq(float[?]) q) { [cut] q = SplitToSequence(x) }")
    with pytest.raises(sv.ModelError, match=r"'cut' stays a sequence.*is an output.*standard"):
        sv.convert(source, "portable")


def test_to_nodes_need_nothing_else():
    op = sv.SplitV([2, -1, 3], 1, 3)
    model = parse("g (float[2, n] x) => (float[2, 2] a, float[2, ?] b, float[2, 3] c) {}")
    with pytest.warns(sv.SplitVWarning, match="clamped"):
        model.graph.node.extend(op.to_nodes("x", ["a", "b", "c"], target="portable"))
    assert ops(model) == {"Slice": 3}
    assert_gives(model, {"x": noise(2, 9)}, op(noise(2, 9)))


def test_the_commands_take_it(cli):
    words = ["--shape", "2,n", "--sizes", "2,-1,3", "--axis", 1]
    assert "clamped" in cli("make", *words, "--target", "portable", "-o", "made.onnx")[2]
    cli("make", *words, "-o", "auto.onnx")
    for command in ("convert", "optimize"):
        status, out, err = cli(command, "auto.onnx", "-o", "out.onnx", "--target", "portable")
        assert (status, "verified" in out, "clamped" in err) == (0, True, True)
        assert ops(onnx.load("out.onnx")) == ops(onnx.load("made.onnx")) == {"Slice": 3}
