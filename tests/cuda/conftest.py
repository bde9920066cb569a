import json
import os
from pathlib import Path

import onnxruntime as ort
import pytest
from shared_data import ROOT

import splitv_onnx as sv

CUDA = "CUDAExecutionProvider"
ON_STAND_INS = "SPLITV_CUDA_STAND_INS" in os.environ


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
def stand_ins():
    """The folder of the libraries on which the provider runs here, in place of NVIDIA's."""
    if not ON_STAND_INS:
        pytest.skip("needs the stand-ins for CUDA's libraries: run .ci/cuda")
    return Path(os.environ["SPLITV_CUDA_STAND_INS"])


class Provider:
    """onnxruntime's CUDA provider, on a card or on the stand-ins."""

    name = CUDA
    computes = not ON_STAND_INS
    """Whether its own kernels do anything. Ours always do."""

    def session(self, model, options=None, **provider_options):
        return sv.session(model, [(CUDA, provider_options)], sess_options=options)

    def upload(self, array):
        return ort.OrtValue.ortvalue_from_numpy(array, "cuda", 0)


@pytest.fixture(scope="session")
def provider():
    if CUDA not in ort.get_available_providers() and not ON_STAND_INS:
        pytest.skip("needs onnxruntime-gpu")
    try:
        sv.get_library_path()
        Provider().session(sv.SplitV([1, -1], 0, 2).to_model(("n",), target="custom"))
    except sv.UnavailableError as error:
        if ON_STAND_INS:
            raise
        pytest.skip(str(error))
    return Provider()


@pytest.fixture
def run_and_place(provider, tmp_path):
    def run(model, feeds):
        """Give the outputs, and the ops that ran with their providers. Copies count as ops."""
        options = ort.SessionOptions()
        options.enable_profiling = True
        options.profile_file_prefix = str(tmp_path / "profile")
        session = provider.session(model, options)
        outputs = session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
        nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
        return outputs, {(node["op_name"], node["provider"]) for node in nodes}

    return run


@pytest.fixture
def checkout(monkeypatch):
    """Let the test, and the programs that it starts, import `benchmarks`."""
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.chdir(ROOT)
