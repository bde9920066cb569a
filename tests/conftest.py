import os

import pytest

from splitv_onnx.cli import main

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime is imported later, and so sees it.


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Run the program in an empty folder. Give its exit status, its output and its errors."""
    monkeypatch.chdir(tmp_path)

    def call(*words):
        status = main([str(word) for word in words])
        out, err = capfd.readouterr()
        assert "Traceback" not in err
        assert "unexpected" not in err
        return status, out, err

    return call
