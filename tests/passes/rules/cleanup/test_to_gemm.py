import pytest
from graphs import noise, ops
from rewrites import graph, optimized

LAYERS = "m = MatMul(x, w) a = Add(b, m) t = Tanh(a) n = MatMul(t, v) y = Add(n, c)"


def layers(inputs, width=8):
    weights = {"w": noise(6, width), "b": noise(width), "v": noise(width, 200), "c": noise(200)}
    return graph(LAYERS, inputs=inputs, rank=3, **weights)


def test_two_narrow_layers_share_their_reshapes():
    weights = {"w": noise(6, 8), "b": noise(8), "v": noise(8, 5), "c": noise(5)}
    source = graph(LAYERS, inputs="float[k, 4, 6] x", rank=3, **weights)
    model, _ = optimized(source, (1, 4, 6), (3, 4, 6), (0, 4, 6), atol=1e-5)
    assert ops(model) == {"Reshape": 2, "Gemm": 2, "Tanh": 1}


@pytest.mark.parametrize(
    ("shape", "width", "gemms"), [("2, k", 8, 1), ("j, k", 8, 0), ("2, 4", 8, 0), ("k, 4", 200, 0)]
)
def test_only_narrow_layers_with_one_dynamic_length_change(shape, width, gemms):
    model, _ = optimized(layers(f"float[{shape}, 6] x", width), (2, 4, 6), atol=1e-4)
    assert ops(model)["Gemm"] == gemms
