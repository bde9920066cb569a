"""The installed onnxruntime. It is imported late, so that rewriting works without it."""

import functools
from typing import Any

import onnx

from splitv_onnx.errors import UnavailableError

_SURELY_LOADS = 21  # In onnxruntime 1.20, the oldest that we support.
_SILENT = 4


def onnxruntime() -> Any:
    try:
        import onnxruntime as module
    except ImportError as error:
        raise UnavailableError(
            "onnxruntime is not installed; run `pip install onnxruntime` (or onnxruntime-gpu)"
        ) from error
    return module


def version() -> tuple[int, ...]:
    return tuple(int(part) for part in onnxruntime().__version__.split(".")[:2])


def quiet_options(threads: int | None = None) -> Any:
    options = onnxruntime().SessionOptions()
    options.log_severity_level = _SILENT  # Its errors reach the user through ours.
    options.intra_op_num_threads = threads or 0
    return options


def plain_options(threads: int | None = None) -> Any:
    """Give options that run a graph as it is written, with onnxruntime's rewrites off."""
    options = quiet_options(threads)
    options.graph_optimization_level = onnxruntime().GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def newest_opset(wanted: int | None = None) -> int:
    """Give the newest opset that loads, or one that is at least `wanted` without asking."""
    if wanted is not None and wanted <= _SURELY_LOADS:
        return _SURELY_LOADS
    candidates = range(onnx.defs.onnx_opset_version(), _SURELY_LOADS, -1)
    return next(filter(_loads, candidates), _SURELY_LOADS)


@functools.cache
def _loads(opset: int) -> bool:
    header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(header + "g (float[1] x) => (float[1] y) { y = Neg(x) }")
    try:
        options = quiet_options(threads=1)
        onnxruntime().InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except UnavailableError:
        return True
    except Exception:  # onnxruntime's error classes share no base.
        return False
    return True
