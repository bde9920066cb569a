import json
import os
from pathlib import Path
from typing import NamedTuple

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


class Backend(NamedTuple):
    library: Path
    provider: str
    device: str

    def session(self, model, options=None, **provider_options):
        options = options or ort.SessionOptions()
        options.register_custom_ops_library(str(self.library))
        providers = [(self.provider, provider_options)]
        session = ort.InferenceSession(model.SerializeToString(), options, providers=providers)
        session.disable_fallback()
        assert session.get_providers()[0] == self.provider
        return session

    def upload(self, array):
        return ort.OrtValue.ortvalue_from_numpy(array, self.device, 0)


@pytest.fixture(
    params=[
        pytest.param("emulated", marks=pytest.mark.slow),
        pytest.param("gpu", marks=pytest.mark.cuda),
    ]
)
def backend(request):
    if request.param == "gpu":
        return Backend(request.getfixturevalue("gpu_library"), "CUDAExecutionProvider", "cuda")
    library = request.getfixturevalue("programs") / "libbinding_emulated.so"
    return Backend(library, "AzureExecutionProvider", "cpu")


@pytest.fixture
def run_and_place(backend, tmp_path):
    def run(model, feeds):
        """Give the outputs, and the ops that ran with their providers."""
        options = ort.SessionOptions()
        options.enable_profiling = True
        options.profile_file_prefix = str(tmp_path / "profile")
        session = backend.session(model, options)
        outputs = session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
        nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
        return outputs, {
            (n["op_name"], n["provider"]) for n in nodes if "Memcpy" not in n["op_name"]
        }

    return run
