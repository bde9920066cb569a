"""Lanes that end at the model's outputs, lanes in functions, and the reasons for those that stay."""

import onnx
import pytest
from graphs import TARGETS, assert_equivalent, noise, ops, parse
from rewrites import cut, each, graph, optimized, reasons

import splitv_onnx as sv

COUNT = 24
PIECES = cut(each(COUNT, "p#", ", "))
WEIGHTS = {f"{name}{k}": noise(4, 4, seed=k) for name in "wv" for k in range(COUNT)}
JOINED = f" y = Concat <axis = 1> ({each(COUNT, 'r#', ', ')})"


def lanes(text, outputs="y", **settings):
    body = PIECES + each(COUNT, text) + JOINED * (outputs == "y")
    return graph(body, outputs, f"float[n, {4 * COUNT}] x", s=[4] * COUNT, **WEIGHTS, **settings)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("start", ["p#", "p0"])
def test_heads_become_one_and_keep_their_names(target, start):
    head = f"h# = MatMul({start}, w#) t# = Tanh(h#) g# = MatMul(t#, v#) r# = Sigmoid(g#)"
    source, shape = lanes(head, each(COUNT, "r#")), (1, 4 * COUNT)
    model, report = optimized(
        source, shape, (5, 4 * COUNT), atol=1e-5, target=target, shapes={"x": shape}
    )
    assert ops(model)["MatMul"] <= 2
    assert report.regions[0].endswith("into the model's outputs")


def with_functions(source, *texts):
    source.opset_import.add(domain="own", version=1)
    header = '<domain: "own", opset_import: ["" : 18, "own" : 1]>'
    source.functions.extend(onnx.parser.parse_function(f"{header} {text}") for text in texts)
    return source


def test_lanes_that_are_calls_are_batched_and_other_functions_stay():
    source = lanes("r# = own.Field(p#, w#)")
    source.graph.node[-1].output[0] = "joined"
    source.graph.node.append(onnx.helper.make_node("Last", ["joined"], ["y"], domain="own"))
    field = "Field (a, w) => (c) { b = MatMul(a, w) c = Tanh(b) }"
    with_functions(source, field, "Last (a) => (b) { b = Hardmax(a) }")
    model, report = optimized(source, (3, 4 * COUNT), atol=1e-5, shapes={"x": (1, 4 * COUNT)})
    assert (ops(model)["Tanh"], [f.name for f in model.functions]) == (1, ["Last"])
    assert "inlined 1 function" in report.notes[0]


def test_lanes_within_a_nested_function_are_batched():
    inner = f"""Inner (x) => (y) {{ {each(COUNT, "p#", ", ")} = Split <axis = 1, num_outputs = {COUNT}> (x)
        {each(COUNT, "r# = Softmax(p#)")} {JOINED} }}"""
    source = parse(f"g (float[n, {4 * COUNT}] x) => (float[n, ?] y) {{ y = own.Outer(x) }}", 18)
    with_functions(source, inner, "Outer (a) => (b) { b = own.Inner(a) }")
    model, _ = optimized(source, (3, 4 * COUNT), atol=1e-6)
    assert (ops(model)["Softmax"], len(model.functions)) == (1, 0)


def test_a_reason_names_the_users_own_node_once_also_behind_what_was_batched():
    source = lanes("h# = Hardmax(p#) a# = MatMul(h#, w#) t# = Tanh(a#) r# = Softmax(t#)")
    for node in source.graph.node:
        node.name = f"the {node.output[0]}"
    _, report = optimized(source, (3, 4 * COUNT), atol=1e-5, shapes={"x": (1, 4 * COUNT)})
    assert "batch" in report.fired
    said = [(entry.node, entry.reason) for entry in report.declined if entry.rule == "batch"]
    assert said == [("the h0", f"{COUNT} branches stop at Hardmax, which cannot be batched")]


def test_each_row_has_its_own_reason():
    source = lanes("r# = Hardmax(p#)")
    for node in source.graph.node[1:5]:
        node.op_type = "Shrink"
    said = reasons(optimized(source, (3, 4 * COUNT))[1], "batch")
    assert "4 branches stop at Shrink" in said and "20 branches stop at Hardmax" in said


def test_an_opset_that_is_too_old_is_a_reason():
    body = f"{each(4, 'r# = Softmax(x#)')} y = Concat <axis = 1> ({each(4, 'r#', ', ')})"
    source = graph(body, inputs=each(4, "float[2, 3] x#", ", "), opset=8)
    assert "--opset" in reasons(optimized(source, (2, 3))[1], "batch")


def added_up(names):
    """As Python's `sum` and Keras's `Add` write it."""
    totals = [names[0], *(f"total{k}" for k in range(len(names) - 2)), "y"]
    return " ".join(
        f"{totals[k + 1]} = Add({totals[k]}, {name})" for k, name in enumerate(names[1:])
    )


@pytest.mark.parametrize("last", ["MatMul(h#, v#)", "Gemm(h#, v#, b#)", "Gemm(h#, v#, b0)"])
@pytest.mark.parametrize("opset", [9, 18])
def test_a_sum_of_layers_is_one_layer(last, opset):
    body = (
        each(8, f"h# = MatMul(x, w#) r# = {last}") + " " + added_up(["x", *each(8, "r#").split()])
    )
    shapes = {"w": (256, 4), "v": (4, 256), "b": (256,)}
    weights = {f"{n}{k}": noise(*s, seed=k) / 8 for n, s in shapes.items() for k in range(8)}
    source = graph(body, "y", "float[n, 256] x", opset=opset, **weights)
    model, _ = optimized(source, (0, 256), (1, 256), (9, 256), atol=1e-5)
    counts = ops(model)
    assert counts["MatMul"] + counts["Gemm"] == 2 and "ReduceSum" not in counts


def test_addends_that_stay_apart_are_not_all_held_at_once():
    body = each(8, "g# = MatMul(x, w#) r# = Hardmax(g#)") + " "
    body += cut(each(COUNT, "p#", ", "), data="z") + each(COUNT, "t# = Tanh(p#)") + " "
    body += added_up(each(8, "r#").split() + each(COUNT, "t#").split())
    inputs = f"float[n, 4] x, float[m, {4 * COUNT}] z"
    source = graph(body, "y", inputs, s=[4] * COUNT, **WEIGHTS)
    model = sv.optimize(source, shapes={"x": (1, 4), "z": (1, 4 * COUNT)})
    assert (ops(model)["Tanh"], ops(model)["Add"], ops(model)["Sum"]) == (1, 8, 0)
    feeds = [{"x": noise(a, 4), "z": noise(b, 4 * COUNT)} for a, b in ((3, 3), (1, 3), (3, 1))]
    assert_equivalent(source, model, *feeds, atol=1e-5)


def test_a_sum_of_separate_inputs_says_why_it_stays():
    body = each(COUNT, "r# = MatMul(x#, w#)") + " " + added_up(each(COUNT, "r#").split())
    source = graph(body, "y", each(COUNT, "float[n, 4] x#", ", "), **WEIGHTS)
    _, report = optimized(source, (3, 4))
    assert "24 branches stop at MatMul, whose dynamic lengths may differ" in str(report)


@pytest.mark.parametrize(("mean", "passes"), [(1, [1, 1, 0]), (300, [1, 2, 1])])
def test_a_normalization_after_a_layer_takes_its_bias_in_unless_it_is_far_off(mean, passes):
    lane = "h# = Gemm(p#, w#, b#) r# = BatchNormalization(h#, g#, c#, m#, d#)"
    weights = {f"{n}{k}": noise(48, seed=k + ord(n)) for n in "bgcm" for k in range(COUNT)}
    for k in range(COUNT):
        weights |= {f"d{k}": 1 + noise(48, seed=k) ** 2, f"w{k}": noise(48, 48, seed=k) / 7}
    weights["m3"][5] = mean
    body, shape = PIECES + each(COUNT, lane) + JOINED, (1, 48 * COUNT)
    source = graph(body, "y", f"float[n, {shape[1]}] x", s=[48] * COUNT, **weights)
    model, _ = optimized(source, shape, (7, shape[1]), atol=1e-5, shapes={"x": shape})
    assert [ops(model)[op] for op in ("MatMul", "Mul", "Add", "Sub")] == [1, *passes]
