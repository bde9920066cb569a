import json

import numpy as np
import pytest
from shared_data import SHARED, needs_shared

import splitv_onnx as sv

X = np.arange(12).reshape(2, 6)


def test_pieces_are_views_in_a_list():
    pieces = sv.SplitV([2, -1, 3], 1, 3)(X)
    assert isinstance(pieces, list)
    assert [p.tolist() for p in pieces] == [[[0, 1], [6, 7]], [[2], [8]], [[3, 4, 5], [9, 10, 11]]]
    assert all(np.shares_memory(piece, X) for piece in pieces)


@pytest.mark.parametrize(
    ("sizes", "lengths"),
    [([0, 6], [0, 6]), ([6, -1], [6, 0]), ([-1], [6]), ((np.int32(2), np.int64(-1)), [2, 4])],
)
def test_edge_sizes(sizes, lengths):
    assert [p.shape[1] for p in sv.SplitV(sizes, np.int8(-1), len(sizes))(X)] == lengths


@pytest.mark.parametrize("dtype", [np.float64, bool, str, object])
def test_any_element_type(dtype):
    x = X.astype(dtype)
    assert [p.dtype for p in sv.SplitV([1, 1], 0, 2)(x)] == [x.dtype] * 2


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((6, 1, 1), TypeError, "tuple or list"),
        ((np.array([2, 4]), 1, 2), TypeError, "tuple or list"),
        (([2.0, 4], 1, 2), TypeError, "2.0"),
        (([True, 5], 1, 2), TypeError, "bool"),
        (([np.True_, 5], 1, 2), TypeError, "bool"),
        (([2, 4], True, 2), TypeError, "split_dim"),
        (([2, 4], 1.0, 2), TypeError, "split_dim"),
        (([6], 1, True), TypeError, "num_split"),
        (([2, 4], 1, 3), ValueError, "2 elements, but num_split is 3"),
        (([], 1, 0), ValueError, "positive, got 0"),
        (([-1, -1], 1, 2), ValueError, "more than one -1"),
        (([-2, 8], 1, 2), ValueError, "holds -2"),
        (([2**62, 2**62], 1, 2), ValueError, "overflows"),
    ],
)
def test_what_is_known_at_construction_fails_there(arguments, error, words):
    with pytest.raises(error, match=words):
        sv.SplitV(*arguments)


@pytest.mark.parametrize(
    ("sizes", "axis", "x", "error", "words"),
    [
        ([2, 4], 1, X.tolist(), TypeError, "numpy array"),
        ([2, 4], 1, None, TypeError, "numpy array"),
        ([1], 0, np.float32(1), TypeError, "numpy array"),
        ([2, 3], 1, X, ValueError, "sums to 5, but the dimension is 6"),
        ([3, 4, -1], 1, X, ValueError, "needs at least 7"),
        ([2, 4], 2, X, ValueError, r"outside \[-2, 2\)"),
        ([2, 4], -3, X, ValueError, "outside"),
        ([1], 0, np.array(1), ValueError, "rank 0"),
    ],
)
def test_what_needs_the_input_fails_at_the_call(sizes, axis, x, error, words):
    op = sv.SplitV(sizes, axis, len(sizes))
    with pytest.raises(error, match=words):
        op(x)


def test_symbolic_shapes():
    op = sv.SplitV([2, -1, 3], 1, 3)
    assert op.output_shapes(("batch", 10)) == [("batch", 2), ("batch", 5), ("batch", 3)]
    assert op.output_shapes((None, "n")) == [(None, 2), (None, "n - 5"), (None, 3)]
    assert op.output_shapes([1, None])[1] == (1, None)
    assert sv.SplitV([0, -1], 0, 2).output_shapes(["n"]) == [(0,), ("n",)]
    with pytest.raises(ValueError, match="needs at least 5"):
        op.output_shapes(("batch", 4))


def _framework_arguments(case):
    types = {"tuple": tuple, "list": lambda a: a.tolist(), "numpy.ndarray": np.array}
    types |= {"numpy.int32": np.int32, "numpy.int64": np.int64}

    def converted(value, key):
        return types[case[key]](value) if key in case else value

    sizes = case["size_splits"]
    if "elements_as" in case:
        sizes = [converted(size, "elements_as") for size in sizes]
    dtype = {"string": str, "bfloat16": np.float16}.get(case["dtype"], case["dtype"])
    return converted(np.zeros(case["shape"], dtype), "input_as"), (
        converted(sizes, "size_splits_as"),
        converted(case["split_dim"], "split_dim_as"),
        converted(case["num_split"], "num_split_as"),
    )


@needs_shared
def test_against_the_frameworks():
    """MindSpore decides, but where the specification says otherwise."""
    as_tensorflow = ("explicit_zero", "empty_split_axis_zeros", "input_ndarray", "dtype_")
    cases = json.loads((SHARED / "fixtures/frameworks.json").read_text())["cases"]
    assert len(cases) == 81
    for case in cases:
        name, expected = case["name"], case["mindspore"]
        if name.startswith(as_tensorflow) or "numpy_int" in name:
            expected = case["tensorflow"]
        if name.startswith("minus_one_overdrawn"):
            expected = {"error": "ValueError"}
        x, arguments = _framework_arguments(case)
        try:
            actual = {"shapes": [list(piece.shape) for piece in sv.SplitV(*arguments)(x)]}
        except (TypeError, ValueError) as error:
            actual = {"error": type(error).__name__}
        assert actual.items() <= expected.items(), name
