"""A package in onnxruntime's place reports the switch, so that nothing real starts without it."""

import os
import subprocess
import sys

import pytest
from shared_data import ROOT

SWITCH = "ORT_DISABLE_TELEMETRY"
MODEL = "sv.SplitV([1, -1], 0, 2).to_model((4,))"
RELU = '<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
ROUTES = {
    "a session": f"sv.session({MODEL})",
    "a change of opset": f"import onnx; sv.convert(onnx.parser.parse_model({RELU!r}), opset=13)",
    "an exporter's own import": "import onnxruntime",
    "a child": "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import onnxruntime'])",
}


def switch_at_import(folder, code, **variables):
    report = f"import os; print(os.environ.get({SWITCH!r}), flush=True); os._exit(0)"
    (folder / "onnxruntime.py").write_text(report)
    environment = {name: value for name, value in os.environ.items() if name != SWITCH}
    environment |= {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]), **variables}
    command = [sys.executable, "-c", f"import splitv_onnx as sv; {code}"]
    return subprocess.check_output(command, env=environment, text=True).strip()


@pytest.mark.parametrize("route", ROUTES)
def test_it_is_off_before_onnxruntime_is_imported(tmp_path, route):
    assert switch_at_import(tmp_path, ROUTES[route]) == "1"


def test_the_users_choice_stands(tmp_path):
    assert switch_at_import(tmp_path, ROUTES["a session"], **{SWITCH: "0"}) == "0"
