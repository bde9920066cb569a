import numpy as np
import onnx
import pytest
from graphs import noise, ops, stock_session
from onnxruntime import quantization
from promise import spoilt
from ranking_graphs import COUNT, ranked, ranker, request, shapes_made_by, weight_shapes
from rewrites import CAT, reasons

LAYER = f"x = {CAT} (user, item) y = Gemm(x, w, b)"
W, B = noise(64, 48), noise(48)


def test_the_repeated_piece_is_multiplied_once():
    source = ranker(COUNT + LAYER, w=W, b=B)
    model, _ = ranked(source, spoilt(request(source, 3)))
    assert ops(model) == {"Gemm": 2}
    assert shapes_made_by(model, "Gemm") == [("n", 48), (1, 48)]


def test_one_candidate_is_not_worth_a_second_product():
    _, report = ranked(ranker(COUNT + LAYER, w=W, b=B), shapes={"item": (1, 32)})
    assert "split-weights" not in report.fired


def test_pieces_of_unequal_length_are_still_refused():
    body = COUNT + f"x = {CAT} (user, other) y = Gemm(x, w, b)"
    inputs = "float[1, 32] own, float[n, 32] item, float[m, 32] other"
    source = ranker(body, inputs, w=noise(64, 256), b=noise(256))
    assert ranked(source)[1].fired["split-weights"] == 1
    assert "checks its inputs' rows" in reasons(
        ranked(source, target="portable")[1], "split-weights"
    )


def test_experts_are_seen_through_reshapes_norms_and_inner_concats():
    body = f"""u = Unsqueeze(user, one) i = Unsqueeze(item, one) s = {CAT} (i, u)
        normed = BatchNormalization(s, two, two, two, two) f = Flatten(normed) x = {CAT} (f, item)
        n = BatchNormalization(x, all, all, all, all) p = MatMul(n, w) q = Gemm <transB = 1> (n, v)
        y = Add(p, q)"""
    statistics = {"two": abs(noise(2)) + 1, "all": abs(noise(96)) + 1}
    source = ranker(COUNT + body, w=noise(96, 48), v=noise(48, 96), **statistics)
    model, _ = ranked(source, spoilt(request(source, 3)))
    assert weight_shapes(model) == [(32, 48), (32, 48), (64, 48), (64, 48)]
    assert {"BatchNormalization", "Expand"}.isdisjoint(ops(model))


def test_a_constant_piece_joins_the_bias():
    body = COUNT.replace("own", "row") + LAYER
    model, _ = ranked(ranker(body, "float[n, 32] item", row=noise(1, 32), w=W, b=B))
    assert ops(model) == {"Gemm": 1}


def test_shared_weights_are_not_stored_twice():
    body = COUNT + LAYER.replace("y =", "h =") + " y = Gemm <transB = 1> (h, w)"
    source = ranker(body, w=noise(64, 512), b=noise(512))
    assert "stored twice" in reasons(ranked(source)[1], "split-weights")


def test_sums_over_fields_split():
    body = f"""u = Reshape(user, fields) i = Reshape(item, fields) s = {CAT} (u, i) q = Mul(s, s)
        a = ReduceSum <keepdims = 0> (s, one) c = ReduceSum <keepdims = 0> (q, one) y = Sub(a, c)"""
    source = ranker(COUNT + body, fields=[-1, 8, 4])
    model, _ = ranked(source, spoilt(request(source, 3)))
    assert shapes_made_by(model, "ReduceSum") == [("n", 4), ("n", 4), (1, 4), (1, 4)]
    assert "Expand" not in ops(model)


def compared(table, weights):
    """Without a table, the two vectors are inputs."""
    body = f"d = Sub(a, c) x = {CAT} (a, c, d) y = MatMul(x, w)"
    if table is None:
        return ranker(body, "float[n, 32] a, float[n, 32] c", w=weights)
    body = "a = Gather(table, p) c = Gather(table, q) " + body
    return ranker(body, "int64[n] p, int64[n] q", table=table, w=weights)


def test_a_difference_merges_into_the_weights_of_its_terms():
    model, _ = ranked(compared(noise(5, 32), noise(96, 48)))
    assert "Sub" not in ops(model)
    assert (64, 48) in weight_shapes(model)


def test_a_difference_stays_where_it_may_be_infinite_or_outweighs_its_terms():
    weights, table = noise(96, 48), noise(5, 32)
    heavy = weights * np.float32([1, 1, 1e4]).repeat(32)[:, None]
    infinite = np.where(table > 2, np.float32("inf"), table)
    for source in (compared(None, weights), compared(infinite, weights), compared(table, heavy)):
        assert "Sub" in ops(ranked(source, spoilt(request(source, 3)))[0])


@pytest.mark.parametrize(("candidates", "products"), [(2, [("n", 50, 16)]), (1024, [(16, 50, 40)])])
def test_attention_takes_the_form_that_suits_the_candidates(candidates, products):
    body = """k = Gather(table, user) short = Gather(table, item) q = Expand(short, keys)
        d = Sub(q, k) p = Mul(q, k) x = Concat <axis = 2> (q, k, d, p) h = MatMul(x, w) y = Add(h, b)"""
    weights = {"table": noise(5, 16), "keys": [1, 50, 1], "w": noise(64, 40), "b": noise(40)}
    source = ranker(COUNT + body, "int64[1, 50] own, int64[n, 1] item", rank=3, **weights)
    model, _ = ranked(source, shapes={"item": (candidates, 1)})
    assert [shape for shape in shapes_made_by(model, "Mul") if len(shape) == 3] == products
    assert "Sub" not in ops(model)


@pytest.mark.parametrize(("largest", "left"), [(2, {}), (1e4, {"Mul": 2, "Add": 2})])
def test_scales_join_the_weights_unless_they_bring_unlike_columns_to_one_size(largest, left):
    body = f"c = {CAT} (user, item) d = Sub(c, mean) x = Div(d, sizes) y = Gemm(x, w, b)"
    sizes = np.geomspace(1, largest, 64, dtype=np.float32)
    source = ranker(COUNT + body, mean=sizes / 4, sizes=sizes, w=noise(64, 256), b=noise(256))
    assert ops(ranked(source, spoilt(request(source, 3)))[0]) == {"Gemm": 2} | left


def test_a_layer_that_adds_a_worked_out_row_is_split_too():
    body = COUNT + f"x = {CAT} (user, item) y = Gemm(x, w, row)"
    source = ranker(body, "float[1, 32] own, float[n, 32] item, float[1, 48] row", w=W)
    assert ops(ranked(source)[0]) == {"Gemm": 2}


@pytest.mark.parametrize(("name", "is_merged"), [("n", True), ("m", False)])
def test_an_expand_to_another_inputs_rows_is_seen_through_if_they_have_one_name(name, is_merged):
    body = """k = Gather(table, user) short = Gather(table, other) to = Concat <axis = 0> (rows, keys)
        q = Expand(short, to) d = Sub(q, k) x = Concat <axis = 2> (q, k, d) y = MatMul(x, w)"""
    inputs = f"int64[1, 50] own, int64[n, 1] item, int64[{name}, 1] other"
    source = ranker(COUNT + body, inputs, 3, table=noise(5, 16), keys=[50, 16], w=noise(48, 40))
    products = shapes_made_by(ranked(source)[0], "MatMul")
    assert (products == [("n", 1, 40), (1, 50, 40)]) == is_merged


def test_quantizing_a_split_layer_does_no_harm(tmp_path):
    body = f"c = {CAT} (user, item) x = Div(c, sizes) y = Gemm(x, w, b)"
    sizes = np.resize(np.float32([1, 1, 1, 1000]), 64)
    source = ranker(COUNT + body, sizes=sizes, w=noise(64, 256), b=noise(256))
    feeds = {name: array * sizes[:32] for name, array in request(source, 64).items()}
    model, report = ranked(source)
    (expected,), errors = stock_session(source).run(None, feeds), []
    for each in (source, model):
        quantization.quantize_dynamic(each, tmp_path / "small.onnx")
        (found,) = stock_session(onnx.load(tmp_path / "small.onnx")).run(None, feeds)
        errors.append((found - expected).std())
    assert report.fired["split-weights"]
    assert 0 < errors[1] < 1.5 * errors[0]
