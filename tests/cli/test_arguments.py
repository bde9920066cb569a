import numpy as np
import onnx
import pytest
from graphs import dims, noise, parse, sizes_in


@pytest.mark.parametrize(
    ("words", "sizes"),
    [
        (["2,-1,3"], (2, -1, 3)),
        (["2, -1, 3"], (2, -1, 3)),
        (["[2,-1,3]"], (2, -1, 3)),
        (["(2, -1, 3,)"], (2, -1, 3)),
        (["2", "-1", "3"], (2, -1, 3)),
        (["[2,", "-1,", "3]"], (2, -1, 3)),
        (["2\uff0c\u22121\uff0c3"], (2, -1, 3)),
        (["-1,3"], (-1, 3)),
        (["-1"], (-1,)),
    ],
)
def test_spellings_of_sizes(cli, words, sizes):
    assert cli("make", "--sizes", *words, "--shape", "4,n", "--axis", "-1", "-o", "m.onnx")[0] == 0
    assert sizes_in("m.onnx") == [sizes]


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("1x3x640x640", [1, 3, 640, 640]),
        ("1 \u00d7 3", [1, 3]),
        ("Nx3xHxW", ["N", 3, "H", "W"]),
        ("[batch, 10]", ["batch", 10]),
        ("batchx10", ["batch", 10]),
        ("boxes,max_len", ["boxes", "max_len"]),
        ("boxes", ["boxes"]),
        ("-1,?,None,4", [None, None, None, 4]),
    ],
)
def test_spellings_of_shapes(cli, text, shape):
    assert cli("make", "--shape", text, "--sizes", "-1", "-o", "m.onnx")[0] == 0
    assert dims(onnx.load("m.onnx").graph.input[0]) == shape


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("make --shape 4 --sizes 2,,2", "whole numbers"),
        ("make --shape 4 --sizes 1.5,2.5", "whole numbers"),
        ("make --shape 4,-2 --sizes 4", "no dimension"),
        ("make --shape 4 --sizes 2,3", "sums to 5"),
        ("make --shape 4 --sizes 4 --axis 1", "outside [-1, 1)"),
        ("make --shape 4 --sizes 4 --target fast", "invalid choice"),
        ("make --shape 4", "--sizes"),
        ("convert nothing.onnx", "does not exist"),
        ("convert .", "is a folder"),
        ("optimize nothing.onnx --frobnicate", "unrecognized"),
    ],
)
def test_a_wrong_call_exits_2_and_writes_nothing(cli, tmp_path, words, message):
    status, out, err = cli(*words.split(), "-o", "m.onnx")
    assert (status, out, list(tmp_path.iterdir())) == (2, "", [])
    assert message in err


@pytest.fixture
def model(cli):
    source = parse(
        "g (float[n, 4] x) => (float[n, 2] a, float[n, 2] file) { a, file = Split <axis = 1, num_outputs = 2> (x) }"
    )
    source.graph.input[0].name = source.graph.node[0].input[0] = "serving/x:0"
    path = "\u6a21\u578b \u00e9 MODEL.ONNX"
    onnx.save(source, path, format="protobuf")
    return path


@pytest.mark.parametrize("shape", ["serving/x:0=7x4", "serving/x:0:7,4", "7x4"])
def test_odd_names_and_paths(cli, model, shape):
    status, out, _ = cli(
        "convert", model, "-o", "\u0432\u044b\u0445\u043e\u0434 1.ONNX", "--shape", shape
    )
    assert (status, "serving/x:0=[7, 4] and" in out) == (0, True)


@pytest.mark.parametrize("given", ["serving/x:0=my x.npy", "my x.npy", "all.npz"])
def test_inputs_from_files(cli, model, given):
    x = noise(3, 4)
    np.save("my x.npy", np.asfortranarray(x).astype(">f4"))
    np.savez("all.npz", **{"serving/x:0": x})
    assert cli("run", model, "--input", given, "-o", "out.npz")[0] == 0
    np.testing.assert_array_equal(np.load("out.npz")["file"], x[:, 2:])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--input double.npy", "takes float32, not float64"),
        ("--input wide.npy", "has the shape [n, 4], not [2, 5]"),
        ("--input cut.npy", "not a whole .npy"),
        ("--input text.npy", "not a whole .npy"),
        ("--input objects.npy", "no Python objects"),
        ("--input gone.npy", "does not exist"),
        ("--input y=wide.npy", "no input 'y'"),
        ("--shape n,4", "a number for every dimension"),
        ("--shape 1,4 --shape 2,4", "given twice"),
        ("--shape 99999999999,4", "the limit is 8 GiB"),
        ("-o missing/out.npz", "does not exist"),
        ("-o other.onnx", "must end in"),
    ],
)
def test_wrong_inputs(cli, tmp_path, model, words, message):
    np.save("double.npy", np.zeros((2, 4)))
    np.save("wide.npy", noise(2, 5))
    np.save("objects.npy", np.array([{}]))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "wide.npy").read_bytes()[:-9])
    (tmp_path / "text.npy").write_text("1,2,3,4")
    status, _, err = cli("run", model, *words.split())
    assert (status, err.count("\n")) == (2, 1)
    assert message in err
