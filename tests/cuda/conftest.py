import os
from pathlib import Path

import onnxruntime as ort
import pytest

import splitv_onnx as sv
from splitv_onnx.runtime.library import cuda_problem


@pytest.fixture(scope="session")
def build():
    """The CMake build folder that .ci/cuda makes, with the host and device tests in it."""
    if "SPLITV_CUDA_BUILD" not in os.environ:
        pytest.skip("needs a build with nvcc in SPLITV_CUDA_BUILD: run .ci/cuda")
    return Path(os.environ["SPLITV_CUDA_BUILD"])


@pytest.fixture(scope="session")
def programs(build):
    return build / "cuda" / "tests"


@pytest.fixture(scope="session")
def gpu_library():
    """The installed kernel library, on a machine where its CUDA op can run."""
    if "CUDAExecutionProvider" not in ort.get_available_providers():
        pytest.skip("this onnxruntime has no CUDAExecutionProvider: install onnxruntime-gpu")
    try:
        problem = cuda_problem()
    except sv.UnavailableError as error:
        problem = str(error)
    if problem:
        pytest.skip(problem)
    # The provider may be listed and still lack cuDNN or cuBLAS. It then gives way to the CPU.
    if hasattr(ort, "preload_dlls"):
        ort.preload_dlls()
    model = sv.SplitV([1, 1], 0, 2).to_model((2,), "float32", target="standard")
    session = ort.InferenceSession(model.SerializeToString(), providers=["CUDAExecutionProvider"])
    if "CUDAExecutionProvider" not in session.get_providers():
        pytest.skip("onnxruntime cannot start its CUDAExecutionProvider: see its log")
    return sv.get_library_path()
