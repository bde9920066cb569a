"""Folders and files whose names are not UTF-8."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import noise, parse, stock_session

import splitv_onnx as sv

LATIN = os.fsdecode(b"caf\xe9") if os.name == "posix" else "caf\udce9"
X, W = noise(2, 64), noise(64, 64)


@pytest.fixture(params=["inline", "external"])
def folder(cli, request):
    model = parse(
        """g (float[n, 64] x) => (float[n, 40] b) {
          h = MatMul(x, w) a, b = Split <axis = 1> (h, s) }""",
        w=W,
        s=[24, 40],
    )
    Path("plain").mkdir()
    is_external = request.param == "external"
    onnx.save(model, "plain/m.onnx", save_as_external_data=is_external, location="w.bin")
    np.save("plain/x.npy", X)
    try:
        return Path(shutil.copytree("plain", LATIN))
    except (OSError, UnicodeError):
        pytest.skip("this file system takes no such name")


def assert_right(path):
    """Judge a copy under plain names, on stock onnxruntime."""
    copy = Path(shutil.copytree(path.parent, "copy"))
    (copy / path.name).rename(copy / "result.onnx")
    (y,) = stock_session(copy / "result.onnx").run(None, {"x": X})
    np.testing.assert_allclose(y, (X @ W)[:, 24:], atol=1e-4)


@pytest.mark.parametrize("command", ["convert", "optimize"])
@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("plain/m.onnx", "#/out.onnx"),
        ("#/m.onnx", "plain/out.onnx"),
        ("#/m.onnx", "#/m.onnx"),
        ("#/#.onnx", "#/#2.onnx"),
    ],
)
def test_a_model_is_rewritten_and_verified(cli, folder, command, source, output):
    shutil.copy(folder / "m.onnx", folder / f"{LATIN}.onnx")
    source, output = (Path(text.replace("#", LATIN)) for text in (source, output))
    status, out, _ = cli(command, source, "-o", output, "--target", "custom")
    assert (status, "\nverified" in out) == (0, True)
    assert_right(output)


def test_converting_in_place_keeps_the_data_file(cli, folder):
    before = sorted(folder.iterdir())
    assert cli("convert", folder / "m.onnx", "-o", folder / "m.onnx", "--target", "custom")[0] == 0
    assert sorted(folder.iterdir()) == before


def test_it_may_be_the_current_and_the_temporary_folder(cli, folder, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder.absolute()))
    monkeypatch.chdir(folder)
    assert cli("run", "m.onnx", "--input", "x.npy", "-o", f"{LATIN}.npz")[0] == 0
    np.testing.assert_allclose(np.load(f"{LATIN}.npz")["b"], (X @ W)[:, 24:], atol=1e-4)
    assert cli("optimize", "m.onnx", "-o", "out.onnx")[0] == 0
    assert cli("bench", "m.onnx", "out.onnx", "--seconds", "0")[0] == 0
    assert cli("inspect", "m.onnx", "--json")[0] == 0


def test_the_python_calls_take_such_paths(folder):
    path = folder / "m.onnx"
    assert sv.verify(path, sv.optimize(path)).startswith("verified")
    np.testing.assert_allclose(sv.session(path).run(None, {"x": X})[0], (X @ W)[:, 24:], atol=1e-4)
