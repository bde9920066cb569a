"""What the rewrites may believe about shapes."""

import numpy as np
import pytest
from graphs import TARGETS, assert_equivalent, assert_gives, noise, parse, sizes_in

import splitv_onnx as sv

HALVES = "a, b = Split <axis = -1, num_outputs = 2> (r)"


@pytest.mark.parametrize("step", [sv.convert, sv.optimize])
@pytest.mark.parametrize("target", TARGETS)
def test_lengths_declared_before_the_input_was_made_dynamic(target, step):
    source = parse(
        f"""g (float[1, 1, n] x) => (float[1, 1, ?] b) <float[1, 1, 8] c, float[1, 1, 8] r> {{
          c = Conv(x, w) r = Relu(c) {HALVES} }}""",
        w=np.ones((1, 1, 1), np.float32),
    )
    x = np.abs(noise(1, 1, 12))
    assert_gives(step(source, target), {"x": x}, [x[..., 6:]])


def test_a_value_that_grows_in_a_loop():
    source = parse(
        """g (float[4] x) => (float[?] y) <int64 trips = {3}> {
          y = Loop (trips, "", x) <body = step (int64 k, bool go, float[4] r) => (bool on, float[?] next) {
            on = Identity(go) a, b = Split <num_outputs = 2> (r) next = Concat <axis = 0> (r, b, b) }> }"""
    )
    assert_equivalent(source, sv.optimize(source), {"x": noise(4)})


def test_a_pooling_that_onnx_miscounts():
    source = parse(
        f"""g (float[1, 1, 7] x) => (float[?, ?, ?] b) {{
          r = MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (x) {HALVES} }}"""
    )
    assert_equivalent(source, sv.optimize(source), {"x": noise(1, 1, 7)})


def test_shapes_are_followed_through_arithmetic():
    source = parse(
        f"""g (float[n, 12] x) => (float[?, ?, ?] b) <int64[1] two = {{2}}> {{
          rows = Shape <end = 1> (x) width = Shape <start = 1> (x) half = Div(width, two)
          shape = Concat <axis = 0> (rows, two, half) v = Reshape(x, shape) r = Relu(v) {HALVES} }}"""
    )
    assert sv.inspect(source).splits[0].input_shape == ("n", 2, 6)
    assert sizes_in(source) == [(3, 3)]
