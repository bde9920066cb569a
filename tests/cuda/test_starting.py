"""How the command finds NVIDIA's libraries, and what it says when the provider cannot start."""

import os
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime
import pytest
from shared_data import ROOT

import splitv_onnx as sv

pytestmark = pytest.mark.cuda


@pytest.fixture
def run(stand_ins, tmp_path):
    """Run with a site-packages and a driver of the test's own."""
    (tmp_path / "onnxruntime").symlink_to(Path(onnxruntime.__file__).parent)
    wheels = tmp_path / f"nvidia/cu{onnxruntime.cuda_version.partition('.')[0]}/lib"

    def call(target, driver=True, libraries=True, **variables):
        onnx.save(sv.SplitV([1, -1], 0, 2).to_model((4,), target=target), tmp_path / "m.onnx")
        for library in stand_ins.iterdir():
            is_driver = library.name == "libcuda.so.1"
            if driver if is_driver else libraries:
                folder = tmp_path / "driver" if is_driver else wheels
                folder.mkdir(parents=True, exist_ok=True)
                (folder / library.name).symlink_to(library)
        paths = {"PYTHONPATH": f"{tmp_path}:{ROOT}", "LD_LIBRARY_PATH": str(tmp_path / "driver")}
        return subprocess.run(
            [sys.executable, "-m", "splitv_onnx", "run", "m.onnx", "--provider", "cuda"],
            cwd=tmp_path,
            env=os.environ | paths | variables,
            capture_output=True,
            text=True,
        )

    return call


def test_the_libraries_that_pip_installs_are_found(run):
    result = run("custom")
    assert (result.returncode, result.stderr) == (0, "")
    assert "1 split ran on the splitv-onnx native kernel, CUDA" in result.stdout
    assert "Failed" not in result.stdout


def test_a_missing_driver_is_named(run):
    error = run("standard", driver=False, CUDA_VISIBLE_DEVICES="").stderr.splitlines()[-1]
    if "libcuda.so" in subprocess.getoutput("PATH=$PATH:/sbin ldconfig -p"):
        pytest.skip("this machine has a driver")
    assert "no NVIDIA driver was found" in error
    assert "pip install" not in error


def test_missing_libraries_are_named_with_their_extras(run):
    if "libcublas.so" in subprocess.getoutput("PATH=$PATH:/sbin ldconfig -p"):
        pytest.skip("this machine has cuBLAS")
    result = run("standard", libraries=False)
    error = result.stderr.splitlines()[-1]
    assert (result.returncode, result.stdout) == (1, "")
    assert "libcublas.so" in error
    assert f'pip install "onnxruntime-gpu[cuda,cudnn]=={onnxruntime.__version__}"' in error
    assert "CUDA 12 up to 1.26" in error


def test_a_missing_card_is_not_blamed_on_the_model(run):
    error = run("standard", EMULATED_DEVICES="0").stderr.splitlines()[-1]
    assert error.startswith(
        "error: onnxruntime could not start CUDAExecutionProvider: CUDA failure"
    )
    assert "nvidia-smi" in error
