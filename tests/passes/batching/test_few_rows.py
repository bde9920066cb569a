"""A region keeps two forms behind an If, where one pays only on small requests."""

import numpy as np
import onnx
import pytest
from graphs import assert_equivalent, noise, ops, stock_session
from promise import assert_keeps_promise
from rewrites import each, graph, optimized

import splitv_onnx as sv
from splitv_onnx import cli

LANES, HIDDEN = 30, 64


def additive_model(first="f# = Gemm(p#, a#)", inputs=f"float[n, {LANES}] x", **more):
    """A network for each column, whose hidden layers together leave the cache."""
    lane = f"{first} g# = Relu(f#) h# = Gemm(g#, b#) i# = Relu(h#) r# = Gemm(i#, c#)"
    body = f"""{each(LANES, "p#", ", ")} = Split <axis = 1, num_outputs = {LANES}> (x)
        {each(LANES, lane)} y = Concat <axis = 1> ({each(LANES, "r#", ", ")})"""
    shapes = {"a": (1, HIDDEN), "b": (HIDDEN, HIDDEN), "c": (HIDDEN, 1)}
    weights = {
        f"{name}{k}": noise(*shape, seed=k) / 8
        for name, shape in shapes.items()
        for k in range(LANES)
    }
    return graph(body, inputs=inputs, **weights, **more)


def pair_products(fields=26, rows=200):
    """Each field has two tables, and all pairs of its rows go through a layer."""
    lane = """s# = Slice(x, k#, n#, k1) i# = Cast <to = 7> (s#)
        e# = Gather(t#, i#) l# = Gather(u#, i#)"""
    pairs = [(a, b) for a in range(fields) for b in range(a + 1, fields)]
    left, right = (", ".join(f"e{k}" for k in side) for side in zip(*pairs, strict=True))
    body = f"""{each(fields, lane)} a = Concat <axis = 1> ({left}) b = Concat <axis = 1> ({right})
        m = Mul(a, b) y = MatMul(m, w) z = Concat <axis = 1> ({each(fields, "l#", ", ")})"""
    weights = {"w": noise(16, 4)}
    for k in range(fields):
        weights |= {f"t{k}": noise(rows + k, 16, seed=k), f"u{k}": noise(rows + k, 1, seed=k)}
        weights |= {f"k{k}": [k], f"n{k}": [k + 1]}
    return graph(body, "y z", f"float[n, {fields}] x", 3, **weights)


def branches(model):
    (fork,) = (node for node in model.graph.node if node.op_type == "If")
    return {each.name: each.g for each in fork.attribute}


def work_in(branch):
    return sum(node.op_type != "Constant" for node in branch.node)


@pytest.mark.parametrize("shapes", [{}, {"x": (1, LANES)}])
def test_both_forms_answer_as_the_source_does(shapes):
    batches = [(rows, LANES) for rows in (0, 1, 2, 64, 3000)]
    model, report = optimized(additive_model(), *batches, atol=1e-5, shapes=shapes)
    forms = branches(model)
    assert work_in(forms["then_branch"]) < LANES < work_in(forms["else_branch"])
    assert "for small requests only" in str(report)


@pytest.mark.parametrize("settings", [{"target": "portable"}, {"provider": "cuda"}])
def test_other_runtimes_and_cards_get_one_form(settings):
    assert "If" not in ops(sv.optimize(additive_model(), **settings))


def test_the_form_for_few_rows_refuses_as_the_source_does():
    first = "q# = Add(p#, z) f# = Gemm(q#, a#)"
    source = additive_model(first, f"float[n, {LANES}] x, float[m, 1] z")
    model = sv.optimize(source, shapes={"x": (2, LANES), "z": (2, 1)})
    assert model != source
    good = [{"x": noise(2, LANES), "z": noise(rows, 1)} for rows in (1, 2)]
    assert_equivalent(source, model, *good, atol=1e-5)
    for each_model in (source, model):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            stock_session(each_model).run(None, {"x": noise(2, LANES), "z": np.ones((3, 1), "f")})


def test_what_pays_at_every_size_gets_no_second_form():
    body = f"""{each(3, "p#", ", ")} = Split <axis = 1, num_outputs = 3> (x)
        {each(3, "s# = Unsqueeze(p#, zero)")} y = Concat <axis = 0> (s0, s1, s2)"""
    source = graph(body, "y", "float[n, 768] x", 3, zero=[0])
    model, _ = optimized(source, (3, 768), shapes={"x": (4096, 768)})
    assert ops(model) == {"Reshape": 2, "Transpose": 1}


def test_lookups_with_several_results_keep_both_forms_and_their_refusals(tmp_path):
    source, before, after = pair_products(), tmp_path / "a.onnx", tmp_path / "b.onnx"
    onnx.save(pair_products(), before, save_as_external_data=True)
    assert not cli.main(["optimize", str(before), "-o", str(after)])
    model = onnx.load(after)
    assert len(branches(model)["then_branch"].output) == 3
    good = [np.float32(noise(rows, 26).clip(-1, 1) * 199) for rows in (0, 1, 500)]
    bad = [ids.copy() for ids in good[1:]]
    for ids in bad:
        ids[-1, 3] = 203
    assert assert_keeps_promise(source, model, [{"x": ids} for ids in good + bad]) == len(bad)
    on_disk = stock_session(str(after))
    for ids in good[1:]:
        wanted = stock_session(source).run(None, {"x": ids})
        np.testing.assert_array_equal(on_disk.run(None, {"x": ids})[1], wanted[1])


def test_large_tables_are_not_stored_twice():
    source = pair_products(rows=20_000)
    assert sv.optimize(source).ByteSize() < 1.01 * source.ByteSize()


def test_the_form_for_many_rows_is_as_quick_as_the_source():
    """In a branch, onnxruntime neither fuses Slices nor plans its memory by outer constants."""
    cuts = {f"{name}{k}": [k + step] for k in range(LANES) for step, name in enumerate("kn")}
    source = additive_model("s# = Slice(x, k#, n#, k1) f# = Gemm(s#, a#)", **cuts)
    del source.graph.node[0]
    many = branches(sv.optimize(source))["else_branch"]
    assert "Slice" not in {node.op_type for node in many.node}
    made = {name for node in many.node for name in node.output} | {t.name for t in many.initializer}
    assert {name for node in many.node for name in node.input} - made == {"x"}


def field_aware(fields=12):
    """Each field has a row for every other one, in a table of that one's."""
    pairs = [(a, b) for a in range(fields) for b in range(a + 1, fields)]
    products = " ".join(
        f"""l{a}_{b} = Gather <axis = 1> (e{b}, k{a}) r{a}_{b} = Gather <axis = 1> (e{a}, k{b})
        m{a}_{b} = Mul(l{a}_{b}, r{a}_{b}) s{a}_{b} = Unsqueeze(m{a}_{b}, one)"""
        for a, b in pairs
    )
    body = f"""{each(fields, "e# = Gather(t#, x)")} {products}
        j = Concat <axis = 1> ({", ".join(f"s{a}_{b}" for a, b in pairs)}) y = ReduceSum(j, one)"""
    weights = {f"t{k}": noise(500, 4, seed=k) for k in range(fields)}
    weights |= {f"k{k}": np.array(k) for k in range(fields)}
    return graph(body, "y", f"int64[n, {fields}] x", 3, one=[1], **weights)


def test_many_rows_do_not_trade_their_nodes_for_copies_of_like_cost():
    """Joining the lookups to cut them again was priced as a small gain, and took half as long again."""
    source = field_aware()
    model = sv.optimize(source)
    forms = branches(model)
    assert [n.op_type for n in forms["then_branch"].node].count("Mul") == 1
    many = [node.op_type for node in forms["else_branch"].node]
    assert many.count("Concat") == 1 and many[-1] == "Concat"
    ids = [np.random.default_rng(0).integers(-500, 500, (rows, 12)) for rows in (0, 1, 300)]
    requests = [{"x": each} for each in (*ids, ids[1] + 1000)]
    assert assert_keeps_promise(source, model, requests) == 1


def bilinear_pairs(fields=10):
    """The lookups go to a gate, and their pairs read both them and the gate's pieces."""
    pairs = [(a, b) for a in range(fields) for b in range(fields) if a != b]
    products = " ".join(
        f"h{a}_{b} = MatMul(e{a}, w{a}_{b}) m{a}_{b} = Mul(h{a}_{b}, g{b})" for a, b in pairs
    )
    body = f"""{each(fields, "e# = Gather(t#, x#)")} c = Concat <axis = 1> ({each(fields, "e#", ", ")})
        s = Hardmax(c) {each(fields, "g#", ", ")} = Split <axis = 1, num_outputs = {fields}> (s)
        {products} j = Concat <axis = 1> ({", ".join(f"m{a}_{b}" for a, b in pairs)})
        y = MatMul(j, top)"""
    weights = {f"t{k}": noise(50 + k, 16, seed=k) for k in range(fields)}
    weights |= {f"w{a}_{b}": noise(16, 16, seed=a * fields + b) for a, b in pairs}
    inputs = each(fields, "int64[n] x#", ", ")
    return graph(body, "y", inputs, top=noise(16 * len(pairs), 1), **weights)


def test_the_last_of_two_sinks_is_forked_alone_where_other_nodes_stand_between():
    source = bilinear_pairs()
    model = sv.optimize(source)
    forms = branches(model)
    assert work_in(forms["then_branch"]) < 20 < 90 < work_in(forms["else_branch"])
    good = [{f"x{k}": (np.arange(rows) * k) % 50 for k in range(10)} for rows in (0, 1, 2, 500)]
    bad = [good[1] | {"x3": np.array([53])}, good[2] | {"x3": good[1]["x3"]}]
    assert assert_keeps_promise(source, model, good + bad) == len(bad)
