import pytest
from graphs import noise, ops, sizes_in
from rewrites import cut, graph, optimized, reasons


def convolution(sizes, kernel=1, extra=""):
    names = " ".join(f"y{k}" for k in range(len(sizes)))
    body = "c = Conv(x, w, b) g = Sigmoid(c) h = Mul(c, g) " + cut(
        names.replace(" ", ", "), data="h"
    )
    weights = {"w": noise(sum(sizes), 16, kernel, kernel), "b": noise(sum(sizes)), "s": sizes}
    return graph(body, f"{names} {extra}", "float[1, 16, 4, 4] x", rank=4, **weights)


def test_a_split_is_pushed_up_through_a_convolution():
    model, _ = optimized(convolution([16, 32]), (1, 16, 4, 4), atol=1e-4)
    assert ops(model) == {"Conv": 2, "Sigmoid": 2, "Mul": 2}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (convolution([2] * 16, kernel=3), "many small layers"),
        (convolution([58, 58]), "no faster"),
        (convolution([16, 16], extra="h"), "other readers"),
    ],
)
def test_pushing_up_declines_where_it_would_lose(source, words):
    assert words in reasons(optimized(source, (1, 16, 4, 4), atol=1e-4)[1], "push-up")


@pytest.mark.parametrize("layer", ["h = Gemm(x, w, b)", "m = MatMul(x, w) h = Add(m, b)"])
def test_a_split_is_pushed_up_through_a_matrix_given_enough_rows(layer):
    weights = {"w": noise(64, 512), "b": noise(512), "s": [256, 256]}
    source = graph(
        f"{layer} r = Relu(h) " + cut("y, z", data="r"), "y z", "float[n, 64] x", **weights
    )
    assert "--shape" in reasons(optimized(source, (2, 64), atol=1e-4)[1], "push-up")
    assert sizes_in(optimized(source, (2, 64), atol=1e-4, shapes={"x": (512, 64)})[0]) == []


@pytest.mark.parametrize("target", [[2, -1, 512], [2, 64, -1]])
def test_a_split_is_pushed_up_past_the_reshape_after_a_gemm(target):
    body = "h = Gemm(x, w, b) r = Reshape(h, target) " + cut("y, z", data="r", axis=2)
    weights = {"w": noise(64, 512), "b": noise(512), "s": [128, 384], "target": target}
    source = graph(body, "y z", "float[128, 64] x", rank=3, **weights)
    assert sizes_in(optimized(source, (128, 64), atol=1e-4)[0]) == []
