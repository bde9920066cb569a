import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import (
    OPSETS,
    TARGETS,
    assert_gives,
    assert_same,
    both_sessions,
    dims,
    needs_kernel,
    noise,
    ops,
)
from onnx import helper

import splitv_onnx as sv
from splitv_onnx.runtime import running

DTYPES = ["float32", "float16", "float64", "int8", "uint8", "int16", "uint16", "int32", "uint32"]
DTYPES += ["int64", "uint64", "bool", "object"]
FORMS = [7, 8, 9, 10, 11, 12, 13, 18]
"""The opsets at which the standard ops that we use change."""


def numpy_split(x, lengths, axis):
    return np.split(x, np.cumsum(lengths)[:-1], axis)


@pytest.mark.parametrize("seed", range(300))
def test_agrees_with_numpy(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(0, 5, random.integers(1, 6)).tolist()
    shape = random.choice(5, random.integers(1, 6), p=[0.04, 0.24, 0.24, 0.24, 0.24]).tolist()
    axis = int(random.integers(-len(shape), len(shape)))
    shape[axis] = sum(lengths)
    sizes = list(lengths)
    if random.random() < 0.7:
        sizes[random.integers(len(sizes))] = -1
    declared = [[n, f"d{at}", None][random.integers(3)] for at, n in enumerate(shape)]
    dtype = np.dtype(random.choice(DTYPES))
    x = random.integers(0, 2 if dtype.kind == "b" else 100, shape)
    x = (x.astype(str) if dtype.kind == "O" else x).astype(dtype)
    at_run_time = random.random() < 0.3
    target, opset = random.choice(TARGETS), OPSETS[seed % len(OPSETS)]
    op = sv.SplitV(sizes, axis, len(sizes))
    model = op.to_model(declared, dtype, target, opset, runtime_sizes=at_run_time)
    feeds = {"x": x} | ({"size_splits": np.array(sizes)} if at_run_time else {})
    assert_gives(model, feeds, numpy_split(x, lengths, axis))
    assert_same(op(x), numpy_split(x, lengths, axis))
    assert sv.convert(model, target) == model


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("target", TARGETS)
def test_every_opset_and_target(target, opset):
    model = sv.SplitV([2, -1, 3], -1, 3).to_model(("batch", "n"), "float32", target, opset)
    assert [dims(y) for y in model.graph.output] == [["batch", 2], ["batch", "n - 5"], ["batch", 3]]
    for n in (5, 9):
        assert_gives(model, {"x": noise(2, n)}, numpy_split(noise(2, n), [2, n - 5, 3], -1))


@pytest.mark.parametrize("opset", FORMS)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(2, 4, 3), (2, 4, 0), (0, 4, 3)])
def test_text_is_copied_whole(shape, target, opset):
    x = noise(*shape).astype(str).astype(object)
    model = sv.SplitV([1, 0, -1], 1, 3).to_model(["a", "b", "c"], "string", target, opset)
    assert_gives(model, {"x": x}, numpy_split(x, [1, 0, 3], 1))
    assert ops(sv.convert(model, "custom")) == {"SplitV": 1}


def test_what_each_target_holds():
    def nodes(shape, target):
        return ops(sv.SplitV([2, -1], 0, 2).to_model(shape, target=target))

    assert nodes([6], "auto") == nodes([6], "standard") == {"Split": 1}
    assert nodes([6], "custom") == nodes(["n"], "auto") == nodes(["n"], "custom") == {"SplitV": 1}
    assert set(nodes(["n"], "standard")) == {"Shape", "Gather", "Sub", "Abs", "Concat", "Split"}


@pytest.mark.parametrize("opset", FORMS)
@pytest.mark.parametrize("target", TARGETS)
def test_unknown_rank(target, opset):
    model = sv.SplitV([1, -1], -1, 2).to_model(None, "float32", target, opset)
    for session in both_sessions(model):
        for x in (noise(4), noise(2, 3, 4)):
            assert_same(session.run(None, {"x": x}), numpy_split(x, [1, 3], -1))
    # The checker has one objection, which it has to any graph input of unknown rank.
    with pytest.raises(onnx.checker.ValidationError, match="Field 'shape' of 'type' is required"):
        onnx.checker.check_model(model)
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.shape.dim.add()
    onnx.checker.check_model(model, full_check=True)


BAD_SIZES = [
    *([1, 2, 2], [3, 3, 1], [3, 4, -1], [10**7, 0, -1], [-1, -1, 6], [-1, -1, 2], [-1, -1, 8]),
    *(
        [-1, -1, -1],
        [-2, 4, 4],
        [8, -2, 0],
        [-2, -1, 3],
        [2**63 - 1, 2**63 - 1, 8],
        [-(2**63), 6, -(2**63)],
    ),
    *([3, 3], [1, -1], [1, 1, 1, 3], [6, 0, 0, 0], []),
]


@pytest.mark.parametrize("opset", FORMS)
@pytest.mark.parametrize("target", ["standard", "custom"])
def test_bad_sizes_at_run_time_are_an_error(target, opset):
    model = sv.SplitV([0, 0, 0], 1, 3).to_model(
        ["b", "n"], "float32", target, opset, runtime_sizes=True
    )
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "count"
    for session in both_sessions(model):
        for x in (noise(2, 6), noise(0, 6)):
            for sizes in ([-1, 2, 3], [1, -1, 3], [1, 2, -1], [1, 2, 3]):
                got = session.run(None, {"x": x, "size_splits": np.array(sizes)})
                assert_same(got, numpy_split(x, [1, 2, 3], 1))
            for sizes in BAD_SIZES:
                with pytest.raises(Exception, match="ONNXRuntimeError"):
                    session.run(None, {"x": x, "size_splits": np.array(sizes, np.int64)})


@pytest.mark.parametrize("opset", FORMS)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("sizes", "length"), [([2, -1, 3], 4), ([2, -1, 3], 0), ([2, 3], 6), ([2, 3], 4)]
)
def test_a_dimension_that_does_not_fit_is_an_error(sizes, length, target, opset):
    model = sv.SplitV(sizes, 0, len(sizes)).to_model(["n"], "float32", target, opset)
    for session in both_sessions(model):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            session.run(None, {"x": noise(length)})


@pytest.mark.parametrize("opset", FORMS)
@pytest.mark.parametrize("target", TARGETS)
def test_nodes_for_a_hand_built_graph(target, opset):
    op = sv.SplitV([1, -1], 0, 2)
    nodes = op.to_nodes("x", ["a", "t"], target=target, opset=opset)
    nodes += op.to_nodes("t", ["b", "c"], target=target, opset=opset, sizes_input="s")
    infos = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None]) for name in "xabc"]
    sizes = helper.make_tensor_value_info("s", onnx.TensorProto.INT64, [2])
    graph = helper.make_graph(nodes, "g", [infos[0], sizes], infos[1:])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    if target != "standard":
        model = sv.convert(model, target)
    assert_gives(
        model, {"x": noise(7), "s": np.array([-1, 2])}, numpy_split(noise(7), [1, 4, 2], 0)
    )


@needs_kernel
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_types_beyond_numpy(dtype):
    x = noise(2, 5).astype(dtype)
    model = sv.SplitV([2, -1], 1, 2).to_model([2, "n"], dtype, "custom", 21)
    onnx.checker.check_model(model, full_check=True)
    assert_same(list(running.run(sv.session(model), {"x": x}).values()), numpy_split(x, [2, 3], 1))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"target": "fast"}, "unknown target"),
        ({"opset": 6}, "outside 7 to"),
        ({"opset": OPSETS[-1] + 1}, "outside 7 to"),
        ({"dtype": "float33"}, "unknown element type"),
        ({"dtype": "complex64"}, "cannot split complex64"),
        ({"dtype": "bfloat16", "opset": 11}, "opset 13"),
        ({"dtype": "int4", "opset": 21}, "target custom"),
        ({"shape": [1]}, "needs at least 2"),
        ({"shape": [-1]}, "a name or None"),
    ],
)
def test_wrong_arguments(arguments, words):
    with pytest.raises(ValueError, match=words):
        sv.SplitV([2, -1], 0, 2).to_model(**{"shape": ["n"]} | arguments)
