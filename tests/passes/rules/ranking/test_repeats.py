import numpy as np
import pytest
from graphs import noise, ops, stock_session
from promise import answer
from ranking_graphs import COUNT, ranked, ranker, request, shapes_made_by
from rewrites import CAT, each

import splitv_onnx as sv

IDS = "int64[1, 16] own, float[n, 32] item"
TOWER = COUNT + "e = Gather(table, user) s = ReduceSum <keepdims = 0> (e, one) h = MatMul(s, w) "
WEIGHTS = {"table": noise(5, 32), "w": noise(32, 32)}


def test_a_whole_tower_works_on_one_row():
    model, report = ranked(ranker(TOWER + "r = Relu(h) y = Mul(r, item)", IDS, **WEIGHTS))
    assert shapes_made_by(model, "MatMul", "Relu") == [(1, 32), (1, 32)]
    assert "Expand" not in ops(model)
    assert not report.is_exact


def test_the_rule_can_be_skipped():
    model, _ = ranked(ranker(TOWER + "y = Mul(h, item)", IDS, **WEIGHTS), skip=["repeats"])
    assert shapes_made_by(model, "MatMul") == [("n", 32)]


def test_an_output_of_the_user_alone_is_repeated_last():
    model, _ = ranked(ranker(TOWER + "y = Relu(h)", IDS, **WEIGHTS))
    assert model.graph.node[-1].op_type == "Expand"


def test_a_bad_id_is_refused_unless_there_are_no_candidates():
    source = ranker(TOWER + "y = Mul(h, item)", IDS, **WEIGHTS)
    session, bad = stock_session(ranked(source)[0]), {"own": np.full((1, 16), 5)}
    assert "out of data bounds" in answer(session, request(source, 2) | bad)
    assert answer(session, request(source, 0) | bad)[0].shape == (0, 32)


def test_a_repeat_stays_where_another_input_may_have_one_row():
    source = ranker(TOWER + "y = Mul(h, other)", IDS + ", float[m, 32] other", **WEIGHTS)
    model, _ = ranked(source)
    assert shapes_made_by(model, "Expand", "MatMul") == [("n", 32), (1, 32)]


@pytest.mark.parametrize(
    "step",
    [
        "y = Softmax <axis = 0> (user)",
        "y = CumSum(user, zero)",
        "y = ReduceSum(user, first)",
        "y = RandomUniformLike <seed = 1.0> (user)",
    ],
)
def test_an_op_that_mixes_or_draws_rows_gets_them_all(step):
    model = sv.optimize(ranker(COUNT + step, zero=np.int64(0)), shapes={"item": (4096, 32)})
    assert model.graph.node[-1].input[0] == "user"


def test_rows_of_several_users_are_followed_through_reshapes():
    body = "u = Unsqueeze(own, one) e = Expand(u, times) f = Reshape(e, flat) h = MatMul(f, w) y = Tanh(h)"
    source = ranker(body, "float[b, 32] own", times=[1, 50, 1], flat=[-1, 32], w=noise(32, 32))
    model, _ = ranked(source)
    assert [node.op_type for node in model.graph.node if node.op_type in ("Expand", "Tanh")] == [
        "Tanh",
        "Expand",
    ]


def test_a_shape_is_read_without_writing_the_rows_out():
    body = (
        TOWER
        + "size = Shape(e) ones = ConstantOfShape(size) t = ReduceSum <keepdims = 0> (ones, one) "
        + "a = Add(h, t) y = Mul(a, item)"
    )
    model, _ = ranked(ranker(body, IDS, **WEIGHTS))
    assert ("n", 16, 32) not in shapes_made_by(model, "Expand", "Gather", "ConstantOfShape")


def test_a_recurrent_tower_runs_once_and_still_refuses_no_candidates():
    body = """e = Gather(table, user) t = Transpose <perm = [1, 0, 2]> (e)
        all, last = GRU <hidden_size = 32> (t, w, w) h = Squeeze(last, first) y = Mul(h, item)"""
    source = ranker(COUNT + body, IDS, table=noise(5, 32), w=noise(1, 96, 32) / 8)
    model, feeds = sv.optimize(source), request(source, 3)
    assert shapes_made_by(model, "GRU") == [(16, 1, 1, 32)]
    expected = answer(stock_session(source), feeds)
    np.testing.assert_allclose(answer(stock_session(model), feeds), expected, atol=1e-5)
    assert "input_shapes_do_not_fit" in answer(stock_session(model), request(source, 0))


@pytest.mark.parametrize("target", ["standard", "custom"])
def test_the_lanes_on_both_sides_still_batch(target):
    lanes = "c# = Gather <axis = 1> (user, k#) u# = Gather(t#, c#) "
    lanes += "d# = Gather <axis = 1> (item, k#) i# = Gather(s#, d#)"
    pieces = each(16, "u#, i#", ", ")
    weights = {"w": noise(512, 32)}
    for k in range(16):
        weights |= {
            f"k{k}": np.int64(k),
            f"t{k}": noise(5, 16, seed=k),
            f"s{k}": noise(6, 16, seed=k),
        }
    body = COUNT + each(16, lanes) + f" x = {CAT} ({pieces}) y = MatMul(x, w)"
    source = ranker(body, "int64[1, 16] own, int64[n, 16] item", **weights)
    model, _ = ranked(source, target=target, shapes={"item": (8, 16)})
    assert ops(model)["Gather"] + ops(model)["SplitGather"] <= 4
    assert "Expand" not in ops(model)


def test_a_long_tower_moves_in_one_step():
    body = COUNT + "h0 = Neg(user) " + " ".join(f"h{k + 1} = Tanh(h{k})" for k in range(1500))
    step = sv.passes.OptimizePass()
    step(sv.files.load(ranker(body + " y = Mul(h1500, item)")))
    assert step.report.fired["repeats"] == 1


@pytest.mark.parametrize(
    "repeat",
    [
        COUNT.replace("user =", "wide =") + "user = Slice(wide, starts, ends, axes)",
        """shape = Shape(item) rows = Gather(shape, first) both = Concat <axis = 0> (one, rows)
        hot = OneHot(one, three, both) counts = Reshape(hot, flat) u = Unsqueeze(own, one)
        t = Tile(u, counts) user = Flatten <axis = 2> (t)""",
    ],
    ids=["tensorflow's slice", "repeat_interleave"],
)
def test_exporters_spellings_are_followed(repeat):
    numbers = {"starts": [0, 1], "ends": [2**31 - 1, 9], "axes": [0, 1], "three": 3, "flat": [-1]}
    body = TOWER.replace(COUNT, repeat + " ") + "y = Mul(h, item)"
    model, _ = ranked(ranker(body, IDS, **WEIGHTS, **numbers))
    assert shapes_made_by(model, "MatMul") == [(1, 32)]
