import numpy as np
import onnx
import pytest
from graphs import TARGETS, assert_equivalent, both_sessions, noise, ops, parse
from promise import assert_keeps_promise
from rewrites import GEMM, STYLES, batched, each, graph, optimized, reasons, recommender

import splitv_onnx as sv
from splitv_onnx import files

EVERY_TARGET = [*TARGETS, "portable"]


def lookups(rows, widths=(4,), to=7, opset=18, tail="y = Identity(all)", dtype=np.float32, **more):
    """A float column of ids for each table, and the rows side by side."""
    count = len(rows)
    weights = {"sizes": [1] * count, **more}
    for k, length in enumerate(rows):
        weights[f"t{k}"] = (20 * noise(length, widths[k % len(widths)], seed=k)).astype(dtype)
    split = (
        "Split <axis = 1> (x, sizes)"
        if opset > 12
        else f"Split <axis = 1, split = {[1] * count}> (x)"
    )
    row = {np.float32: "Identity(g#)", np.float16: "Cast <to = 1> (g#)"}.get(
        dtype, "DequantizeLinear(g#, s#)"
    )
    weights |= {f"s{k}": np.float32(k + 0.1) for k in range(count * (dtype == np.int8))}
    body = f"""{each(count, "p#", ", ")} = {split}
        {each(count, f"i# = Cast <to = {to}> (p#) g# = Gather(t#, i#) r# = {row}")}
        all = Concat <axis = 2> ({each(count, "r#", ", ")}) {tail}"""
    return graph(body, inputs=f"float[batch, {count}] x", rank=3, opset=opset, **weights)


def every_id(rows):
    """Each table's ids from -rows up to rows, side by side."""
    steps = np.arange(2 * max(rows))[:, None]
    return {"x": (steps % (2 * np.array(rows)) - rows).astype(np.float32)}


def rewritten(source, target="standard", **settings):
    step = sv.passes.OptimizePass(target, **settings)
    return files.to_proto(step(files.load(source)).model), step.report


@pytest.mark.parametrize("target", EVERY_TARGET)
@pytest.mark.parametrize("rows", [[5] * 32, [2100] * 32, [3, 9, 4, 1] * 8])
@pytest.mark.parametrize(("to", "opset"), [(7, 18), (6, 13), (7, 9)])
def test_an_id_wraps_in_its_own_table_and_never_reads_a_neighbour(rows, to, opset, target):
    source = lookups(rows, to=to, opset=opset)
    model, report = rewritten(source, target, shapes={"x": (1, 32)})
    assert ops(model)["Gather"] + ops(model)["SplitGather"] <= 2
    assert report.is_exact
    assert_equivalent(source, model, every_id(rows), {"x": np.zeros((0, 32), np.float32)})
    for session in both_sessions(model):
        for lane in (0, 5, 31):
            for bad in (rows[lane], -rows[lane] - 1, 2 * rows[lane], -sum(rows), 2**31 - 2**7):
                ids = np.zeros((2, 32), np.float32)
                ids[1, lane] = bad
                with pytest.raises(Exception, match=r"out of|outside"):
                    session.run(None, {"x": ids})


@pytest.mark.parametrize("target", ["standard", "custom"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_interleaved_widths_fall_into_groups(dtype, target):
    rows = [4, 7, 5] * 8
    source = lookups(rows, widths=(2, 8), dtype=dtype)
    model, report = rewritten(source, target, shapes={"x": (1, 24)})
    assert sum(ops(model).values()) < 25
    assert report.is_exact
    assert_equivalent(source, model, every_id(rows))


def test_the_next_layer_takes_the_order_of_the_groups():
    source = lookups([6] * 24, widths=(2, 8), tail="y = MatMul(all, w)", w=noise(120, 3))
    model, report = rewritten(source, shapes={"x": (1, 24)})
    (concat,) = (node for node in model.graph.node if node.op_type == "Concat")
    assert (len(concat.input), report.is_exact) == (2, False)
    assert_equivalent(source, model, every_id([6] * 24), atol=1e-4)


@pytest.mark.parametrize("target", ["standard", "custom"])
def test_no_table_is_stored_twice(target):
    source = lookups([2000] * 12, tail="other = ReduceMax(t3) y = Add(all, other)")
    next(node for node in source.graph.node if "t1" in node.input).input[0] = "t0"
    source.graph.initializer.remove(next(t for t in source.graph.initializer if t.name == "t1"))
    model, _ = rewritten(source, target, shapes={"x": (1, 12)})
    floats = [tensor.dims for tensor in model.graph.initializer if tensor.data_type == 1]
    assert (len(floats), sum(map(np.prod, floats))) == (2, 11 * 2000 * 4)
    assert_equivalent(source, model, every_id([2000] * 12))


def test_lookups_are_batched_with_no_shape_and_described():
    model, report = rewritten(lookups([100] * 26, widths=(16,)), "auto")
    assert "batch: 26 branches of Split, Cast, Gather now run as one, into" in str(report)
    assert not model.functions


def test_dense_columns_pass_through_the_fused_node():
    body = f"""{each(6, "p#", ", ")} = Split <axis = 1> (x, sizes)
        {each(4, "i# = Cast <to = 7> (p#) g# = Gather(t#, i#) r# = Flatten(g#)")}
        y = Concat <axis = 1> (r0, p4, r1, r2, p5, r3)"""
    tables = {f"t{k}": noise(5, 2 + k) for k in range(4)}
    source = graph(body, inputs="float[batch, 7] x", sizes=[1, 1, 1, 1, 2, 1], **tables)
    model, _ = rewritten(source, "custom")
    assert ops(model) == {"SplitGather": 1}
    assert_equivalent(source, model, every_id([5] * 7))


@pytest.mark.parametrize("pool", ["ReduceSum", "ReduceMean", "ReduceMax"])
def test_bags_of_a_fixed_length_are_pooled_in_the_fused_node(pool):
    body = f"""{each(3, "p#", ", ")} = Split <axis = 1> (x, sizes)
        {each(3, f"g# = Gather(t#, p#) r# = {pool} <keepdims = 0> (g#, one)")}
        y = Concat <axis = 1> (r0, r1, r2)"""
    tables = {f"t{k}": noise(5, 2 + k) for k in range(3)}
    source = graph(body, inputs="int64[batch, 9] x", sizes=[2, 3, 4], one=[1], **tables)
    model, _ = rewritten(source, "custom")
    assert ops(model) == {"SplitGather": 1}
    assert_equivalent(source, model, {"x": np.arange(27).reshape(3, 9) % 10 - 5}, atol=1e-6)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("target", "opset"), [*((t, 18) for t in EVERY_TARGET), ("standard", 9)])
def test_separate_inputs_must_still_agree_in_length(target, opset, style):
    body = (
        each(12, "g# = Gather(t#, x#) r# = Neg(g#)")
        + f" y = Concat <axis = 1> ({each(12, 'r#', ', ')})"
    )
    tables = {f"t{k}": noise(5, 4, seed=k) for k in range(12)}
    source = graph(body, inputs=each(12, "int64[batch] x#", ", "), opset=opset, **tables)
    model, _ = batched(source, style, target)
    assert ops(model)["Gather"] <= 2
    feeds = {f"x{k}": (np.arange(3) + k) % 5 for k in range(12)}
    assert_equivalent(source, model, feeds, {name: ids[:0] for name, ids in feeds.items()})
    wrong = [
        {"x7": np.zeros(15, np.int64)},
        {"x1": np.zeros(2, np.int64), "x7": np.zeros(4, np.int64)},
    ]
    assert assert_keeps_promise(source, model, [feeds | odd for odd in wrong]) == 2


def test_inputs_that_only_a_sum_joins_may_broadcast():
    body = each(12, "r# = Relu(x#)") + f" y = Sum({each(12, 'r#', ', ')})"
    source = graph(body, inputs=each(12, "float[batch, 2] x#", ", "))
    feeds = {f"x{k}": noise(1 + 2 * (k % 2), 2, seed=k) for k in range(12)}
    assert_equivalent(source, batched(source)[0], feeds)


@pytest.mark.parametrize(
    ("style", "target"), [*((s, "standard") for s in STYLES), (None, "custom")]
)
def test_a_nan_stays_in_its_lane(style, target):
    source = recommender(GEMM.replace("h#", "m#") + " h# = Neg(m#)", widths=[3] * 12)
    source = onnx.parser.parse_model(onnx.printer.to_text(source).replace("Relu", "Abs"))
    model, report = batched(source, style, target)
    assert "group-matmuls" not in report.fired and "batch" in report.fired
    x = noise(4, 36)
    x[1, 4], x[2, 30] = np.nan, np.inf
    assert_equivalent(source, model, {"x": x}, atol=1e-5)


def test_lanes_with_their_rows_last_stay_so_up_to_the_next_layer():
    body = f"""{each(41, "p#", ", ")} = Split <axis = 1, num_outputs = 41> (x)
        {each(40, "r# = MatMul(p#, w#)")} j = Concat <axis = 1> ({each(40, "r#", ", ")}, p40)
        y = Gemm(j, v)"""
    weights = {f"w{k}": noise(2, 16, seed=k) for k in range(40)}
    source = graph(body, inputs="float[n, 82] x", v=noise(642, 3), **weights)
    model, report = batched(source, "columns")
    assert [node.op_type for node in model.graph.node][-3:] == ["Concat", "Transpose", "Gemm"]
    assert not report.is_exact
    assert_equivalent(source, model, {"x": noise(1, 82)}, {"x": noise(5, 82)}, atol=1e-4)


def test_ragged_layers_are_one_fused_node():
    model, _ = optimized(recommender(GEMM), (1, 10), (5, 10), atol=1e-5, target="custom")
    assert ops(model) == {"SplitMatMul": 1}


def test_bounds_for_each_lane_treat_a_nan_as_clip_does():
    body = f"""{each(12, "p#", ", ")} = Split <axis = 1, num_outputs = 12> (x)
        {each(12, "r# = Clip(p#, a#, b#)")} y = Concat <axis = 1> ({each(12, "r#", ", ")})"""
    bounds = {
        f"{name}{k}": noise(seed=k + 50 * i) for k in range(12) for i, name in enumerate("ab")
    }
    source = graph(body, inputs="float[batch, 12] x", **bounds)
    model, _ = batched(source)
    assert ops(model) == {"Max": 1, "Min": 1}
    assert_equivalent(
        source, model, {"x": np.vstack([noise(3, 12), np.full((1, 12), np.nan, "f")])}
    )


def test_experts_on_one_input_are_one_wide_layer():
    body = each(4, "h# = Gemm(x, w#, b#) r# = Relu(h#) s# = Unsqueeze(r#, one)")
    weights = {
        f"{n}{k}": noise(*s, seed=k) for k in range(4) for n, s in [("w", (6, 8)), ("b", (8,))]
    }
    source = graph(
        f"{body} y = Concat <axis = 1> (s0, s1, s2, s3)",
        "y",
        "float[n, 6] x",
        3,
        one=[1],
        **weights,
    )
    model, _ = optimized(source, (1, 6), (5, 6), atol=1e-5)
    assert ops(model) == {"MatMul": 1, "Add": 1, "Relu": 1, "Reshape": 1}


@pytest.mark.parametrize("unbind", ["Gather <axis = 1> (x, i#)", "Squeeze(p#, one)"])
def test_stacking_what_was_unbound_gives_it_back(unbind):
    body = f"""x = Relu(x0) p0, p1, p2 = Split <axis = 1, num_outputs = 3> (x)
        {each(3, f"u# = {unbind} s# = Unsqueeze(u#, one)")} c = Concat <axis = 1> (s0, s1, s2) y = Neg(c)"""
    source = graph(body, "y", "float[n, 3, m] x0", 3, one=[1], i0=0, i1=1, i2=2)
    assert ops(optimized(source, (2, 3, 4))[0]) == {"Relu": 1, "Neg": 1}


def test_the_shape_decides():
    """One wide tensor saves the nodes, and leaves the cache where its lanes did not."""
    lane = "s# = Mul(x, w#) t# = Sigmoid(s#) u# = ReduceSum(t#, one)"
    body = f"{each(8, lane)} y = Concat <axis = 1> ({each(8, 'u#', ', ')})"
    scales = {f"w{k}": np.float32(1 + k / 9) for k in range(8)}
    source = graph(body, "y", "float[n, 64] x", one=[1], **scales)
    fired = [
        rewritten(source, shapes=shapes)[1].fired["batch"]
        for shapes in ({"x": (1, 64)}, {"x": (4096, 64)}, {})
    ]
    assert fired == [1, 0, 0]


def test_the_report_says_what_stopped_the_lanes():
    body = f"""{each(4, "p#", ", ")} = Split <axis = 1, num_outputs = 4> (x)
        {each(4, "r# = Hardmax(p#)")} y = Concat <axis = 1> (r0, r1, r2, r3)"""
    _, report = optimized(graph(body, inputs="float[2, 8] x"), (2, 8))
    assert reasons(report, "batch") == "4 branches stop at Hardmax, which cannot be batched"


def test_tables_that_a_caller_may_override_stay():
    source = lookups([5] * 12)
    tables = [t for t in source.graph.initializer if t.name.startswith("t")]
    source.graph.input.extend(onnx.helper.make_tensor_value_info(t.name, 1, t.dims) for t in tables)
    model, report = rewritten(source)
    assert ops(model)["Gather"] == 12
    assert "may override" in reasons(report, "batch")


def test_lanes_in_a_branch_are_batched():
    lanes = f"""{each(8, "p#", ", ")} = Split <axis = 1, num_outputs = 8> (x)
        {each(8, "c# = Constant <value_float = #.5> () r# = Less(p#, c#) f# = Cast <to = 1> (r#)")}
        z = Concat <axis = 1> ({each(8, "f#", ", ")})"""
    source = parse(f"""g (float[n, 8] x, bool go) => (float[n, 8] y) {{
        y = If (go) <then_branch = a () => (float[n, 8] z) {{ {lanes} }},
                     else_branch = b () => (float[n, 8] z) {{ z = Neg(x) }}> }}""")
    model, _ = rewritten(source)
    assert ops(model)["Less"] == 1
    assert_equivalent(source, model, {"x": 4 * noise(3, 8), "go": np.array(True)})


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("target", "opset"), [("standard", 18), ("standard", 13), ("portable", 18)]
)
@pytest.mark.parametrize("weights", ["w#", "v#"], ids=["stored", "computed"])
def test_either_of_two_dynamic_lengths_may_be_zero(weights, target, opset, style):
    body = f"""{each(8, "p#", ", ")} = Split <axis = 2> (x, sizes)
        {each(8, f"v# = Mul(w#, scale) r# = MatMul(p#, {weights})")}
        y = Concat <axis = 2> ({each(8, "r#", ", ")})"""
    matrices = {f"w{k}": noise(3, 4, seed=k) for k in range(8)}
    inputs = "float[batch, steps, 24] x, float[3, 4] scale"
    source = graph(body, inputs=inputs, rank=3, opset=opset, sizes=[3] * 8, **matrices)
    model, _ = batched(source, style, target)
    # Rows last, two dynamic lengths would have to be told apart again.
    assert ops(model)["MatMul"] == (8 if (style, weights) == ("columns", "w#") else 1)
    rows = [(0, 2), (2, 0), (0, 0), (1, 1), (2, 5)]
    feeds = [{"x": noise(*lengths, 24), "scale": noise(3, 4)} for lengths in rows]
    assert_equivalent(source, model, *feeds, atol=1e-5)


@pytest.mark.parametrize("bounds", ["a#", ", a#"], ids=["lower", "upper"])
def test_a_clip_of_one_bound_still_makes_an_infinity_finite(bounds):
    body = f"""{each(8, "p#", ", ")} = Split <axis = 1, num_outputs = 8> (x)
        {each(8, f"r# = Clip(p#, {bounds})")} y = Concat <axis = 1> ({each(8, "r#", ", ")})"""
    source = graph(body, inputs="float[n, 8] x", **{f"a{k}": noise(seed=k) for k in range(8)})
    model, _ = batched(source)
    assert not ops(model)["Clip"]
    assert_equivalent(source, model, {"x": np.float32([[np.inf] * 8, [-np.inf] * 8])})


def test_slopes_for_each_lane_get_a_copy_of_a_shared_input():
    body = (
        each(8, "p# = PRelu(x, s#) r# = Tanh(p#)")
        + f" y = Concat <axis = 1> ({each(8, 'r#', ', ')})"
    )
    source = graph(body, inputs="float[n, 1] x", **{f"s{k}": noise(1, seed=k) for k in range(8)})
    model, _ = batched(source)
    assert ops(model)["PRelu"] == 1
    assert_equivalent(source, model, {"x": noise(5, 1)}, atol=1e-6)
