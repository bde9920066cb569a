"""Models that hold another library's ops are verified, run and timed, if the caller names it."""

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import parse

import splitv_onnx as sv

WORD = "onnxruntime-extensions"
TABLE = np.arange(32, dtype="f4").reshape(8, 4)
TEXT = """g (string[b] s) => (float[b, 4] y) <int64[1] n = {8}> {
  i = ai.onnx.contrib.StringToHashBucketFast(s, n) j = Identity(i) y = Gather(t, j) }"""
COMMANDS = [
    ("run", "m.onnx"),
    ("bench", "m.onnx", "m.onnx", "--seconds", "0"),
    ("convert", "m.onnx", "-o", "o.onnx"),
    ("optimize", "m.onnx", "-o", "o.onnx", "--shape", "s=4"),
]


def hashed(table=TABLE):
    return parse(TEXT, imports=', "ai.onnx.contrib" : 1', t=table)


@pytest.fixture
def path(cli):
    onnx.save(hashed(), "m.onnx")
    return pytest.importorskip("onnxruntime_extensions").get_library_path()


@pytest.mark.parametrize("command", COMMANDS, ids=lambda words: words[0])
def test_a_command_names_the_cure_and_takes_it(cli, path, command):
    assert f"'ai.onnx.contrib' with --library {WORD}" in "".join(cli(*command)[1:])
    status, out, _ = cli(*command, "--library", WORD, "--library", path)
    assert (status, "--library" in out) == (0, False)
    assert ("\nverified" in out) == ("-o" in command)
    assert ("\ntime: " in out) == ("optimize" in command)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda words: words[0])
@pytest.mark.parametrize(("file", "words"), [("m.onnx", "does not load"), ("none.so", "no file")])
def test_what_is_no_library_is_a_wrong_call(cli, path, tmp_path, command, file, words):
    status, _, err = cli(*command, "--library", file)
    assert (status, words in err) == (2, True)
    assert [each.name for each in tmp_path.iterdir()] == ["m.onnx"]


def test_verify_sees_past_the_other_op(path):
    assert sv.verify(hashed(), hashed(), libraries=[path]).startswith("verified")
    with pytest.raises(sv.VerificationError, match="output 'y' differs"):
        sv.verify(hashed(), hashed(TABLE[::-1]), libraries=WORD)
    with pytest.raises(sv.VerificationError, match="libraries="):
        sv.verify(hashed(), hashed())


def test_sessions_may_share_their_options(path):
    feeds = {"s": np.array(["a", "b", "c"], object)}
    theirs, ours = onnxruntime.SessionOptions(), onnxruntime.SessionOptions()
    theirs.register_custom_ops_library(path)
    expected = onnxruntime.InferenceSession("m.onnx", theirs, ["CPUExecutionProvider"]).run(
        None, feeds
    )
    for _ in range(2):
        session = sv.session("m.onnx", sess_options=ours, libraries=[WORD])
        np.testing.assert_array_equal(session.run(None, feeds), expected)
