"""The slow half: have MindSpore run, compile and export one model, and keep what it gave."""

import json
import shutil
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
import onnx

from benchmarks.mindspore_zoo import catalogue, judging
from splitv_onnx.converters._inputs import Input
from splitv_onnx.converters.mindspore import _arguments, _saving
from splitv_onnx.errors import ModelError


def _leaves(value: Any) -> list[np.ndarray]:
    if isinstance(value, dict | tuple | list):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in _leaves(item)]
    return [] if value is None else [np.asarray(ms.Tensor(value).asnumpy())]


def _run(net: Any, entry: catalogue.Entry, folder: Path) -> tuple[int, int]:
    """Keep the eager outputs at both batch sizes, and give the size of image that the net took."""
    errors = {}
    for size in entry.sizes:
        try:
            outputs = {
                f"{batch}_{index}": leaf
                for batch in judging.BATCHES
                for index, leaf in enumerate(_leaves(net(ms.Tensor(judging.images(batch, size)))))
            }
        except Exception as error:
            errors[size] = judging.brief(error)[:160]
        else:
            np.savez(folder / judging.EXPECTED, **outputs)
            return size
    raise RuntimeError("; ".join(f"at {size}: {error}" for size, error in errors.items()))


def _keep(compiled: Path, folder: Path) -> None:
    shutil.move(compiled, folder / judging.COMPILED)
    for weights in compiled.parent.glob(judging.LARGE_WEIGHTS):
        shutil.move(weights, folder)


def _compile(net: Any, size: tuple[int, int], folder: Path, facts: dict[str, Any]) -> None:
    call = _arguments.Call(net, [judging.images(judging.BATCHES[0], size)], ["x"])
    for kind, batch in (("dynamic", "batch"), ("static", judging.BATCHES[0])):
        declared = [Input("x", onnx.TensorProto.FLOAT, (batch, 3, *size))]
        try:
            with _saving.saved_for_translation(call, declared) as saved:
                _keep(saved.path, folder)
        except ModelError as error:
            facts[f"no {kind}"] = judging.brief(error)
        else:
            facts["compiles"] = kind
            return


def _export_with_peer(net: Any, size: tuple[int, int], folder: Path) -> tuple[str, str]:
    path, x = folder / "peer.onnx", ms.Tensor(judging.images(judging.BATCHES[0], size))
    try:
        ms.onnx.export(
            net, x, file_name=str(path), input_names=["x"], dynamic_axes={"x": {0: "batch"}}
        )
        return judging.verdict(onnx.load(path), size, folder)
    except Exception as error:
        return "refused", judging.brief(error)
    finally:
        path.unlink(missing_ok=True)


def record(entry: catalogue.Entry, folder: Path) -> None:
    """The facts are written after each step, since MindSpore may crash in the next."""
    ms.device_context.cpu.op_tuning.threads_num(1)  # Idle threads spin.
    facts: dict[str, Any] = {"compiles": "no", "peer": ["refused", "it crashed"]}
    try:
        net = catalogue.with_random_weights(entry)
        facts["size"] = size = _run(net, entry, folder)
    except Exception as error:
        facts = {"does not run": judging.brief(error)}
    else:
        (folder / judging.FACTS).write_text(json.dumps(facts))
        _compile(net, size, folder, facts)
        (folder / judging.FACTS).write_text(json.dumps(facts))
        facts["peer"] = _export_with_peer(net, size, folder)
    (folder / judging.FACTS).write_text(json.dumps(facts))
