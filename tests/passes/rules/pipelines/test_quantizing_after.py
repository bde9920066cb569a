"""A quantizer that runs after the rule loses about as much as it does on the source."""

import numpy as np
import onnx
import pytest
from graphs import noise, ops, stock_session
from onnxruntime import quantization
from pipeline_graphs import pipeline
from quantizers import Once
from rewrites import each

import splitv_onnx as sv

COUNT, ROWS = 24, 300
SIZES = np.float32(10.0 ** (np.arange(COUNT) % 4 * 1.5))
LANES = {
    "normalized": "s# = Sub(p#, mean#) r# = Mul(s#, scale#)",
    "rescaled": "s# = Mul(p#, scale#) r# = Add(s#, shift)",
    "binned": """l# = Less(p#, edges#) c# = Cast <to = 1> (l#) j# = Concat <axis = 1> (c#, c#)
        a# = ArgMax <axis = 1> (j#) r# = Cast <to = 1> (a#)""",
}


def loss(model, feeds, folder):
    onnx.save(model, folder / "float.onnx")
    quantization.quantize_static(folder / "float.onnx", folder / "int.onnx", Once(feeds))
    exact, rough = (stock_session(m).run(None, feeds)[0] for m in (model, folder / "int.onnx"))
    return np.std(rough - exact) / np.std(exact)


def tabular(lane, layout, width):
    x = (noise(ROWS, COUNT) + 1) * SIZES
    feeds = {"c": np.random.default_rng(0).integers(200, size=(ROWS, 1))}
    weights = {"W": noise(COUNT + 200, width) / 50, "shift": np.float32(-1)}
    for at, size in enumerate(SIZES):
        weights |= {f"mean{at}": size, f"scale{at}": np.reciprocal(size), f"k{at}": [at]}
        weights[f"edges{at}"] = np.linspace(-1, 5, 7, dtype=np.float32) * size
    body = (
        each(COUNT, lane)
        + f""" h = ml.OneHotEncoder <cats_int64s = {list(range(200))}> (c)
        f = Flatten(h) all = Concat <axis = 1> ({each(COUNT, "r#", ", ")}, f) y = MatMul(all, W)"""
    )
    if layout == "matrix":
        inputs, feeds["x"] = f"float[?, {COUNT}] x", x
        body = each(COUNT, "p# = ml.ArrayFeatureExtractor(x, k#) ") + body
    else:
        inputs = each(COUNT, "float[?, 1] p#", ", ")
        feeds |= {f"p{at}": x[:, [at]] for at in range(COUNT)}
    used = {name: array for name, array in weights.items() if f"{name})" in body}
    return pipeline(f"int64[?, 1] c, {inputs}", body, **used), feeds


@pytest.mark.parametrize(("layout", "width"), [("inputs", 2), ("matrix", 32)])
@pytest.mark.parametrize("lane", LANES)
def test_columns_of_unlike_range(lane, layout, width, tmp_path):
    source, feeds = tabular(LANES[lane], layout, width)
    model = sv.optimize(source)
    assert "OneHotEncoder" not in ops(model)
    assert loss(model, feeds, tmp_path) < 1.5 * loss(source, feeds, tmp_path) < 0.1
