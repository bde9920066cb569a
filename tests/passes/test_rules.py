import numpy as np
import pytest
from graphs import TARGETS, assert_equivalent, noise, ops, parse, sizes_in

import splitv_onnx as sv
from splitv_onnx import files

END = 2**63 - 1


def optimized(source, *shapes, atol=0, **settings):
    """Optimize, hold the result to the source, and give it with the report."""
    step = sv.passes.OptimizePass(**settings)
    model = files.to_proto(step(files.load(source)).model)
    weights = {tensor.name for tensor in source.graph.initializer}
    names = [info.name for info in source.graph.input if info.name not in weights]
    feeds = [{name: noise(*shape, seed=k) for k, name in enumerate(names)} for shape in shapes]
    assert_equivalent(source, model, *feeds, atol=atol)
    assert [o.name for o in model.graph.output] == [o.name for o in source.graph.output]
    assert sv.optimize(model, **settings) == model
    return model, step.report


def graph(body, outputs="y", inputs="float[2, 6] x", rank=2, opset=18, **weights):
    declared = ", ".join(f"float[{', '.join('?' * rank)}] {name}" for name in outputs.split())
    return parse(f"g ({inputs}) => ({declared}) {{ {body} }}", opset, **weights)


def reasons(report, rule):
    return " ".join(entry.reason for entry in report.declined if entry.rule == rule)


def cut(outputs, sizes="s", data="x", axis=1):
    return f"{outputs} = Split <axis = {axis}> ({data}, {sizes}) "


CAT = "Concat <axis = 1>"
CASES = {
    "single-piece": (graph(cut("a") + "y = Neg(a)", s=[6]), {"Neg": 1}, []),
    "empty-pieces": (
        graph(cut("y, e, z") + f"n = Neg(x) w = {CAT} (e, n, x)", "y z w", s=[2, 0, 4]),
        None,
        [(2, 4)],
    ),
    "unused-pieces": (graph(cut("y, a, b, z"), "y z", s=[2, 1, 1, 2]), {"Split": 1}, [(2, 2, 2)]),
    "nested": (
        graph(cut("y, t") + cut("z, w", "u", "t", -1), "y z w", s=[2, 4], u=[1, 3]),
        {"Split": 1},
        [(2, 1, 3)],
    ),
    "siblings": (
        graph(cut("a, b") + cut("c, d") + "y = Add(a, d) z = Sub(b, c)", "y z", s=[3, 3]),
        {"Split": 1, "Add": 1, "Sub": 1},
        [(3, 3)],
    ),
    "split-concat": (
        graph(cut("a, b, z") + f"y = {CAT} (a, b)", "y z", s=[1, 2, 3]),
        {"Split": 1},
        [(3, 3)],
    ),
    "concat-split": (
        graph(f"n = Neg(x) c = {CAT} (n, x, x) " + cut("y, z", data="c"), "y z", s=[6, 12]),
        {"Neg": 1, "Concat": 1},
        [],
    ),
    "slices": (
        graph(
            "z = Slice(x, two, end, one) y = Gather <axis = 1> (x, head)",
            "y z",
            two=[2],
            end=[END],
            one=[1],
            head=[0, 1],
        ),
        {"Split": 1},
        [(2, 4)],
    ),
    "rest": (
        graph(
            "n = Shape <start = 1> (x) r = Sub(n, two) s = Concat <axis = 0> (two, r) "
            + cut("y, z"),
            "y z",
            "float[2, n] x",
            two=[2],
        ),
        {"SplitV": 1},
        [(2, -1)],
    ),
    "constants": (
        graph(cut("a, z", data="w") + "y = Add(x, a)", "y z", w=noise(2, 8), s=[6, 2]),
        {"Add": 1, "Identity": 1},
        [],
    ),
    "hoist": (
        graph(cut("a, b") + "y = Relu(a) z = Relu(b)", "y z", s=[2, 4]),
        {"Relu": 1, "Split": 1},
        [(2, 4)],
    ),
}


@pytest.mark.parametrize("rule", CASES)
def test_a_rule_fires_and_can_be_skipped(rule):
    source, nodes, sizes = CASES[rule]
    model, report = optimized(source, (2, 6))
    assert rule in report.fired
    assert sizes_in(model) == sizes
    assert nodes is None or ops(model) == nodes
    assert rule not in optimized(source, (2, 6), skip=[rule])[1].fired


@pytest.mark.parametrize("target", ["standard", "custom"])
@pytest.mark.parametrize("rule", CASES)
def test_a_rule_serves_every_target(rule, target):
    source, _, sizes = CASES[rule]
    assert sizes_in(optimized(sv.convert(source, target), (2, 6), target=target)[0]) == sizes


def test_an_unknown_rule_is_refused():
    with pytest.raises(sv.UsageError, match="the rules are"):
        sv.optimize(CASES["hoist"][0], skip=["hoisting"])


def test_one_used_piece_is_a_slice_even_past_the_rest():
    source = sv.SplitV([1, -1, 2, 1], 0, 4).to_model(["n"], target="standard")
    del source.graph.output[3], source.graph.output[:2]
    assert ops(optimized(source, (4,), (9,))[0]) == {"Slice": 1}


@pytest.mark.parametrize(("width", "op_type"), [(1, "Split"), (64, "Slice")])
def test_a_narrow_piece_of_many_rows_is_not_sliced(width, op_type):
    source = graph(cut("y, z"), inputs=f"float[n, {2 * width}] x", s=[width, width])
    assert ops(optimized(source, (2, 2 * width))[0]) == {op_type: 1}


def test_open_ended_slices_become_the_rest():
    source = graph(
        "y = Slice(x, zero, two, one) z = Slice(x, two, back, one) w = Slice(x, back, end, one)",
        "y z w",
        "float[2, n] x",
        **{"zero": [0], "one": [1], "two": [2], "back": [-3], "end": [END]},
    )
    model, report = optimized(source, (2, 5), (2, 9))
    assert sizes_in(model) == [(2, -1, 3)]
    assert "is now an error" in str(report)
    assert "match" in sv.verify(source, model)


def test_scalar_gathers_keep_their_rank():
    body = " ".join(f"{y} = Gather <axis = -1> (x, {y}i)" for y in "yzw")
    source = graph(body, "y z w", "float[2, 3] x", rank=1, yi=0, zi=1, wi=-1)
    assert ops(optimized(source, (2, 3))[0]) == {"Split": 1, "Squeeze": 3}


@pytest.mark.parametrize(("start", "step"), [(3, 1), (1, 1), (2, 2)])
def test_slices_with_gaps_overlaps_or_steps_stay(start, step):
    source = graph(
        "y = Slice(x, zero, two, one) z = Slice(x, start, end, one, step)",
        "y z",
        **{"zero": [0], "one": [1], "two": [2], "start": [start], "end": [END], "step": [step]},
    )
    assert ops(optimized(source, (2, 6))[0]) == {"Slice": 2}


def test_sizes_computed_from_another_tensor_are_not_the_rest():
    source = graph(
        "n = Shape <start = 1> (o) r = Sub(n, two) s = Concat <axis = 0> (two, r) " + cut("y, z"),
        "y z",
        "float[2, n] x, float[2, m] o",
        two=[2],
    )
    assert "not simply" in reasons(optimized(source, (2, 6))[1], "rest")


def test_a_split_by_the_lengths_of_what_was_joined():
    source = graph(
        f"""p = Neg(x) q = Neg(o) c = {CAT} (p, q) n = Shape <start = 1> (x) m = Shape <start = 1> (o)
        s = Concat <axis = 0> (n, m) """
        + cut("y, z", data="c"),
        "y z",
        "float[2, n] x, float[2, m] o",
    )
    assert ops(optimized(source, (2, 6))[0]) == {"Neg": 2}


def test_dimensions_of_one_name_are_not_taken_for_equal():
    source = graph(
        f"""c = {CAT} (x, o) n = Shape <start = 1> (x) m = Shape <start = 1> (o)
        s = Concat <axis = 0> (m, n) """
        + cut("y, z", data="c"),
        "y z",
        "float[2, dynamic] x, float[2, dynamic] o",
    )
    assert_equivalent(source, sv.optimize(source), {"x": noise(2, 3), "o": noise(2, 5)})


def test_a_scaling_that_onnxruntime_fuses_is_not_hoisted():
    body = cut("a, b") + "p = Mul(a, k) q = Mul(b, k) y = MatMul(p, w) z = MatMul(q, w)"
    source = graph(body, "y z", s=[3, 3], k=np.float32(2), w=noise(3, 3))
    assert "folds this scaling" in reasons(optimized(source, (2, 6), atol=1e-5)[1], "hoist")


def test_a_detector_head():
    source = graph(
        f"""a = Neg(x) b = Relu(x) c = {CAT} (a, b) d = {CAT} (b, a) e = Reshape(c, flat)
        f = Reshape(d, flat) h = Concat <axis = 2> (e, f) """
        + cut("y, z", data="h"),
        "y z",
        "float[n, 2, 3, 3] x",
        rank=3,
        flat=[0, 4, -1],
        s=[2, 2],
    )
    model, report = optimized(source, (2, 2, 3, 3))
    assert (ops(model)["Split"], ops(model)["Concat"]) == (0, 2)
    assert report.after.bytes_copied < report.before.bytes_copied


def test_a_value_read_by_a_subgraph_is_kept():
    source = graph(
        cut("a, t")
        + cut("y, z", "u", "t")
        + """w = If (go) <then_branch = p () => (float[?, ?] r) { r = Relu(t) },
                          else_branch = q () => (float[?, ?] r) { r = Relu(a) }>""",
        "y z w",
        s=[2, 4],
        u=[1, 3],
        go=True,
    )
    model, report = optimized(source, (2, 6))
    assert sizes_in(model) == [(2, 4), (1, 3)]
    assert "other readers" in reasons(report, "nested")


def test_overridable_weights_are_not_folded():
    source = graph(cut("y, z", data="w"), "y z", "float[2, 6] w", w=noise(2, 6), s=[2, 4])
    model, report = optimized(source, ())
    assert "override" in reasons(report, "constants")
    assert_equivalent(source, model, {"w": noise(2, 6, seed=3)})


def test_large_shared_weights_are_not_doubled():
    source = graph(cut("y, z", data="w") + "v = Neg(w)", "y z v", w=noise(200, 200), s=[50, 150])
    assert "stored twice" in reasons(optimized(source, (2, 6))[1], "constants")


@pytest.mark.parametrize(
    ("first", "second", "hoists"),
    [
        ("y = LeakyRelu <alpha = 0.1> (a)", "z = LeakyRelu <alpha = 0.2> (b)", False),
        ("y = Softmax(a)", "z = Softmax(b)", False),
        ("y = Sub(a, k)", "z = Sub(k, b)", False),
        ("y = Add(a, column)", "z = Add(b, column)", False),
        ("y = Div(k, a)", "z = Div(row, b)", True),
        ("y = Clip(a, , k)", "z = Clip(b, , k)", True),
        ("y = Clip(a, k)", "z = Clip(b, , k)", False),
        ("p = Sigmoid(a) y = Mul(a, p)", "q = Sigmoid(b) z = Mul(q, b)", True),
    ],
)
def test_only_the_same_elementwise_op_is_hoisted(first, second, hoists):
    weights = {"k": np.float32(0.3), "row": noise(4), "column": noise(2, 1), "s": [2, 4]}
    source = graph(f"{cut('a, b')} {first} {second}", "y z", **weights)
    assert ("hoist" in optimized(source, (2, 6), atol=1e-6)[1].fired) == hoists


def recommender(layer, widths=(3, 1, 4, 2), shape="batch", rank=2, odd_one=None):
    weights, body = {"s": list(widths)}, ""
    for k, width in enumerate(widths):
        weights |= {f"w{k}": noise(width, 8, seed=k), f"b{k}": noise(8, seed=k)}
        weights[f"t{k}"] = weights[f"w{k}"].T
        body += layer.replace("#", str(k)) + f" r{k} = {'Tanh' if k == odd_one else 'Relu'}(h{k}) "
    names = [", ".join(f"{letter}{k}" for k in range(len(widths))) for letter in "pr"]
    body = cut(names[0], axis=-1) + body + f"y = Concat <axis = -1> ({names[1]})"
    return graph(body, inputs=f"float[{shape}, {sum(widths)}] x", rank=rank, **weights)


GEMM = "h# = Gemm <transB = 1> (p#, t#, b#)"


@pytest.mark.parametrize("target", TARGETS)
def test_small_gemms_are_grouped(target):
    model, report = optimized(recommender(GEMM), (1, 10), (5, 10), atol=1e-5, target=target)
    assert ops(model) == {"Gemm": 1, "Relu": 1}
    assert "NaN" in str(report)


def test_matmuls_of_any_rank_are_grouped_up_to_a_different_activation():
    source = recommender("m# = MatMul(p#, w#) h# = Add(b#, m#)", shape="2, n", rank=3, odd_one=2)
    assert sizes_in(optimized(source, (2, 3, 10), atol=1e-5)[0]) == [(4, 4, 2)]


def test_groups_are_smaller_for_larger_batches():
    source = recommender(GEMM, widths=[8] * 40)
    gemms = [
        ops(optimized(source, (2, 320), atol=1e-5, shapes={"x": (batch, 320)})[0])["Gemm"]
        for batch in (1, 1024)
    ]
    assert 1 < gemms[0] < gemms[1] < 40


def test_a_scaled_gemm_is_not_grouped():
    source = recommender("h# = Gemm <alpha = 2.0> (p#, w#, b#)")
    assert "scales" in reasons(optimized(source, (2, 10), atol=1e-5)[1], "group-matmuls")


def test_measuring_reports_what_it_timed():
    step = sv.passes.OptimizePass(measure=True)
    source = recommender(GEMM)
    model = files.to_proto(step(files.load(source)).model)
    assert "measured group-matmuls" in str(step.report)
    assert ("is kept" in str(step.report)) == (ops(model)["Gemm"] == 1)
    assert_equivalent(source, model, {"x": noise(2, 10)}, atol=1e-5)


def convolution(sizes, kernel=1, extra=""):
    names = " ".join(f"y{k}" for k in range(len(sizes)))
    body = "c = Conv(x, w, b) g = Sigmoid(c) h = Mul(c, g) " + cut(
        names.replace(" ", ", "), data="h"
    )
    weights = {"w": noise(sum(sizes), 16, kernel, kernel), "b": noise(sum(sizes)), "s": sizes}
    return graph(body, f"{names} {extra}", "float[1, 16, 4, 4] x", rank=4, **weights)


def test_a_split_is_pushed_up_through_a_convolution():
    model, _ = optimized(convolution([16, 32]), (1, 16, 4, 4), atol=1e-4)
    assert ops(model) == {"Conv": 2, "Sigmoid": 2, "Mul": 2}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (convolution([2] * 16, kernel=3), "many small layers"),
        (convolution([58, 58]), "no faster"),
        (convolution([16, 16], extra="h"), "other readers"),
    ],
)
def test_pushing_up_declines_where_it_would_lose(source, words):
    assert words in reasons(optimized(source, (1, 16, 4, 4), atol=1e-4)[1], "push-up")


@pytest.mark.parametrize("layer", ["h = Gemm(x, w, b)", "m = MatMul(x, w) h = Add(m, b)"])
def test_a_split_is_pushed_up_through_a_matrix_given_enough_rows(layer):
    weights = {"w": noise(64, 512), "b": noise(512), "s": [256, 256]}
    source = graph(
        f"{layer} r = Relu(h) " + cut("y, z", data="r"), "y z", "float[n, 64] x", **weights
    )
    assert "--shape" in reasons(optimized(source, (2, 64), atol=1e-4)[1], "push-up")
    assert sizes_in(optimized(source, (2, 64), atol=1e-4, shapes={"x": (512, 64)})[0]) == []


def shuffle_net(units, ending):
    weights = {
        "grouped": [-1, 2, 8, 3, 3],
        "flat": [-1, 16, 3, 3],
        "s": [8, 8],
        "last": noise(4, 16, 1, 1),
    }
    weights |= {"deep": noise(16, 1, 3, 3), "bias": noise(16)}
    body = "a0 = Neg(x) c0 = Relu(x) "
    for k in range(units + 1):
        body += f"""j{k} = {CAT} (a{k}, c{k}) g{k} = Reshape(j{k}, grouped)
            t{k} = Transpose <perm = [0, 2, 1, 3, 4]> (g{k}) s{k} = Reshape(t{k}, flat) """
        if k < units:
            weights[f"w{k}"] = noise(8, 8, 1, 1, seed=k) / 3
            body += cut(f"a{k + 1}, b{k}", data=f"s{k}") + f"c{k + 1} = Conv(b{k}, w{k}) "
    return graph(
        body + ending.replace("#", str(units)), inputs="float[n, 8, 3, 3] x", rank=4, **weights
    )


@pytest.mark.parametrize("units", [1, 2, 5])
@pytest.mark.parametrize(
    ("ending", "gathers"),
    [
        ("d = Conv <group = 16> (s#, deep, bias) r = Relu(d) y = Conv(r, last)", 0),
        ("y = Softmax <axis = 1> (s#)", 1),
    ],
)
def test_shuffles_are_folded_into_the_weights(units, ending, gathers):
    model, report = optimized(shuffle_net(units, ending), (2, 8, 3, 3), atol=1e-4)
    assert (ops(model)["Transpose"], ops(model)["Gather"]) == (0, gathers)
    assert report.after.bytes_copied < report.before.bytes_copied


def test_the_kernel_stays_out_of_a_quantised_group():
    source = graph(
        """q = QuantizeLinear(x, k) d = DequantizeLinear(q, k) """
        + cut("a, b", data="d")
        + "p = QuantizeLinear(a, k) r = QuantizeLinear(b, k) y = DequantizeLinear(p, k) z = DequantizeLinear(r, k) "
        + cut("v, w"),
        "y z v w",
        k=np.float32(0.1),
        s=[2, 4],
    )
    model, report = optimized(source, (2, 6), target="custom")
    assert (ops(model)["Split"], ops(model)["SplitV"]) == (1, 1)
    assert "QDQ" in reasons(report, "kernel")
    assert ops(sv.optimize(source, "custom", skip=["kernel"]))["SplitV"] == 0


def test_the_kernel_stays_out_from_between_transposes():
    source = graph(
        "t = Transpose(x) " + cut("a, b", data="t", axis=0) + "y = Transpose(a) z = Transpose(b)",
        "y z",
        s=[2, 4],
    )
    assert "Transposes" in reasons(optimized(source, (2, 6), target="custom")[1], "kernel")


def test_a_forwarded_value_is_not_hidden_by_a_body_input_of_its_name():
    source = graph(
        cut("a, b")
        + f"""j = {CAT} (a, b) n = Neg(x)
        y = Loop (trips, "", n) <body = step (int64 k, bool go, float[2, 6] x) => (bool on, float[2, 6] sum) {{
          on = Identity(go) sum = Add(x, j) }}>""",
        s=[2, 4],
        trips=3,
    )
    assert sizes_in(optimized(source, (2, 6))[0]) == []


def test_an_activation_of_several_nodes_is_hoisted():
    gelu = "d# = Div(p#, k) e# = Erf(d#) f# = Add(e#, k) m# = Mul(p#, f#) y# = Mul(m#, k) "
    body = cut("p0, p1") + gelu.replace("#", "0") + gelu.replace("#", "1")
    weights = {"s": [2, 4], "k": np.float32(1.5)}
    assert ops(optimized(graph(body, "y0 y1", **weights), (2, 6), atol=1e-6)[0])["Erf"] == 1
    assert ops(optimized(graph(body, "y0 y1 e1", **weights), (2, 6), atol=1e-6)[0])["Erf"] == 2


def test_a_shuffle_whose_shapes_are_computed():
    source = graph(
        f"""p = Neg(x) c = {CAT} (p, x) n = Shape <end = 1> (c) u = Concat <axis = 0> (n, grouped)
        v = Concat <axis = 0> (n, flat) g = Reshape(c, u) t = Transpose <perm = [0, 2, 1, 3, 4]> (g)
        h = Reshape(t, v) {cut("a, b", data="h")} y = Conv(a, w) z = Conv(b, w)""",
        "y z",
        "float[n, 8, 3, 3] x",
        rank=4,
        **{"grouped": [2, 8, 3, 3], "flat": [16, 3, 3], "s": [8, 8], "w": noise(4, 8, 1, 1)},
    )
    assert not ops(optimized(source, (2, 8, 3, 3), atol=1e-4)[0]).keys() & {"Shape", "Transpose"}


@pytest.mark.parametrize("target", [[2, -1, 512], [2, 64, -1]])
def test_a_split_is_pushed_up_past_the_reshape_after_a_gemm(target):
    body = "h = Gemm(x, w, b) r = Reshape(h, target) " + cut("y, z", data="r", axis=2)
    weights = {"w": noise(64, 512), "b": noise(512), "s": [128, 384], "target": target}
    source = graph(body, "y z", "float[128, 64] x", rank=3, **weights)
    assert sizes_in(optimized(source, (128, 64), atol=1e-4)[0]) == []
