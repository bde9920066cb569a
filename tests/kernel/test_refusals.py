"""The kernel refuses what the Python spec refuses, in the same words."""

import random
import re

import numpy as np
import pytest

from splitv_onnx.spec import INT64_MAX, SplitSpec

HOSTILE = [-INT64_MAX - 1, -2, -1, -1, 2**31, 2**32, 2**62, INT64_MAX]
CAUSES = [
    "elements, but",
    "a size is 0",
    "more than one",
    "overflows",
    "is outside",
    "sums to",
    "needs at least",
    "sizes)",
]


def outcome(split, *arguments):
    try:
        return [piece.tolist() for piece in split(*arguments)]
    except Exception as error:  # onnxruntime's errors have no narrower base
        return str(error).split("Status Message: ")[-1]


def test_fuzzed_arguments_meet_the_same_end_as_in_python(node):
    rng = random.Random(7)
    outcomes = []
    for _ in range(40):
        count = rng.choice([1, 2, 3, 4, 16, 17])
        axis = rng.choice([-INT64_MAX, -3, -2, -1, -1, 0, 0, 0, 1, 2, INT64_MAX])
        kernel = node("int32", axis, count, threads=1)

        def spec(x, sizes, axis=axis, count=count):
            return SplitSpec(sizes, axis, count)(x)

        for _ in range(50):
            shape = [rng.randrange(6) for _ in range(rng.randrange(4))]
            x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
            length = count if rng.random() < 0.9 else rng.randrange(20)
            sizes = [
                rng.choice(HOSTILE) if rng.random() < 0.3 else rng.randrange(3)
                for _ in range(length)
            ]
            outcomes.append(outcome(spec, x, sizes))
            assert outcome(kernel, x, sizes) == outcomes[-1], (shape, sizes, axis)
    assert sum(isinstance(result, list) for result in outcomes) > 20
    assert [cause for cause in CAUSES if cause not in str(outcomes)] == []


@pytest.mark.parametrize(("sizes", "rank"), [(4, 0), ([[4]], 2)])
def test_sizes_must_be_a_vector(node, sizes, rank):
    with pytest.raises(Exception, match=f"size_splits must have rank 1, got rank {rank}"):
        node("float32", 0, 1)(np.zeros(4, np.float32), sizes)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"num_split": 0}, "num_split must be positive, got 0"),
        ({"num_split": 2}, "it has 3 outputs, but num_split is 2"),
        ({"num_split": INT64_MAX}, f"it has 3 outputs, but num_split is {INT64_MAX}"),
        ({"num_split": None}, "it needs the integer attribute num_split"),
        ({"split_dim": None}, "it needs the integer attribute split_dim"),
        ({"split_dim": 1.0}, "it needs the integer attribute split_dim"),
    ],
    ids=str,
)
def test_a_wrong_node_is_refused_by_name_at_load(node, attributes, message):
    with pytest.raises(Exception, match=re.escape(f"SplitV node 'cut': {message}")):
        node("float32", 0, 3, shape=[6], **attributes)
