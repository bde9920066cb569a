import numpy as np
import pytest
from graphs import assert_equivalent, noise, ops, parse

import splitv_onnx as sv

COORDINATES = "asymmetric half_pixel pytorch_half_pixel align_corners tf_half_pixel_for_nn".split()  # noqa: SIM905
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
NONE = np.float32([])


def resize(coordinates, rounding, given, mode="nearest"):
    attributes = f'coordinate_transformation_mode = "{coordinates}", nearest_mode = "{rounding}"'
    return f'Resize <mode = "{mode}", {attributes}> (x, none, {given})'


def model_of(nodes, shape, **weights):
    outputs = ", ".join(f"float[?, ?, ?, ?] y{k}" for k in range(len(nodes)))
    body = " ".join(f"y{k} = {node}" for k, node in enumerate(nodes))
    sized = "h = Shape(x) twice = Mul(h, factors)"
    text = f"g (float[{shape}] x) => ({outputs}) {{ {sized} {body} }}"
    return parse(text, 11, none=NONE, factors=[1, 1, 2, 3], **weights)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_any_nearest_resize_of_a_static_image_keeps_its_pixels(coordinates, rounding):
    sizes = {f"n{k}": [1, 2, k, 24 - k] for k in (1, 3, 6, 10, 12, 13, 14, 17)}
    pairs = [(2, 3), (0.5, 0.25), (1.1, 1.05), (1.1, 0.6), (1.7, 2.5)]
    scales = {f"s{k}": np.float32([1, 1, *pair]) for k, pair in enumerate(pairs)}
    given = [*(f"none, {name}" for name in sizes), *scales]
    nodes = [resize(coordinates, rounding, each) for each in given]
    source = model_of(nodes, "1, 2, 6, 7", **sizes, **scales)
    assert_equivalent(source, sv.convert(source, opset=10), {"x": noise(1, 2, 6, 7)})


@pytest.mark.parametrize(
    "node",
    [
        resize("asymmetric", "floor", "none, twice"),
        resize("asymmetric", "floor", "none, twice", "linear"),
        resize("asymmetric", "floor", "halves"),
        resize("half_pixel", "round_prefer_floor", "whole"),
        resize("tf_half_pixel_for_nn", "floor", "whole"),
    ],
)
def test_whole_factors_stay_one_resize_on_a_dynamic_image(node):
    scales = {"whole": np.float32([1, 1, 2, 3]), "halves": np.float32([1, 1, 0.5, 0.25])}
    source = model_of([node], "n, 2, h, w", **scales)
    model = sv.convert(source, opset=10)
    assert (ops(model)["Resize"], ops(model)["Gather"]) == (1, 0)
    feeds = [{"x": noise(n, 2, h, h + 3)} for n, h in [(1, 2), (2, 5), (3, 40), (0, 4)]]
    assert_equivalent(source, model, *feeds, atol=1e-6)


@pytest.mark.parametrize(
    ("given", "reason"), [("odd", "other pixels"), ("none, fixed", "no fixed multiples")]
)
def test_what_depends_on_a_dynamic_length_is_refused(given, reason):
    node = resize("half_pixel", "floor", given)
    source = model_of([node], "1, 2, h, 4", odd=np.float32([1, 1, 1.5, 1]), fixed=[1, 2, 8, 8])
    with pytest.raises(sv.ModelError, match=reason):
        sv.convert(source, opset=10)
