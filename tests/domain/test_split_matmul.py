"""SplitMatMul's function, on stock onnxruntime and inlined, against numpy."""

import numpy as np
import onnx
import pytest
from fused import MatMul, random_matmul
from graphs import OPSETS, noise, ops, stock_session

import splitv_onnx as sv
from splitv_onnx.domain.split_matmul import Layer, pays
from splitv_onnx.domain.split_matmul_body import Activation

LEADING = [(5,), (), (2, 3), (0,), (3, 0), (1,), (2, 1, 2), (7,)]


def sessions(model):
    standard = sv.convert(model, "standard")
    for each in (model, standard):
        onnx.checker.check_model(each, full_check=True)
    assert not standard.functions and "If" not in ops(standard)
    return [stock_session(model), stock_session(model, optimized=False), stock_session(standard)]


@pytest.mark.parametrize("seed", range(11))
def test_it_agrees_with_numpy(seed):
    case = random_matmul(
        seed, LEADING[(seed + seed // 8 * 2) % 8], Activation((seed + 3 * (seed // 8)) % 8)
    )
    for session in sessions(case.model([13, 17, 18, OPSETS[-1]][seed % 4])):
        case.check(session.run(None, case.feeds)[0])


def test_a_nan_or_an_infinity_stays_in_its_piece():
    x = noise(3, 6)
    x[0, 0], x[1, 2], x[2, 5] = np.inf, np.nan, np.nan
    case = MatMul(x, [Layer(0, noise(1, 2)), Layer(1, noise(4, 3))])
    assert np.isfinite(case.expected()).sum(1).tolist() == [3, 2, 5]
    for session in [*sessions(case.model()), sv.session(case.model())]:
        case.check(session.run(None, case.feeds)[0])


def test_weights_of_another_size_are_refused_by_name():
    model = MatMul(noise(1, 2), [Layer(0, noise(2, 3))]).model()
    next(a for a in model.graph.node[0].attribute if a.name == "depths").ints[:] = [1]
    with pytest.raises(sv.ModelError, match="'fused/SplitMatMul': weights must be a vector of 3"):
        sv.convert(model, "standard")


def test_it_pays_for_several_small_layers_of_like_size():
    assert pays([(1 + i % 16, 8) for i in range(300)])
    assert not any(map(pays, [[], [(8, 8)], [(512, 512)] * 2, [(256, 256), *[(1, 1)] * 300]]))
