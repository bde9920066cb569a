import os
import zlib
from collections import Counter

import pytest

from splitv_onnx.cli import main


def pytest_collection_modifyitems(items):
    """SPLITV_ONNX_ONE_CASE_IN=N thins out long lists of cases. Every test still runs."""
    step, seen = int(os.environ.get("SPLITV_ONNX_ONE_CASE_IN", 1)), Counter()

    def is_kept(item):
        seen[test := item.nodeid.partition("[")[0]] += 1
        # By a hash, since every Nth case would always take the same value of some parameter.
        return seen[test] == 1 or zlib.crc32(item.nodeid.encode()) % step == 0

    items[:] = filter(is_kept, list(items))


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
