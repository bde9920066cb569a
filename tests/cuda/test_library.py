"""The library with the real kernels and CUDA runtime in it, where no device is to be had."""

import os
import re
import subprocess
import sys

import pytest

import splitv_onnx as sv

pytestmark = pytest.mark.slow

# In a process of its own, so that the devices can be hidden and the dynamic loader watched.
RUN_MODEL = """
import ctypes, sys
import numpy as np, onnxruntime as ort

library, model, provider, ask = sys.argv[1:]
options = ort.SessionOptions()
options.register_custom_ops_library(library)
session = ort.InferenceSession(model, options, providers=[provider])
session.disable_fallback()
try:
    pieces = session.run(None, {session.get_inputs()[0].name: np.arange(3, dtype=np.int32)})
    print([piece.tolist() for piece in pieces])
except Exception as error:
    print(error)
if ask:
    problem = ctypes.CDLL(library).splitv_cuda_problem
    problem.restype = ctypes.c_char_p
    print(problem().decode())
"""


@pytest.fixture
def run_model(tmp_path):
    model = sv.SplitV([1, -1], 0, 2).to_model(("n",), "int32", target="custom")
    del model.functions[:]
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())

    def run(library, provider="CPUExecutionProvider", ask=""):
        """Give what was printed, and whether anything looked for the driver."""
        result = subprocess.run(
            [sys.executable, "-c", RUN_MODEL, library, path, provider, ask],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "LD_DEBUG": "libs"},
            capture_output=True,
            text=True,
            check=True,
        )
        return result.stdout, "find library=libcuda.so" in result.stderr

    return run


def symbols(file, *options):
    listing = subprocess.run(["nm", *options, file], capture_output=True, text=True, check=True)
    return set(re.findall(r" [A-Za-z] (\S+)$", listing.stdout, re.MULTILINE))


def test_the_cpu_op_runs_and_nothing_looks_for_the_driver(build, run_model):
    assert run_model(build / "libsplitv_ops.so") == ("[[0], [1, 2]]\n", False)


def test_asking_for_the_problem_looks_for_the_driver(build, run_model):
    output, looked = run_model(build / "libsplitv_ops.so", ask="yes")
    assert looked
    assert re.search("no NVIDIA driver was found|no CUDA device is visible", output)


def test_a_failed_launch_becomes_a_status(build, stand_ins, run_model):
    """The provider starts on the stand-ins, but the real runtime in our library finds no driver."""
    output, _ = run_model(build / "libsplitv_ops.so", "CUDAExecutionProvider")
    assert re.search(
        r"FAIL .* the launch of SplitV's CUDA kernel failed with cudaError\w+: ", output
    )


def test_the_runtime_stays_inside_the_library(build):
    dynamic = symbols(build / "libsplitv_ops.so", "--dynamic")
    assert {name for name in dynamic if "cuda" in name.lower()} == {"splitv_cuda_problem"}


def test_nothing_can_wait_allocate_or_copy(build):
    files = [build / "cuda" / "libsplitv_cuda.a", *build.glob("CMakeFiles/splitv_ops.dir/**/*.o")]
    used = set().union(*(symbols(file, "--undefined-only") for file in files))
    assert {name for name in used if name.startswith("cu")} == {
        "cudaLaunchKernel",
        "cudaGetErrorName",
        "cudaGetErrorString",
        "cudaDriverGetVersion",
        "cudaGetDeviceCount",
        "cudaDeviceGetAttribute",
    }
