"""SplitMatMul's CPU kernels against numpy."""

import dataclasses

import numpy as np
import onnx
import pytest
from fused import MatMul, kernel_session, random_matmul
from graphs import noise

from splitv_onnx.domain.split_matmul import Layer
from splitv_onnx.domain.split_matmul_body import Activation

WIDTHS = [*range(1, 19), 24, 31, 32, 33, 47, 48, 49, 63, 64, 65, 150]


def load(case, library):
    return kernel_session(case.model(function=False), library)


@pytest.mark.parametrize("seed", [1, 2])
def test_every_width_and_row_count(library, isa, seed):
    case = random_matmul(seed, (1,), Activation.TANH if seed == 1 else Activation.RELU, WIDTHS)
    model = case.model(function=False)
    for value in *model.graph.input, *model.graph.output:
        value.type.tensor_type.ClearField("shape")
    session = kernel_session(model, library)
    for leading in [(), (0,), (2, 0), (2, 3), *((rows,) for rows in (*range(1, 20), 97, 301))]:
        case = dataclasses.replace(case, x=noise(*leading, case.x.shape[-1]))
        case.check(session.run(None, case.feeds)[0])


@pytest.mark.parametrize("activation", list(Activation), ids=lambda each: each.name)
def test_activations_over_their_whole_range(library, isa, activation):
    sizes = np.concatenate([np.logspace(-20, 12, 200), np.linspace(0, 100, 2001)])
    x = np.concatenate([sizes, -sizes, [np.nan, np.inf]], dtype=np.float32)[:, None]
    case = MatMul(x, [Layer(0, np.ones((1, 1), np.float32))], activation)
    (actual,) = load(case, library).run(None, case.feeds)
    atol = 0 if activation is Activation.TANH else 3e-7
    np.testing.assert_allclose(actual, case.expected(), rtol=1e-6, atol=atol)


def test_one_row_of_large_layers_is_shared_among_threads(library):
    layers = [Layer(start, noise(300, 500, seed=start) / 20, noise(500)) for start in range(4)]
    case = MatMul(noise(2, 310), layers, Activation.SILU)
    case.check(load(case, library).run(None, case.feeds)[0])


def test_weights_may_change_between_runs(library):
    case = MatMul(noise(3, 2), [Layer(0, noise(2, 5))])
    model = case.model(function=False)
    name = model.graph.node[0].input[1]
    model.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, [None]))
    session = kernel_session(model, library)
    for seed in 1, 2:
        case.layers = [Layer(0, noise(2, 5, seed=seed))]
        case.check(session.run(None, {"x": case.x, name: case.layers[0].matrix.ravel()})[0])
    with pytest.raises(Exception, match="weights has 9 elements, but the layers have 10"):
        session.run(None, {"x": case.x, name: noise(9)})


def test_a_narrow_input_is_refused(library):
    case = MatMul(noise(3, 2), [Layer(1, noise(2, 5))])
    with pytest.raises(Exception, match="read 3 columns, but the input's last dimension is 2"):
        load(case, library).run(None, case.feeds)
