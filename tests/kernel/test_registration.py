"""How the library meets onnxruntime: registration, shapes and the choice of instruction set."""

import json
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from packaging.version import Version

import splitv_onnx as sv
from splitv_onnx.runtime.library import cpu_instruction_set


def test_the_test_models_cannot_run_without_the_kernel(node):
    with pytest.raises(Exception, match="not a registered function/op"):
        ort.InferenceSession(node("float32", 0, 2).model, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("registered", [True, False])
def test_the_kernel_takes_precedence_over_the_function(library, tmp_path, registered):
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "profile")
    if registered:
        options.register_custom_ops_library(library)
    model = sv.SplitV([2, -1], 0, 2).to_model(("n",), "int32", target="custom")
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    pieces = session.run(None, {model.graph.input[0].name: np.arange(5, dtype=np.int32)})
    assert [piece.tolist() for piece in pieces] == [[0, 1], [2, 3, 4]]
    events = json.loads(Path(session.end_profiling()).read_text())
    ran = {event["args"]["op_name"] for event in events if event["cat"] == "Node"}
    assert ("SplitV" in ran, "Split" in ran) == (registered, not registered)


@pytest.mark.skipif(Version(ort.__version__) < Version("1.28"), reason="the shape hook is off")
def test_outputs_keep_the_type_and_the_dimensions_off_the_axis(node):
    outputs = node("int16", -2, 2, shape=["batch", None, 10, 3]).session.get_outputs()
    assert [output.type for output in outputs] == ["tensor(int16)"] * 2
    first, second = (output.shape for output in outputs)
    assert (first[0], first[3]) == ("batch", 3)
    assert first[:2] == second[:2]
    # Equal names would let onnxruntime put one piece in a buffer sized for another.
    assert len({first[1], first[2], second[2], 10, -1}) == 5


UNLOAD_AND_RUN = """
import _ctypes, ctypes
import numpy as np, splitv_onnx as sv

session = sv.session(sv.SplitV([1, -1], 0, 2).to_model(("n",), "int32", target="custom"))
handle = ctypes.CDLL(sv.get_library_path())._handle
for holder in ("this script", "onnxruntime"):
    _ctypes.dlclose(handle)
print([piece.tolist() for piece in session.run(None, {"x": np.arange(3, dtype=np.int32)})])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="calls dlclose")
def test_a_session_outlives_the_hosts_hold_on_the_library(library):
    result = subprocess.run([sys.executable, "-c", UNLOAD_AND_RUN], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "[[0], [1, 2]]\n")


def test_an_unknown_instruction_set_is_an_error(node, monkeypatch):
    monkeypatch.setenv("SPLITV_ONNX_ISA", "mmx")
    assert cpu_instruction_set() is None
    with pytest.raises(Exception, match=r"SPLITV_ONNX_ISA is 'mmx', but this .* runs .*portable"):
        node("float32", 0, 2)


@pytest.mark.skipif(platform.system() != "Linux", reason="reads /proc/cpuinfo")
def test_the_fastest_instruction_set_is_chosen(library, monkeypatch):
    monkeypatch.delenv("SPLITV_ONNX_ISA", raising=False)
    flags = Path("/proc/cpuinfo").read_text().split()
    by_flag = {"avx512vl": "avx512", "avx2": "avx2", "asimd": "neon"}
    assert cpu_instruction_set() == next((by_flag[f] for f in by_flag if f in flags), "portable")
