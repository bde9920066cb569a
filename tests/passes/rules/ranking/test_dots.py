import numpy as np
import pytest
from graphs import noise, ops
from promise import spoilt
from ranking_graphs import COUNT, ranked, ranker, request, shapes_made_by
from rewrites import CAT, each

FIELDS = 6
LEFT, RIGHT = np.triu_indices(FIELDS, 1)
SUM = "p = Mul(l, r) y = ReduceSum <keepdims = 0> (p, last)"
ONE_BY_ONE = " ".join(
    f"p{k} = Mul(f{i}, f{j}) d{k} = ReduceSum <keepdims = 0> (p{k}, last)"
    for k, (i, j) in enumerate(zip(LEFT, RIGHT, strict=True))
)
SWAP = "Transpose <perm = [1, 0, 2]>"
SPELLINGS = {
    "concats": " ".join(
        f"{name} = {CAT} ({', '.join(f'f{k}' for k in side)})"
        for name, side in (("l", LEFT), ("r", RIGHT))
    )
    + SUM,
    "gathers": f"s = {CAT} ({each(FIELDS, 'f#', ', ')}) l = Gather <axis = 1> (s, left) "
    f"r = Gather <axis = 1> (s, right) {SUM}",
    "dynamo, with an einsum": f"""s = {CAT} ({each(FIELDS, "f#", ", ")}) t = {SWAP} (s)
        i = Unsqueeze(left, one) j = Unsqueeze(right, one) a = GatherND(t, i) c = GatherND(t, j)
        l = {SWAP} (a) r = {SWAP} (c) y = Einsum <equation = "npd,npd->np"> (l, r)""",
    "one by one": ONE_BY_ONE + f" y = {CAT} ({each(len(LEFT), 'd#', ', ')})",
}


def paired(spelling, rows="n"):
    inputs = each(FIELDS, f"float[{rows}, 1, 16] f#", ", ")
    return ranker(SPELLINGS[spelling], inputs, last=[2], left=LEFT, right=RIGHT)


@pytest.mark.parametrize("target", ["standard", "portable"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_all_pairs_are_one_matrix_product(spelling, target):
    source = paired(spelling)
    model, _ = ranked(source, spoilt(request(source, 3)), target=target)
    assert shapes_made_by(model, "MatMul") == [("n", FIELDS, FIELDS)]
    assert {"Mul", "ReduceSum"}.isdisjoint(ops(model))


def test_pairs_stay_apart_where_one_field_may_be_broadcast():
    assert "dot-products" not in ranked(paired("one by one", rows="n#"))[1].fired


def test_a_few_pairs_of_many_fields_are_left_alone():
    body = f"l = Gather <axis = 1> (x, left) r = Gather <axis = 1> (x, right) {SUM}"
    source = ranker(
        body, "float[n, 40, 16] x", last=[2], left=np.arange(20), right=np.arange(20, 40)
    )
    assert "dot-products" not in ranked(source)[1].fired


@pytest.mark.parametrize("keeps", [0, 1])
def test_a_weighted_sum_of_shared_vectors_is_a_matrix_product(keeps):
    body = f"p = Mul(x, past) y = ReduceSum <keepdims = {keeps}> (p, one)"
    source = ranker(body, "float[n, 20, 1] x, float[1, 20, 8] past", rank=2 + keeps)
    assert shapes_made_by(ranked(source, spoilt(request(source, 3)))[0], "MatMul") == [("n", 8)]


def test_two_towers_meet_in_a_matrix_product():
    source = ranker(COUNT + "p = Mul(user, item) y = ReduceSum(p, one)")
    model, _ = ranked(source, shapes={"item": (1024, 32)})
    assert ops(model) == {"Reshape": 1, "MatMul": 1}


def test_every_pair_by_broadcasting_is_a_matrix_product_and_its_triangle_is_picked():
    body = """l = Unsqueeze(x, one) r = Unsqueeze(x, two) p = Mul(l, r)
        s = ReduceSum <keepdims = 0> (p, last) f = Flatten(s) y = Gather <axis = 1> (f, places)"""
    places = np.flatnonzero(np.tri(12, k=-1)) - 144
    source = ranker(body, "float[n, 12, 16] x", two=[2], last=[3], places=places)
    model, _ = ranked(source, spoilt(request(source, 3)))
    assert shapes_made_by(model, "MatMul", "GatherElements") == [("n", 12, 12), ("n", 66)]


def test_weights_times_a_column_for_each_row_are_one_product():
    source = ranker("y = MatMul(w, x)", "float[n, 64, 1] x", rank=3, w=noise(32, 64))
    assert shapes_made_by(ranked(source, spoilt(request(source, 3)))[0], "Gemm") == [("n", 32)]


@pytest.mark.parametrize(("labels", "shape"), [("ihe", (64, 8, 6)), ("eih", (6, 64, 8))])
def test_experts_in_one_einsum_are_one_layer_which_then_splits(labels, shape):
    body = f'x = {CAT} (user, item) y = Einsum <equation = "ni,{labels}->nhe"> (x, w)'
    source = ranker(COUNT + body, rank=3, w=noise(*shape))
    model, _ = ranked(source, spoilt(request(source, 3)))
    assert shapes_made_by(model, "Gemm") == [("n", 48), (1, 48)]
