import pytest

from splitv_onnx.cli import main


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
