"""`--input` with the tensors of ONNX's test data sets."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import noise, parse

A, B = noise(3, 2), noise(3, 2, seed=1)


@pytest.fixture
def data_set(cli):
    onnx.save(
        parse("g (float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { y = Sub(a, b) }"), "m.onnx"
    )
    Path("set").mkdir()

    def write(**tensors):
        for stem, (array, name) in tensors.items():
            onnx.save_tensor(onnx.numpy_helper.from_array(array, name), f"set/{stem}.pb")

    return write


@pytest.mark.parametrize(
    ("first", "second", "inputs"),
    [
        ((A, "a"), (B, "b"), ["set/input_0.pb", "set/input_1.pb"]),
        ((B, "b"), (A, "a"), ["set/"]),
        ((A, ""), (B, ""), ["set/input_1.pb", "set/input_0.pb"]),
        ((A, "in:0"), (B, "in:1"), ["set"]),
        ((B, "a"), (A, "b"), ["b=set/input_0.pb", "a=set/input_1.pb"]),
    ],
)
def test_tensors_go_by_the_given_name_then_their_own_then_their_place(
    cli, data_set, first, second, inputs
):
    data_set(input_0=first, input_1=second, output_0=(A, "y"))
    assert cli("run", "m.onnx", "-o", "y.npz", *(f"--input={text}" for text in inputs))[0] == 0
    np.testing.assert_array_equal(np.load("y.npz")["y"], A - B)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("set/other.pb", "say which input"),
        ("set/input_2.pb", "the model has 2 inputs"),
        ("a=set/input_0.pb", "takes float32, not float64"),
        ("a=set/empty.pb", "not a whole ONNX tensor"),
        ("a=set/cut.pb", "not a whole ONNX tensor"),
        ("a=set/model.pb", "not a whole ONNX tensor"),
        ("a=set", "is a folder"),
        (".", "is a folder"),
    ],
)
def test_a_wrong_tensor_is_a_wrong_call(cli, data_set, given, words):
    data_set(other=(A, ""), input_2=(A, ""), input_0=(A.astype("f8"), "a"))
    Path("set/empty.pb").touch()
    Path("set/cut.pb").write_bytes(Path("set/other.pb").read_bytes()[:-3])
    Path("set/model.pb").write_bytes(Path("m.onnx").read_bytes())
    status, _, err = cli("run", "m.onnx", "--input", given)
    assert (status, words in err) == (2, True), err
