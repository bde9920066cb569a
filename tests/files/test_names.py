"""What the output's name means: a link, a private file, a folder, or a text format."""

import os
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import assert_same, noise, ops, parse, stock_session

import splitv_onnx as sv
from splitv_onnx import files

X, W = noise(2, 64), noise(64, 64)
TEXT_SUFFIXES = [".json", ".onnxjson", ".textproto", ".pbtxt", ".onnxtxt"]
WRITERS = [["convert", "m.onnx"], ["optimize", "m.onnx"], ["make", "--shape=4", "--sizes=1,3"]]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and POSIX rights")


def layer(weights=W):
    return parse(
        """g (float[2, 64] x) => (float[2, 24] a, float[2, 40] b) {
          h = MatMul(x, w) a, b = Split <axis = 1> (h, s) }""",
        w=weights,
        s=[24, 40],
    )


def write(path, location=None):
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(layer(), path, save_as_external_data=bool(location), location=location)


def assert_converted(path):
    model = onnx.load(path)
    assert "SplitV" in ops(model)
    assert_same(stock_session(model).run(None, {"x": X}), np.split(X @ W, [24], 1), atol=1e-4)


def modes():
    return {str(p): stat.S_IMODE(p.stat().st_mode) for p in Path().iterdir() if p.is_file()}


@pytest.fixture
def usual_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@posix_only
@pytest.mark.parametrize("location", [None, "weights.bin"])
@pytest.mark.parametrize("target", ["real.onnx", "store/real.onnx", "store/new.onnx"])
def test_a_link_is_written_through(cli, target, location):
    write("m.onnx", location)
    write("real.onnx")
    write("store/real.onnx")
    Path("link.onnx").symlink_to(target)
    assert cli("convert", "m.onnx", "-o", "link.onnx", "--target", "custom")[0] == 0
    assert Path("link.onnx").readlink() == Path(target)
    assert_converted(target)
    assert ops(sv.convert("link.onnx", "custom")) == ops(onnx.load(target))
    assert not list(Path().rglob(".*"))


@posix_only
def test_in_place_through_a_link_opens_by_both_names(cli):
    write("view/m.onnx", "weights.bin")
    Path("view/m.onnx").rename("blob.onnx")
    Path("view/m.onnx").symlink_to("../blob.onnx")
    assert cli("convert", "view/m.onnx", "-o", "view/m.onnx", "--target", "custom")[0] == 0
    assert_converted("blob.onnx")
    assert_converted("view/m.onnx")


@posix_only
def test_outputs_of_a_run_go_through_a_link(cli):
    write("m.onnx")
    Path("link.npz").symlink_to("real.npz")
    assert cli("run", "m.onnx", "-o", "link.npz")[0] == 0
    assert (Path("link.npz").is_symlink(), list(np.load("real.npz"))) == (True, ["a", "b"])


@posix_only
@pytest.mark.parametrize("target", ["out.onnx", "nowhere/m.onnx", "."])
def test_a_link_that_leads_to_no_place_for_a_file(cli, target):
    write("m.onnx")
    Path("out.onnx").symlink_to(target)
    status, _, err = cli("convert", "m.onnx", "-o", "out.onnx")
    assert (status, "cannot write 'out.onnx'" in err) == (2, True)


@pytest.mark.parametrize("output", ["new/", "new/.", "m.onnx/", "new.onnx/"])
@pytest.mark.parametrize("command", WRITERS, ids=lambda command: command[0])
def test_a_folder_is_a_wrong_call(cli, command, output):
    write("m.onnx")
    status, _, err = cli(*command, "-o", output)
    assert (status, "name a file" in err, list(modes())) == (2, True, ["m.onnx"])


@posix_only
@pytest.mark.parametrize(
    ("model_mode", "data_mode"), [(0o600, 0o600), (0o644, 0o600), (0o640, 0o644), (0o664, 0o664)]
)
def test_new_weights_are_no_more_readable_than_the_old(cli, usual_umask, model_mode, data_mode):
    write("m.onnx", "weights.bin")
    write("out.onnx", "old.bin")
    Path("out.onnx").chmod(model_mode)
    Path("old.bin").chmod(data_mode)
    assert cli("convert", "m.onnx", "-o", "out.onnx")[0] == 0
    assert (modes()["out.onnx"], modes()["out.onnx.data"]) == (model_mode, model_mode & data_mode)


@posix_only
@pytest.mark.parametrize("name", ["out.onnx", "out.json"])
def test_partial_files_are_private_while_a_private_model_is_checked(cli, usual_umask, name):
    write("in/m.onnx", "weights.bin")
    write(name)
    Path(name).chmod(0o600)
    seen = {}
    files.save(files.read_proto("in/m.onnx"), name, check=lambda draft: seen.update(modes()))
    assert (len(seen) > 2, set(seen.values())) == (True, {0o600})


@posix_only
def test_a_new_file_follows_the_umask(cli, usual_umask):
    write("m.onnx", "weights.bin")
    assert cli("convert", "m.onnx", "-o", "out.onnx")[0] == 0
    assert (modes()["out.onnx"], modes()["out.onnx.data"]) == (0o644, 0o644)


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("suffix", TEXT_SUFFIXES)
def test_text_formats_are_read_and_written(cli, suffix):
    halves = (W * 2).round() / 2
    onnx.save(layer(halves), f"m{suffix}")
    status, out, _ = cli("convert", f"m{suffix}", "-o", f"out{suffix}", "--target", "custom")
    assert (status, "verified" in out) == (0, True)
    assert "SplitV" in Path(f"out{suffix}").read_text("utf-8")
    for session in (stock_session(onnx.load(f"out{suffix}")), sv.session(f"out{suffix}")):
        assert_same(session.run(None, {"x": X}), np.split(X @ halves, [24], 1), atol=1e-4)
    assert [cli(command, f"m{suffix}")[0] for command in ("inspect", "run")] == [0, 0]


def test_a_text_model_keeps_its_external_data(cli):
    write("in/m.json", "weights.bin")
    assert cli("convert", "in/m.json", "-o", "out.textproto", "--target", "custom")[0] == 0
    assert Path("out.textproto.data").stat().st_size == W.nbytes
    assert_converted("out.textproto")


@pytest.mark.parametrize("suffix", [".json", ".textproto", ".onnxtxt"])
def test_text_as_windows_editors_save_it(cli, suffix):
    onnx.save(layer(), f"m{suffix}")
    text, listed = Path(f"m{suffix}").read_text("utf-8"), cli("inspect", f"m{suffix}")
    Path(f"M{suffix.upper()}").write_text(text, "utf-8-sig", newline="\r\n")
    assert cli("inspect", f"M{suffix.upper()}") == listed
    Path(f"m{suffix}").write_text(text, "utf-16")
    assert "save it as UTF-8" in cli("inspect", f"m{suffix}")[2]
    Path(f"m{suffix}").write_text(text[: len(text) // 2], "utf-8")
    status, _, err = cli("inspect", f"m{suffix}")
    assert (status, f"in {suffix[1:]} form" in err) == (1, True)


def test_what_a_text_format_would_lose_is_refused(cli):
    model = layer()
    sparse = model.graph.sparse_initializer.add(dims=[4])
    sparse.values.CopyFrom(onnx.numpy_helper.from_array(noise(1), "unused"))
    sparse.indices.CopyFrom(onnx.numpy_helper.from_array(np.array([2])))
    onnx.save(model, "m.onnx")
    status, _, err = cli("convert", "m.onnx", "-o", "out.onnxtxt", "--no-verify")
    assert (status, "name an .onnx file" in err, list(modes())) == (1, True, ["m.onnx"])


def test_binary_that_the_first_release_wrote_under_a_text_name_still_opens(cli):
    Path("m.json").write_bytes(layer().SerializeToString())
    assert cli("run", "m.json")[0] == 0


def test_the_ort_format_is_refused_by_name(cli):
    write("m.onnx")
    for name in ("m.ort", "renamed.onnx"):
        Path(name).write_bytes(b"\x14\0\0\0ORTM" + bytes(40))
    calls = [["inspect", "m.ort"], ["run", "renamed.onnx"], *([*w, "-o", "o.ort"] for w in WRITERS)]
    for call in calls:
        status, _, err = cli(*call)
        assert (status, ".ort format" in err) == (2, True)
    assert not Path("o.ort").exists()
