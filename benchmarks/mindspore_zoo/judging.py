"""The quick half: convert a compiled model, and compare it with MindSpore's recorded outputs."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import splitv_onnx as sv

BATCHES = (2, 3)
FACTS, EXPECTED, COMPILED = "facts.json", "expected.npz", "net.mindir"
LARGE_WEIGHTS = "*_variables"  # The folder in which MindSpore puts weights of over 1 GB.
# The error allowed is a share of how much an output varies with the image, plus a far smaller one of
# its magnitude. With random weights, the first is often a thousandth of the second.
OF_VARIATION, OF_MAGNITUDE = 1e-3, 1e-5


def images(batch: int, size: tuple[int, int]) -> np.ndarray:
    return np.random.default_rng(batch).standard_normal((batch, 3, *size), np.float32)


def brief(error: Exception) -> str:
    return " ".join(str(error).split())[:400]


def _error(got: np.ndarray, exact: np.ndarray, is_ranked: bool) -> float:
    """Where a TopK ranks boxes, those whose scores differ by rounding alone may change places."""
    if not is_ranked or exact.ndim != 3:
        return np.abs(got - exact).max()
    nearby = [np.abs(np.roll(got, shift, 1) - exact).max(2) for shift in range(-2, 3)]
    return np.min(nearby, axis=0).max()


def _fault(session: Any, batch: int, size: tuple[int, int], folder: Path, is_ranked: bool) -> str:
    with np.load(folder / EXPECTED) as recorded:
        expected = [recorded[name] for name in recorded if name.startswith(f"{batch}_")]
    try:
        actual = session.run(None, {session.get_inputs()[0].name: images(batch, size)})
    except Exception as error:
        return brief(error)
    if [y.shape for y in actual] != [y.shape for y in expected]:
        return f"at batch {batch}, the shapes are {[y.shape for y in actual]}"
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        exact = np.atleast_1d(want).astype(float)
        error, scale = _error(got, exact, is_ranked), np.abs(exact).max()
        if not error <= OF_VARIATION * np.ptp(exact, axis=0).max() + OF_MAGNITUDE * scale:
            return f"at batch {batch}, output {index} is off by {error:.2g} in {scale:.2g}"
    return ""


def verdict(model: onnx.ModelProto, size: tuple[int, int], folder: Path) -> tuple[str, str]:
    """Give "dynamic", "static" or "wrong", and the reason for anything less than the first."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # A model may be over 2 GB.
        onnx.save(model, path := Path(scratch, "model.onnx"), save_as_external_data=True)
        session = onnxruntime.InferenceSession(path, options)
    is_ranked = any(node.op_type == "TopK" for node in model.graph.node)
    for batch, outcome in zip(BATCHES, ("wrong", "static"), strict=True):
        if fault := _fault(session, batch, size, folder, is_ranked):
            return outcome, fault
    return "dynamic", ""


def judge(folder: Path) -> tuple[str, str]:
    facts = json.loads((folder / FACTS).read_text())
    if "ours" in facts:
        return facts["ours"], ""
    try:
        model = sv.converters.mindspore.from_mindir(folder / COMPILED, verify=False)
    except sv.SplitVError as error:
        return "refused", brief(error)
    outcome, reason = verdict(model, facts["size"], folder)
    declared = model.graph.input[0].type.tensor_type.shape.dim[0]
    if outcome == "static":  # It is a fault only if the model claims to take any batch.
        return ("static", "") if declared.HasField("dim_value") else ("wrong", reason)
    return outcome, reason


def discard(folder: Path, outcome: str) -> None:
    """Keep our outcome in place of the compiled model."""
    facts = json.loads((folder / FACTS).read_text())
    (folder / FACTS).write_text(json.dumps(facts | {"ours": outcome}))
    (folder / COMPILED).unlink(missing_ok=True)
    for weights in folder.glob(LARGE_WEIGHTS):
        shutil.rmtree(weights)
