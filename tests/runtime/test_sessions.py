import concurrent.futures
import re
import subprocess
import sys
import threading
import time
import types

import onnxruntime
import pytest
from graphs import assert_same, needs_kernel, noise, parse, stock_session
from shared_data import ROOT

import splitv_onnx as sv
from splitv_onnx.timing.profiling import profile

OP = sv.SplitV([2, -1], 0, 2)
has_cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers()


@needs_kernel
def test_the_kernel_runs_and_not_the_function():
    outputs, calls = profile(OP.to_model(["n"]), None, lambda s: s.run(None, {"x": noise(5)}))
    assert [call.op_type for call in calls] == ["SplitV"]
    assert_same(outputs, OP(noise(5)))


@needs_kernel
def test_options_can_be_used_again():
    options = onnxruntime.SessionOptions()
    for _ in range(2):
        session = sv.session(OP.to_model(["n"]), sess_options=options)
        assert isinstance(session, onnxruntime.InferenceSession)
        assert_same(session.run(None, {"x": noise(5)}), OP(noise(5)))


@needs_kernel
def test_registering_the_library_as_well_is_explained():
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(sv.get_library_path())
    with pytest.raises(sv.UsageError, match="registered twice"):
        sv.session(OP.to_model(["n"]), sess_options=options)


def test_everything_runs_without_the_library(monkeypatch):
    monkeypatch.setenv("SPLITV_ONNX_LIBRARY", "none")
    with pytest.raises(sv.UnavailableError, match="install a compiler"):
        sv.get_library_path()
    source = parse(
        """g (float[6] x) => (float[?] b, float[?] e) {
          a, b = Split <num_outputs = 2> (x) c, d, e = Split <num_outputs = 3> (x) }"""
    )
    overloaded, bare = sv.convert(source, "custom"), sv.convert(source, "custom")
    del bare.functions[:]
    for model in (overloaded, bare):
        assert_same(sv.session(model).run(None, {"x": noise(6)}), [noise(6)[3:], noise(6)[4:]])


@pytest.mark.skipif(has_cuda, reason="this onnxruntime has the CUDA provider")
def test_a_missing_provider_is_an_error_and_never_a_fallback(cli):
    with pytest.raises(sv.UnavailableError, match="onnxruntime-gpu"):
        sv.session(OP.to_model(["n"]), providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    cli("make", "--shape", "n", "--sizes", "2,-1", "-o", "m.onnx")
    status, out, err = cli("run", "m.onnx", "--provider", "cuda")
    assert (status, out, "onnxruntime-gpu" in err) == (1, "", True)


def test_importing_the_package_imports_no_framework():
    frameworks = {"mindspore", "onnxruntime", "tensorflow", "torch"}
    script = f"import sys, splitv_onnx; sys.exit(len(sys.modules.keys() & {frameworks}))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@needs_kernel
def test_one_model_with_the_ops_of_onnxruntime_extensions():
    pytest.importorskip("onnxruntime_extensions")
    command = [sys.executable, ROOT / "examples/with_extensions.py"]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert out.splitlines() == ["['GET']", "['/MODELS', '200']"]


@pytest.mark.slow
@needs_kernel
def test_a_real_voice_runs_on_the_kernel(cli, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    monkeypatch.syspath_prepend(ROOT)
    from models.catalogue import MODELS

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    source, feeds = hub.hf_hub_download("rhasspy/piper-voices", name), MODELS["piper"].feeds()
    status, out, _ = cli("convert", source, "-o", "voice.onnx", "--target", "custom")
    assert (status, "bit for bit" in out) == (0, True)
    audio, calls = profile("voice.onnx", None, lambda session: session.run(None, feeds), threads=1)
    assert sum(call.op_type == "SplitV" for call in calls) == 9
    assert audio[0].size > 20_000
    assert_same(audio, stock_session(source).run(None, feeds), atol=1e-4)


@needs_kernel
def test_threads_may_share_their_options():
    model, barrier = OP.to_model(["n"], target="custom"), threading.Barrier(4)

    class SlowOptions(onnxruntime.SessionOptions):
        def register_custom_ops_library(self, path):
            super().register_custom_ops_library(path)
            time.sleep(0.05)  # Lets the other threads in at the worst moment.

    def pieces(options):
        barrier.wait()
        return sv.session(model, sess_options=options).run(None, {"x": noise(5)})

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(pieces, [SlowOptions()] * 4):
            assert_same(outputs, OP(noise(5)))


@pytest.fixture
def gpu_build_listed(tmp_path, monkeypatch):
    """What pip leaves when the plain build is unpacked over the GPU build."""
    (tmp_path / "onnxruntime_gpu-1.20.0.dist-info").mkdir()
    metadata = "Metadata-Version: 2.1\nName: onnxruntime-gpu\nVersion: 1.20.0\n"
    (tmp_path / "onnxruntime_gpu-1.20.0.dist-info/METADATA").write_text(metadata)
    monkeypatch.syspath_prepend(tmp_path)
    install = '`pip install "onnxruntime-gpu[cuda,cudnn]"`'
    return f"`pip uninstall -y onnxruntime onnxruntime-gpu`, and then {install}"


@pytest.mark.skipif(has_cuda, reason="this onnxruntime has the CUDA provider")
def test_two_builds_are_named_as_the_cause_of_a_missing_provider(cli, gpu_build_listed):
    cli("make", "--shape", "n", "--sizes", "2,-1", "-o", "m.onnx")
    status, _, err = cli("run", "m.onnx", "--provider", "cuda")
    assert (status, "both onnxruntime and onnxruntime-gpu are installed" in err) == (1, True)
    assert gpu_build_listed in err


@pytest.mark.skipif(has_cuda, reason="the plain build is not installed")
def test_the_empty_package_that_removing_one_build_leaves(gpu_build_listed, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", types.ModuleType("onnxruntime"))
    with pytest.raises(sv.UnavailableError, match=re.escape(gpu_build_listed)):
        sv.session(OP.to_model(["n"]))
