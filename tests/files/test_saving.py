"""Whatever happens, the input stays whole, and no half model appears under the output's name."""

import itertools
import os
import signal
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from graphs import assert_same, noise, ops, parse

import splitv_onnx as sv
from splitv_onnx.cli import main
from splitv_onnx.files import saving

X = noise(2, 64)
W = noise(64, 64)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, links or limits")


def write_model(path, location="weights.bin", scale=1):
    model = parse(
        """g (float[2, 64] x) => (float[2, 24] a, float[2, 40] b) {
          h = local.Layer(x, w) a, b = Split <axis = 1> (h, s) }
        <domain: "local", opset_import: ["" : 18]>
        Layer (x, w) => (y) { k = Constant <value_float = 0.0> () m = MatMul(x, w) y = Add(m, k) }""",
        imports=', "local" : 1',
        w=W * scale,
        s=[24, 40],
    )
    bias = onnx.helper.make_attribute("value", onnx.numpy_helper.from_array(noise(64), "bias"))
    model.functions[0].node[0].attribute[0].CopyFrom(bias)
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(
        model,
        path,
        save_as_external_data=True,
        location=location,
        size_threshold=128,
        convert_attribute=True,
    )


def assert_works(model, scale=1):
    loaded = onnx.load(model) if isinstance(model, str) else model
    expected = np.split(X @ (W * scale) + noise(64), [24], 1)
    assert_same(sv.session(loaded).run(None, {"x": X}), expected, atol=1e-4)


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_external_data_follows_the_model(cli):
    write_model("in/m.onnx")
    before = snapshot()
    status, out, _ = cli("convert", "in/m.onnx", "-o", "out.onnx", "--target", "custom")
    assert (status, "out.onnx.data" in out, "bit for bit" in out) == (0, True, True)
    assert snapshot().items() >= before.items()
    Path("in/weights.bin").unlink()
    assert Path("out.onnx").stat().st_size < W.nbytes / 2
    assert_works("out.onnx")


def test_the_functions_take_paths_and_lazy_models(cli):
    write_model("in/m.onnx")
    assert_works(sv.convert("in/m.onnx", "custom"))
    lazy = sv.convert(ir.load("in/m.onnx"), "custom")
    assert_works(lazy)
    assert "bit for bit" in sv.verify("in/m.onnx", lazy)
    with pytest.raises(sv.ModelError, match="pass the model's path"):
        sv.session(onnx.load("in/m.onnx", load_external_data=False))


@pytest.mark.parametrize("command", ["convert", "optimize"])
def test_in_place_leaves_the_data_file_alone(cli, command):
    write_model("m.onnx", "m.onnx.data")
    before = snapshot()
    assert cli(command, "m.onnx", "-o", "./m.onnx", "--target", "custom")[0] == 0
    after = snapshot()
    assert after.keys() == before.keys()
    assert after[Path("m.onnx.data")] == before[Path("m.onnx.data")]
    assert "SplitV" in ops(onnx.load("m.onnx"))
    assert_works("m.onnx")


def test_a_data_file_in_the_way_is_never_overwritten(cli):
    write_model("other.onnx", "out.onnx.data", scale=2)
    write_model("m.onnx")
    for _ in range(2):
        assert cli("convert", "m.onnx", "-o", "out.onnx")[0] == 0
    assert sorted(path.name for path in Path().glob("out*")) == [
        "out.onnx",
        "out.onnx.2.data",
        "out.onnx.data",
    ]
    assert_works("other.onnx", scale=2)
    assert_works("out.onnx")


def test_the_output_may_not_be_the_weights(cli):
    write_model("m.onnx")
    before = snapshot()
    status, _, err = cli("convert", "m.onnx", "-o", "weights.bin")
    assert (status, "holds the weights" in err, snapshot()) == (2, True, before)


def test_a_model_too_large_for_one_file_gets_a_data_file(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_INLINE_LIMIT", 2**20)
    model = parse("g (float[1] x) => (float[600, 600] y) { y = Add(x, w) }", w=noise(600, 600))
    assert saving.save(model, tmp_path / "m.onnx") == tmp_path / "m.onnx.data"
    assert onnx.load(tmp_path / "m.onnx").graph.initializer[0].raw_data == noise(600, 600).tobytes()


def point_weights_at(path, location):
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    Path(path).write_bytes(model.SerializeToString())


@posix_only
@pytest.mark.parametrize("command", [["inspect"], ["run"], ["convert", "-o", "../out.onnx"]])
@pytest.mark.parametrize("how", ["parent", "absolute", "link"])
def test_data_outside_the_folder_is_refused(cli, tmp_path, monkeypatch, how, command):
    write_model("in/m.onnx")
    write_model("outside.onnx")
    Path("in/link.bin").symlink_to(tmp_path / "weights.bin")
    location = {
        "parent": "../weights.bin",
        "absolute": str(tmp_path / "weights.bin"),
        "link": "link.bin",
    }
    point_weights_at("in/m.onnx", location[how])
    monkeypatch.chdir("in")
    status, _, err = cli(*command, "m.onnx")
    assert (status, "inside the model's folder" in err) == (1, True)


@pytest.mark.parametrize("load", [ir.load, lambda path: onnx.load(path, load_external_data=False)])
def test_an_absolute_path_in_a_model_in_memory_is_refused(cli, tmp_path, load):
    write_model("in/m.onnx")
    Path("secret.bin").write_bytes(W.tobytes())
    point_weights_at("in/m.onnx", str(tmp_path / "secret.bin"))
    with pytest.raises(sv.ModelError, match="inside the model's folder"):
        sv.session(load("in/m.onnx"))


@posix_only
def test_a_model_cache_of_links_is_read(cli):
    write_model("store/m.onnx")
    Path("view").mkdir()
    for name, blob in (("m.onnx", "1f"), ("weights.bin", "2e")):
        Path("store", name).rename(f"store/{blob}")
        Path("view", name).symlink_to(f"../store/{blob}")
    assert cli("convert", "view/m.onnx", "-o", "out.onnx")[0] == 0
    assert_works("out.onnx")


def in_a_child(prepare, capfd, *words):
    """Run the program in a fork, which may be limited or killed. Give its status and errors."""
    child = os.fork()
    if not child:
        status = 99
        try:
            prepare()
            status = main(["convert", "m.onnx", "--target", "custom", "--no-verify", *words])
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), capfd.readouterr().err


@posix_only
@pytest.mark.parametrize(("output", "room"), [("m.onnx", 500), ("out.onnx", 5000)])
def test_a_full_disk(cli, capfd, output, room):
    resource = pytest.importorskip("resource")
    write_model("m.onnx")
    before = snapshot()
    result = in_a_child(
        lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)), capfd, "-o", output
    )
    assert result == (1, f"error: '{output}': File too large\n")
    assert snapshot() == before


def strike(number, step):
    """Send the signal just before the program's `step`th action on a temporary file."""
    actions = itertools.count(1)

    def hook(event, arguments):
        is_action = event in ("open", "os.rename", "os.remove") and ".partial" in str(arguments[0])
        if is_action and next(actions) == step:
            os.kill(os.getpid(), number)

    def prepare():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(hook)

    return prepare


@posix_only
@pytest.mark.parametrize("output", ["m.onnx", "old.onnx"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_at_each_step_of_writing(cli, capfd, name, output):
    write_model("m.onnx")
    write_model("old.onnx", "old.onnx.data", scale=2)
    before = snapshot()
    for step in range(1, 20):
        result = in_a_child(strike(getattr(signal, name), step), capfd, "-o", output)
        assert result == ((-9, "") if name == "SIGKILL" else (130, "interrupted\n"))
        if "SplitV" in ops(onnx.load(output, load_external_data=False)):
            break
        assert snapshot().items() >= before.items()
        assert name == "SIGKILL" or not list(Path().glob(".*"))
    assert step > 2
    assert_works(output)
    assert_works("m.onnx")
