"""Files from the real exporters, and models that other tools get wrong, through the program."""

import numpy as np
import onnx
import pytest
from graphs import TARGETS, assert_gives, ops
from shared_data import SHARED, needs_shared

pytestmark = needs_shared

MODELS = sorted([*SHARED.glob("f*/**/*.onnx"), *SHARED.glob("f*/**/*.mindir")])
SOUND = ("static_control", "ten_into_four", "sequence_")


@pytest.mark.parametrize("opset", [None, 11, 13])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_gives_its_expected_outputs_or_is_refused(cli, tmp_path, path, target, opset):
    moving = ["--opset", opset] if opset else []
    status, out, err = cli("convert", path, "-o", "out.onnx", "--target", target, *moving)
    if not path.with_suffix(".npz").exists():
        assert (status, list(tmp_path.iterdir())) == (1, [])
        assert "Split 'a'" in err
        return
    assert status == 0, err
    assert "not compared" not in out
    model, arrays = onnx.load("out.onnx"), np.load(path.with_suffix(".npz"))
    assert not any("Sequence" in op_type for op_type in ops(model))
    for case in {key[2] for key in arrays if key.startswith("in")}:
        feeds = {key[4:]: arrays[key] for key in arrays if key.startswith(f"in{case}")}
        expected = [arrays[f"out{case}_{k}"] for k in range(len(model.graph.output))]
        computes = bool(ops(model).keys() & {"Sum", "Gemm", "MatMul", "Conv"})
        assert_gives(model, feeds, expected, atol=1e-5 * computes)
    assert cli("inspect", "out.onnx")[0] == 0


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_inspect_exits_1_on_a_fault(cli, path):
    status, out, _ = cli("inspect", path)
    is_sound = path.stem.startswith(SOUND) or path.suffix == ".mindir"
    assert (status, "cure:" in out) == ((0, False) if is_sound else (1, True))
