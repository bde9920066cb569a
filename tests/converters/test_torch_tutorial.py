"""The tutorial runs from top to bottom, and prints what it shows."""

import importlib.util
import re
import shlex
import subprocess
import sys

import pytest
from shared_data import ROOT

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("torch_rechub") is None, reason="torch-rechub is not installed"
)


def steady(command, lines):
    """Leave out what the machine decides: times, and how many requests were tried in them."""
    if "bench" in command:
        return [line.split()[0] for line in lines if ".onnx" in line]
    return [line.partition(":")[0] if re.match("time|verified", line) else line for line in lines]


def test_the_tutorial(tmp_path):
    def run(*words):
        done = subprocess.run(
            [sys.executable, *words], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    text = (ROOT / "docs/tutorial.md").read_text("utf-8")
    blocks = re.findall(r"^```(python|console)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert {language for language, _ in blocks} == {"python", "console"}
    for language, block in blocks:
        if language == "python":
            run("-c", block)
        else:
            command, *shown = block.splitlines()
            printed = run("-m", "splitv_onnx", *shlex.split(command)[2:])
            assert steady(command, printed) == steady(command, shown)
