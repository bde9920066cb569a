"""A result in standard ops bears a quantizer or a float16 converter about as well as its source."""

import bag_loops
import numpy as np
import onnx
import pytest
from graphs import noise, parse, stock_session
from quantizers import TOOLS, error_after
from rewrites import each
from shared_data import SHARED, needs_shared

import splitv_onnx as sv
from splitv_onnx.runtime import installed

LANES = 12
RANDOM = np.random.default_rng(0)
COLUMNS = {f"k{k}": [k] for k in range(LANES + 5)}
SMALL_LANES = f"j = Concat <axis = 1> ({each(LANES, 'e#', ', ')}) y = Gather <axis = 1> (j, rest)"
"""Only the lanes after the first are compared, which a scale shared with it would erase."""


def _unlike(*shape):
    return {f"t{k}": noise(*shape, seed=k) * (0.02 if k else 3) for k in range(LANES)}


def ids_beside_numbers():
    lane = "c# = Gather <axis = 1> (x, k#) i# = Cast <to = 7> (c#) r# = Gather(t#, i#) e# = Flatten(r#)"
    text = f"""g (float[n, {LANES + 4}] x) => (float[n, ?] y) {{ {each(LANES, lane)}
        d = Slice(x, k{LANES}, k{LANES + 4}, k1) m = MatMul(d, w)
        y = Concat <axis = 1> ({each(LANES, "e#", ", ")}, m) }}"""
    tables = {f"t{k}": noise(900 + k, 4, seed=k) for k in range(LANES)}
    x = np.hstack([RANDOM.integers(0, 900, (64, LANES)), noise(64, 4)]).astype(np.float32)
    return parse(text, w=noise(4, 4), **tables, **COLUMNS), {"x": x}


def slices_of_one_input():
    text = """g (float[n, 5] x) => (float[n, 4] y) {
        c = Slice(x, k0, k1, k1) d = Slice(x, k1, k5, k1) i = Cast <to = 7> (c) j = Squeeze(i, k1)
        e = Gather(t, j) m = MatMul(d, w) a = Add(e, m) y = Identity(a) }"""
    x = np.hstack([RANDOM.integers(0, 1000, (64, 1)), noise(64, 4)]).astype(np.float32)
    return parse(text, t=noise(1000, 4), w=noise(4, 4), **COLUMNS), {"x": x}


def tables_of_unlike_magnitude():
    lane = "i# = Gather <axis = 1> (x, k#) r# = Gather(t#, i#) e# = Flatten(r#)"
    text = f"g (int64[n, {LANES}] x) => (float[n, ?] y) {{ {each(LANES, lane)} {SMALL_LANES} }}"
    model = parse(text, rest=list(range(4, 4 * LANES)), **_unlike(100, 4), **COLUMNS)
    return model, {"x": RANDOM.integers(0, 100, (64, LANES))}


def layers_of_unlike_magnitude():
    text = f"""g (float[n, {8 * LANES}] x) => (float[n, ?] y) {{
        {each(LANES, "p#", ", ")} = Split <axis = 1, num_outputs = {LANES}> (x)
        {each(LANES, "m# = MatMul(p#, t#) e# = Abs(m#)")} {SMALL_LANES} }}"""
    return parse(text, rest=list(range(8, 8 * LANES)), **_unlike(8, 8)), {"x": noise(64, 8 * LANES)}


def max_bags():
    source = bag_loops.stacked([bag_loops.while_loop("max")] * 3)
    offsets = np.tile(np.cumsum([0, *RANDOM.integers(1, 4, 15)]), (3, 1))
    return source, {"ids": RANDOM.integers(0, 5, (3, offsets.max() + 2)), "offsets": offsets}


def assert_about_as_accurate(source, feeds, tools=TOOLS):
    for number, node in enumerate(source.graph.node):  # onnxruntime 1.20 cannot fuse nameless ones.
        node.name = node.name or f"node{number}"
    wanted = stock_session(source).run(None, feeds)
    one_row = {name: (1, *array.shape[1:]) for name, array in feeds.items()}
    shapes = [None] if "offsets" in feeds else [None, one_row]
    results = [sv.optimize(source, shapes=each_shape) for each_shape in shapes]
    compared = 0
    for tool in tools:
        try:
            before = error_after(tool, source, feeds, wanted)
        except Exception as error:  # The float16 converters break some sources too.
            assert "float16" in tool, error
            continue
        compared += 1
        for result in results:
            assert error_after(tool, result, feeds, wanted) < 2 * before + 0.005, tool
    assert compared >= 2


@pytest.mark.parametrize(
    "case",
    [
        ids_beside_numbers,
        slices_of_one_input,
        tables_of_unlike_magnitude,
        layers_of_unlike_magnitude,
        max_bags,
    ],
)
def test_unlike_ranges_get_no_common_scale(case):
    assert_about_as_accurate(*case())


@needs_shared
@pytest.mark.skipif(installed.version() < (1, 32), reason="its quantizer fails on some sources")
@pytest.mark.parametrize(
    "name",
    [
        *("deepfm", "dcn", "mmoe", "autoint", "rechub_deepfm", "rechub_deepfm_packed", "bags"),
        *("lanes/dssm", "lanes/widedeep_tabmlp_dy", "ranking/tiled_deepfm"),
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("tabnet", "keras_tabular", "lanes/nam", "lanes/sb3_multidiscrete")
        ),
    ],
)
def test_the_benchmarks_models(name):
    path = SHARED / "models" / name
    feeds = dict(np.load(path.with_suffix(".npz")))
    assert_about_as_accurate(onnx.load(path.with_suffix(".onnx")), feeds)
