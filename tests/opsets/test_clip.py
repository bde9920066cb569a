import numpy as np
import pytest
from graphs import assert_equivalent, parse

import splitv_onnx as sv


@pytest.mark.parametrize("bounds", ["b", ", b"], ids=["lower", "upper"])
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("float", 13, 10),
        ("double", 13, 11),
        ("float16", 13, 11),
        ("float16", 13, 10),
        ("float16", 11, 13),
    ],
)
def test_a_bound_that_is_left_out_does_the_same_to_an_infinity(name, old, new, bounds):
    dtype = np.dtype({"float": "float32"}.get(name, name))
    source = parse(f"g ({name}[3] x, {name} b) => ({name}[3] y) {{ y = Clip(x, {bounds}) }}", old)
    feeds = {"x": np.array([np.inf, 1, -np.inf], dtype), "b": np.zeros((), dtype)}
    assert_equivalent(source, sv.convert(source, opset=new), feeds)
