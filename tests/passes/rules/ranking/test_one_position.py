import numpy as np
import pytest
from graphs import noise
from promise import spoilt
from ranking_graphs import ranked, ranker, request, shapes_made_by

BLOCK = "h = MatMul(x, w) r = Tanh(h) s = Add(r, x) e = LayerNormalization(s, gain) "
TAKE = "y = Gather <axis = 1> (e, index)"


def encoder(body, inputs="float[n, 20, 64] x", index=-1, rank=2, **more):
    weights = {"w": noise(64, 64) / 8, "gain": noise(64), "index": np.int64(index)}
    return ranker(body, inputs, rank, **weights, **more)


@pytest.mark.parametrize("length", [20, "t"])
@pytest.mark.parametrize("index", [0, -1])
def test_the_layers_work_on_the_one_position_in_use(index, length):
    source = encoder(BLOCK + TAKE, f"float[n, {length}, 64] x", index)
    model, _ = ranked(source, spoilt(request(source, 3)), {"x": noise(2, 1, 64)[:, :0]})
    assert shapes_made_by(model, "MatMul") == [("n", 1, 64)]


def test_a_slice_of_one_position_moves_too():
    source = encoder(BLOCK + "y = Slice(e, start, end, one)", rank=3, start=[19], end=[20])
    assert shapes_made_by(ranked(source)[0], "MatMul") == [("n", 1, 64)]


@pytest.mark.parametrize(
    "body",
    [
        BLOCK
        + TAKE.replace("y =", "l =")
        + " m = ReduceMean <keepdims = 0> (r, one) y = Add(l, m)",
        "h = MatMul(x, w) e = Softmax <axis = 1> (h) " + TAKE,
    ],
    ids=["read elsewhere", "mixed"],
)
def test_a_layer_stays_whole_where_other_positions_count(body):
    assert shapes_made_by(ranked(encoder(body))[0], "MatMul") == [("n", 20, 64)]


def test_a_bad_id_at_another_position_is_still_refused():
    source = encoder(
        "x = Gather(table, ids) " + BLOCK + TAKE, "int64[n, 20] ids", table=noise(5, 64)
    )
    model, _ = ranked(source, {"ids": np.array([[9] + [0] * 19])})
    assert shapes_made_by(model, "MatMul") == [("n", 1, 64)]
