"""SplitV through onnxruntime's CUDA provider: on a card, or on stand-ins with an emulated grid."""

import itertools
import json
import math
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime as ort
import pytest
from graphs import noise, parse
from onnx import TensorProto, helper, numpy_helper
from packaging.version import Version

import splitv_onnx as sv

pytestmark = pytest.mark.cuda

SHAPES = json.loads((Path(__file__).parents[2] / "benchmarks" / "shapes.json").read_text())


def make_model(element, axis, outputs, sizes=None, builtin=False):
    """One node with no function behind it. Without `sizes`, they are an input."""
    if builtin:
        node = helper.make_node("Split", ["x", "sizes"], outputs, axis=axis)
    else:
        attributes = {"split_dim": axis, "num_split": len(outputs)}
        node = helper.make_node("SplitV", ["x", "sizes"], outputs, domain="ai.splitv", **attributes)
    results = [helper.make_tensor_value_info(name, element, None) for name in outputs if name]
    graph = helper.make_graph(
        [node], "g", [helper.make_tensor_value_info("x", element, None)], results
    )
    if sizes is None:
        graph.input.append(helper.make_tensor_value_info("sizes", TensorProto.INT64, [None]))
    else:
        graph.initializer.append(numpy_helper.from_array(np.array(sizes, np.int64), "sizes"))
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.splitv", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def names(sizes):
    return [f"y{i}" for i in range(len(sizes))]


def model_for(x, axis, sizes, builtin=False):
    return make_model(helper.np_dtype_to_tensor_dtype(x.dtype), axis, names(sizes), sizes, builtin)


def random_bits(shape, dtype, seed=0):
    data = np.random.default_rng(seed).bytes(math.prod(shape) * np.dtype(dtype).itemsize)
    return np.frombuffer(data, dtype).reshape(shape).copy()


def pieces_of(x, axis, sizes):
    lengths = [x.shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes]
    return np.split(x, list(itertools.accumulate(lengths))[:-1], axis)


def assert_same(got, expected):
    for i, (a, b) in enumerate(zip(got, expected, strict=True)):
        same = (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())
        assert same, f"piece {i} differs"


def bind(binding, name, element, shape, address):
    method = binding.bind_input if name == "x" else binding.bind_output
    method(name, "cuda", 0, element, shape, address)


@pytest.mark.parametrize("entry", SHAPES, ids=lambda entry: entry["name"])
def test_it_agrees_with_numpy_and_the_built_in_split(provider, entry):
    x = random_bits(entry["shape"], entry["dtype"])
    sizes = entry.get("head", []) + entry["sizes"] * entry.get("repeat", 1)
    for builtin in (False, True) if provider.computes else (False,):
        got = provider.session(model_for(x, entry["axis"], sizes, builtin)).run(None, {"x": x})
        assert_same(got, pieces_of(x, entry["axis"], sizes))


@pytest.mark.parametrize(
    "dtype",
    [
        "bool",
        *[f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)],
        *[f"float{bits}" for bits in (16, 32, 64)],
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e4m3fnuz,
        ml_dtypes.float8_e5m2,
        ml_dtypes.float8_e5m2fnuz,
    ],
)
def test_every_element_type(provider, dtype):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x = random_bits((37, 11), f"u{np.dtype(dtype).itemsize}")
    sizes = [2, -1, 3]
    session = provider.session(make_model(element, -1, names(sizes), sizes))
    expected = pieces_of(x, 1, sizes)
    values = [provider.upload(array) for array in [x, *map(np.zeros_like, expected)]]
    binding = session.io_binding()
    for name, value in zip(["x", *names(sizes)], values, strict=True):
        bind(binding, name, element, value.shape(), value.data_ptr())
    session.run_with_iobinding(binding)
    assert_same([value.numpy() for value in values[1:]], expected)


@pytest.mark.skipif(Version(ort.__version__) < Version("1.21"), reason="no custom op gets 4 bits")
@pytest.mark.parametrize("element", [TensorProto.INT4, TensorProto.UINT4])
def test_four_bit_elements_cut_between_bytes(provider, element):
    x = random_bits((37, 5), "uint8")
    session = provider.session(make_model(element, 1, ["a", "b"], [4, 6]))
    expected = pieces_of(x, 1, [2, 3])
    values = [provider.upload(array) for array in [x, *map(np.zeros_like, expected)]]
    binding = session.io_binding()
    for name, value in zip("xab", values, strict=True):
        bind(binding, name, element, (37, 2 * value.shape()[1]), value.data_ptr())
    session.run_with_iobinding(binding)
    assert_same([value.numpy() for value in values[1:]], expected)


def test_shapes_and_sizes_may_change_between_runs(provider):
    rng = np.random.default_rng(1)
    session = provider.session(make_model(TensorProto.FLOAT16, -2, names(range(5))))
    for seed in range(200):
        sizes = rng.choice([0, 1, 2, 3, 8, 100], 5).tolist()
        shape = (*rng.choice([0, 1, 5, 20, 20], seed % 3), sum(sizes), rng.choice([0, 1, 1, 3, 8]))
        if seed % 2:
            sizes[seed % 5] = -1
        x = random_bits(shape, "float16", seed)
        assert_same(session.run(None, {"x": x, "sizes": np.array(sizes)}), pieces_of(x, -2, sizes))


def test_more_outputs_than_a_launch_holds(provider):
    sizes = [1, 0, 2] * 600
    x = random_bits((33, sum(sizes)), "int32")
    got = provider.session(model_for(x, 1, sizes)).run(None, {"x": x})
    assert_same(got, pieces_of(x, 1, sizes))


def test_unnamed_outputs(provider):
    x, sizes = random_bits((40, 15), "float32"), [1, 2, 3, 4, 5]
    model = make_model(TensorProto.FLOAT, 1, ["", "b", "", "d", "e"], sizes)
    _, b, _, d, e = pieces_of(x, 1, sizes)
    assert_same(provider.session(model).run(None, {"x": x}), [b, d, e])


@pytest.mark.parametrize("sizes", [[4, 8], [1, 2], [256, 4]])
def test_bound_buffers_need_not_be_aligned(provider, sizes):
    rows = 50
    memory = random_bits((1 + rows * sum(sizes),), "int32")
    x = memory[1:].reshape(rows, -1)
    session = provider.session(model_for(x, 1, sizes))
    source = provider.upload(memory)
    targets = [provider.upload(np.zeros(rows * size + 2, np.int32)) for size in sizes]
    binding = session.io_binding()
    for name, size, value in zip(
        ["x", *names(sizes)], [sum(sizes), *sizes], [source, *targets], strict=True
    ):
        bind(binding, name, np.int32, (rows, size), value.data_ptr() + 4)
    session.run_with_iobinding(binding)
    expected = [np.pad(piece.ravel(), 1) for piece in pieces_of(x, 1, sizes)]
    assert_same([value.numpy() for value in targets], expected)


def test_a_cuda_graph_replays_it(provider):
    x, sizes = random_bits((100, 85), "float32"), [2, 2, -1, 80]
    session = provider.session(model_for(x, 1, sizes), enable_cuda_graph="1")
    source = provider.upload(x)
    targets = [provider.upload(np.zeros_like(piece)) for piece in pieces_of(x, 1, sizes)]
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", source)
    for name, target in zip(names(sizes), targets, strict=True):
        binding.bind_ortvalue_output(name, target)
    for seed in range(1, 6):
        x = random_bits(x.shape, x.dtype, seed)
        source.update_inplace(x)
        session.run_with_iobinding(binding)
        assert_same([target.numpy() for target in targets], pieces_of(x, 1, sizes))


def test_concurrent_runs(provider):
    session = provider.session(make_model(TensorProto.INT32, 1, ["a", "b"]))

    def run(seed):
        x, sizes = random_bits((300, 70), "int32", seed), [seed, -1]
        assert_same(session.run(None, {"x": x, "sizes": np.array(sizes)}), pieces_of(x, 1, sizes))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(64)))


@pytest.mark.parametrize("sizes", [[3, 4], [7, -1], [-1, -1], [-2, 8], [6], [2**62, 2**62]])
def test_bad_sizes_are_refused_in_the_words_of_the_spec(provider, sizes):
    x = random_bits((2, 6), "float32")
    with pytest.raises(ValueError, match="size_splits") as spec:
        sv.SplitV(sizes, 1, 2)(x)
    session = provider.session(make_model(TensorProto.FLOAT, 1, ["a", "b"]))
    with pytest.raises(Exception, match=re.escape(str(spec.value))):
        session.run(None, {"x": x, "sizes": np.array(sizes)})
    assert_same(session.run(None, {"x": x, "sizes": np.array([1, 5])}), pieces_of(x, 1, [1, 5]))


def test_the_kernel_takes_precedence_over_the_function(provider, run_and_place):
    model = sv.SplitV([2, -1, 3], 1, 3).to_model(("batch", "n"), "float32", target="custom")
    x = random_bits((20, 9), "float32")
    pieces, placed = run_and_place(model, {model.graph.input[0].name: x})
    assert_same(pieces, pieces_of(x, 1, [2, -1, 3]))
    assert placed == {("SplitV", provider.name)}


def test_sizes_are_read_on_the_host_and_data_on_the_device(run_and_place):
    """Asking for either in the other memory would make onnxruntime add a copy."""
    model = parse(
        """g (float[n] x, float[m, k] like) => (float[?] y, float[?] z) {
          sizes = Shape(like) negated = Neg(x)
          a, z = ai.splitv.SplitV <split_dim = 0, num_split = 2> (negated, sizes) y = Abs(a) }""",
        imports=', "ai.splitv" : 1',
    )
    pieces, placed = run_and_place(model, {"x": noise(5), "like": noise(2, 3)})
    assert [len(piece) for piece in pieces] == [2, 3]
    assert {op_type for op_type, _ in placed} == {"Shape", "Neg", "SplitV", "Abs"}


def test_strings_stay_with_the_cpu_op(run_and_place):
    x = np.array(["a", "bc", ""], object)
    pieces, placed = run_and_place(model_for(x, 0, [1, 2]), {"x": x})
    assert [piece.tolist() for piece in pieces] == [["a"], ["bc", ""]]
    assert placed == {("SplitV", "CPUExecutionProvider")}
