"""The names under which `run -o` saves outputs."""

import zipfile
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np
import onnx
import pytest
from graphs import parse


def saved(cli, *names):
    """Save outputs that hold their own positions. Give the archive, and what was said."""
    numbers = range(len(names))
    outputs = ", ".join(f"float[1] y{k}" for k in numbers)
    body = " ".join(f"y{k} = Add(x, k{k})" for k in numbers)
    model = parse(
        f"g (float[1] x) => ({outputs}) {{ {body} }}", **{f"k{k}": np.float32(k) for k in numbers}
    )
    for node, output, name in zip(model.graph.node, model.graph.output, names, strict=True):
        node.output[0] = output.name = name
    onnx.save(model, "m.onnx")
    np.save("x.npy", np.zeros(1, np.float32))
    status, out, _ = cli("run", "m.onnx", "--input", "x.npy", "-o", "y.npz")
    assert status == 0
    return {name: array.item() for name, array in np.load("y.npz").items()}, out


def test_usual_names_stay(cli):
    names = ["dense/BiasAdd:0", "y:0", "a.b", "..c", "50%", "\N{DEGREE SIGN}C", "file"]
    archive, out = saved(cli, *names)
    assert (archive, "saved" in out) == ({name: k for k, name in enumerate(names)}, False)


@pytest.mark.parametrize(
    "name", ["../../y", "/model/y", "a/../../y", "..\\y", "C:y", "C:/y", "//host/y", "a/.. /y"]
)
def test_no_name_leads_out_of_the_folder(cli, name):
    archive, out = saved(cli, name)
    (member,) = zipfile.ZipFile("y.npz").namelist()
    for path in (PurePosixPath(member), PureWindowsPath(member)):
        assert (path.anchor, ".." in map(str.strip, path.parts)) == ("", False)
    assert f"as '{next(iter(archive))}'" in out


@pytest.mark.parametrize(
    "names",
    [
        ("y\0a", "y\0b"),
        ("y\0", "y%00"),
        ("y", "y.npy"),
        ("y.npy", "y"),
        ("a" * 70_000, "a" * 70_001),
    ],
    ids=["nul", "escaped", "suffix", "suffix first", "long"],
)
def test_no_output_is_lost(cli, names):
    assert list(saved(cli, *names)[0].values()) == [0, 1]


def test_an_output_keeps_its_name_beside_a_sequence(cli):
    text = "g (float[1] x) => (seq(float[1]) y, float[1] z) { y = SequenceConstruct(x) z = Neg(x) }"
    model = parse(text)
    model.graph.node[1].output[0] = model.graph.output[1].name = "y/0"
    onnx.save(model, "m.onnx")
    np.save("x.npy", np.ones(1, np.float32))
    assert cli("run", "m.onnx", "--input", "x.npy", "-o", "y.npz")[0] == 0
    assert {n: a.item() for n, a in np.load("y.npz").items()} == {"y/0": -1, "y/0~2": 1}


def test_the_next_model_reads_an_escaped_name(cli):
    saved(cli, "unused", "/model/y")
    np.savez("y.npz", **{"%2Fmodel/y": np.load("y.npz")["%2Fmodel/y"]})
    model = parse("g (float[1] x) => (float[1] z) { z = Neg(x) }")
    model.graph.node[0].input[0] = model.graph.input[0].name = "/model/y"
    onnx.save(model, "next.onnx")
    assert cli("run", "next.onnx", "--input", "y.npz", "-o", "z.npz")[0] == 0
    assert np.load("z.npz")["z"] == -1
