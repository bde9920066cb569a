"""A linear layer over one-hots is a sum of rows."""

import numpy as np
import onnx
import pytest
from graphs import assert_equivalent, noise, ops, parse
from pipeline_graphs import assert_every_form_keeps_promise, pipeline, report_of, words
from rewrites import reasons

import splitv_onnx as sv


def listed(array):
    return str(np.ravel(array).round(3).astype(float).tolist())


def classifier(scores, name="y"):
    weights = np.outer([-1, 1], noise(14)) if scores == 2 else noise(scores, 14)
    return f"""{name}_label, {name} = ml.LinearClassifier <coefficients = {listed(weights)},
        intercepts = {listed(noise(scores))}, classlabels_ints = {list(range(max(scores, 2)))},
        post_transform = "LOGISTIC"> (all)"""


LAYERS = {
    "MatMul": "y = MatMul(all, narrow)",
    "wide MatMul": "y = MatMul(all, wide)",
    "worked out": "e = Exp(narrow) w = Sub(narrow, e) y = MatMul(all, w)",
    "vector": "v = MatMul(all, vector) y = Unsqueeze(v, last)",
    "rank 3": "u = Unsqueeze(all, last) m = MatMul(u, wide) y = Flatten(m)",
    "Gemm": "y = Gemm <transB = 1, beta = 2.> (all, turned, bias)",
    "scaled Gemm": "y = Gemm <alpha = 0.5> (all, wide, bias)",
    "one score": classifier(1),
    "two classes": classifier(2),
    "five classes": classifier(5),
    "regressor": f"y = ml.LinearRegressor <coefficients = {listed(noise(3, 14))}, targets = 3> (all)",
    "several": f"{classifier(2, 'p')} {classifier(3, 'q')} m = MatMul(all, narrow) y = Concat <axis = 1> (p, q, m)",
}
FEEDS = {"a": words("k", "", "q"), "b": np.array([[3], [0], [9]]), "x": noise(3, 2)}
ODD = [("a", "?"), ("b", -1), ("x", np.nan), ("x", np.inf)]


def layered(layer, **changed):
    weights = {"narrow": noise(14, 2), "wide": noise(14, 20), "turned": noise(20, 14)}
    weights |= {"vector": noise(14), "bias": noise(20), "last": [1]} | changed
    return pipeline(
        "string[?, 1] a, int64[?, 1] b, float[?, 2] x",
        """g = ml.OneHotEncoder <cats_strings = ["k", "l", "m", "n", ""]> (a)
        h = ml.OneHotEncoder <cats_int64s = [0, 1, 2, 3, 4, 5, 6]> (b) c = Concat <axis = 2> (g, h)
        f = Flatten(c) all = Concat <axis = 1> (x, f) """
        + layer,
        **{name: array for name, array in weights.items() if name in layer},
    )


@pytest.mark.parametrize(
    ("layer", "target"),
    [*((layer, "standard") for layer in LAYERS), ("Gemm", "custom"), ("several", "custom")],
)
def test_each_kind_of_layer(layer, target):
    assert assert_every_form_keeps_promise(layered(LAYERS[layer]), FEEDS, ODD, target) == 0


def test_an_infinite_weight_still_spoils_every_row():
    weights = noise(14, 2)
    weights[4, 0] = np.inf
    assert_every_form_keeps_promise(layered(LAYERS["MatMul"], narrow=weights), FEEDS, ODD)


def vocabulary(size, width, layers=1):
    products = " ".join(f"m{at} = MatMul(f, W{at})" for at in range(layers))
    source = pipeline(
        "string[?, 1] a, string[?, 1] b",
        f"""g = ml.OneHotEncoder(a) h = ml.OneHotEncoder(b) c = Concat <axis = 2> (g, h) f = Flatten(c)
        {products} y = Sum({", ".join(f"m{at}" for at in range(layers))})""",
        **{f"W{at}": noise(2 * size, width, seed=at) for at in range(layers)},
    )
    for node in source.graph.node[:2]:
        names = [f"{node.input[0]}{at}" for at in range(size)]
        node.attribute.append(onnx.helper.make_attribute("cats_strings", names))
    return source


@pytest.mark.parametrize(
    ("width", "layers", "target"),
    [
        (1, 1, "standard"),
        (32, 1, "standard"),
        (2, 3, "standard"),
        (1, 1, "custom"),
        (32, 1, "custom"),
    ],
)
def test_nothing_that_is_computed_grows_with_the_vocabulary(width, layers, target):
    source = vocabulary(3000, width, layers)
    model, _ = report_of(source, target)
    assert_equivalent(source, model, {"a": words("a7", "b7"), "b": words("b2999", "b0")}, atol=1e-5)
    assert "OneHotEncoder" not in ops(model)
    assert ("SplitGather" in ops(model)) == (target == "custom")
    assert model.ByteSize() < 2 * source.ByteSize()
    for info in onnx.shape_inference.infer_shapes(model).graph.value_info:
        assert all(dim.dim_value <= 64 for dim in info.type.tensor_type.shape.dim[1:])


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        ("y = Softmax(all)", "no linear layer reads its one-hot matrix"),
        ("w = RandomNormalLike(narrow) y = MatMul(all, w)", "but the weights are not a constant"),
        ('y = ml.Normalizer <norm = "L2"> (all)', "the Normalizer reads a whole one-hot matrix"),
    ],
)
def test_a_one_hot_that_stays_has_a_reason(layer, reason):
    model, report = report_of(layered(layer))
    assert ops(model)["OneHotEncoder"] == 2
    assert reason in reasons(report, "columns")


@pytest.mark.parametrize("target", ["standard", "custom", "portable"])
@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_a_one_hot_of_plain_ids_is_never_built(dtype, target):
    depth = 3000
    text = f"""g ({dtype}[n, 1] a, int64[n, 1] b) => (float[n, 4] y) {{
        wide = Cast <to = 7> (a) g = OneHot(wide, depth, levels) h = OneHot(b, depth, levels)
        c = Concat <axis = 2> (g, h) f = Flatten(c) y = MatMul(f, w) }}"""
    source = parse(text, depth=depth, levels=np.float32([0, 1]), w=noise(2 * depth, 4))
    model = sv.optimize(source, target)
    onnx.checker.check_model(model, full_check=True)
    assert ("OneHot" in ops(model) or "Equal" in ops(model)) == (target == "portable")
    ids = np.array([0, 7, depth - 1, depth, -1, -depth, -depth - 1, 2**30])[:, None]
    assert_equivalent(source, model, {"a": ids.astype(dtype), "b": ids[::-1].copy()}, atol=1e-5)
