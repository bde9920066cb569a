"""SplitMatMul's function, on stock onnxruntime and inlined, against numpy."""

import numpy as np
import onnx
import pytest
from fused import MatMul, build, random_matmul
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


@pytest.mark.parametrize("leading", [(0,), (0, 3), (2, 0), (0, 0), (0, 2, 0)])
@pytest.mark.parametrize("widths", [[8], [8, 8, 8], [1, 3, 8]])
def test_an_empty_batch(leading, widths):
    for seed, opset in ((0, 13), (1, 18)):
        case = random_matmul(seed, leading, Activation.RELU, widths)
        for session in sessions(case.model(opset)):
            case.check(session.run(None, case.feeds)[0])


@pytest.mark.parametrize("leading", [(0,), (0, 3)])
@pytest.mark.parametrize("shape", [(8, 2), (1, 8, 2)])
def test_an_empty_batch_reaches_the_next_product(leading, shape):
    """Before 1.32, onnxruntime can die of one in a MatMul into which it has fused a Transpose."""
    case = MatMul(noise(*leading, 4), [Layer(0, noise(2, 4)), Layer(2, noise(2, 4))])
    weights, expected = noise(*shape), case.expected()
    if len(shape) == len(leading) + 1 == 3:  # Nor can it broadcast a length of 1 to 0.
        weights = weights[0]

    def write(b, x):
        return [b.op("MatMul", *case.write(b, x), b.constant(weights))]

    model = build(case.feeds, write)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    for each in (model, sv.convert(model, "standard")):
        assert stock_session(each).run(None, case.feeds)[0].shape == (expected @ weights).shape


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
