"""The scripts in converters/ and the Python blocks of each framework's page, run as users do."""

import importlib.util
import re
import subprocess
import sys

import onnx
import pytest
from shared_data import ROOT

from splitv_onnx.converters._mindir.rules import RULES


def needing(framework, *values):
    """The examples run in a process of their own, so this one need not import the framework."""
    absent = importlib.util.find_spec(framework) is None
    marks = pytest.mark.skipif(absent, reason=f"{framework} is not installed")
    return pytest.param(framework, *values, marks=marks, id=framework)


def run_in(folder, *arguments):
    result = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "not checked" not in result.stderr
    assert "checked only" not in result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("framework", "shape", "split"),
    [
        needing("mindspore", (3, 7, 8), "Split"),
        needing("tensorflow", (3, 7), "SplitV"),
        needing("torch", (3, 4), "SplitV"),
    ],
)
def test_script(framework, shape, split, tmp_path):
    output = run_in(tmp_path, ROOT / "converters" / f"export_{framework}.py", "out.onnx")
    assert output == f"{shape}\n"
    assert [path.name for path in tmp_path.iterdir()] == ["out.onnx"]
    assert [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node].count(split) == 1


@pytest.mark.parametrize(
    ("framework", "page"),
    [
        needing("mindspore", "mindspore.md"),
        needing("tensorflow", "tensorflow.md"),
        needing("torch", "pytorch.md"),
    ],
)
def test_page(framework, page, tmp_path):
    """Each `print(...)  # text` on the page must print that text."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert promised
    (tmp_path / "page.py").write_text(code, encoding="utf-8")
    assert run_in(tmp_path, "page.py").splitlines() == promised


def test_the_list_of_translated_primitives_is_complete():
    text = (ROOT / "docs" / "mindspore.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| .+? \| (.+) \|$", text.partition("## Operators")[2], re.MULTILINE)
    listed = {name for row in rows[1:] for name in row.split(", ")}
    assert listed == {name for name in RULES if "StandIn" not in name}
