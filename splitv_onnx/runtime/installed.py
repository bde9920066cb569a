"""The installed onnxruntime. It is imported late, so that rewriting works without it."""

import functools
import importlib.metadata
from typing import Any

import onnx

from splitv_onnx.errors import UnavailableError
from splitv_onnx.text import one_line

GPU_WITH_LIBRARIES = "onnxruntime-gpu[cuda,cudnn]"
GPU_RELEASES = "onnxruntime-gpu is for CUDA 12 up to 1.26, and for CUDA 13 from 1.27"

_SURELY_LOADS = 21  # In onnxruntime 1.20, the oldest that we support.
_SILENT = 4
_PLAIN = "onnxruntime"
_BUILDS = {
    "CANN": "onnxruntime-cann",
    "CUDA": "onnxruntime-gpu",
    "Dml": "onnxruntime-directml",
    "MIGraphX": "onnxruntime-migraphx",
    "OpenVINO": "onnxruntime-openvino",
    "QNN": "onnxruntime-qnn",
    "ROCM": "onnxruntime-rocm",
    "Tensorrt": "onnxruntime-gpu",
}
"""The distribution that has each provider."""


def onnxruntime() -> Any:
    try:
        import onnxruntime as module

        module.InferenceSession  # noqa: B018 (removing one of two builds leaves an empty package)
    except (AttributeError, ImportError) as error:
        if names := builds():
            raise UnavailableError(
                f"{' and '.join(names)} is installed, but cannot be imported ({one_line(error)}); "
                + _reinstall(names[-1])
            ) from error
        raise UnavailableError(
            "onnxruntime is not installed; run `pip install onnxruntime`, "
            f"or for a card {_install(_BUILDS['CUDA'])}"
        ) from error
    return module


def builds() -> list[str]:
    """Name the installed distributions that hold the package `onnxruntime`, the plain one first."""
    found = (str(each.metadata["Name"]) for each in importlib.metadata.distributions())
    names = {name.lower().replace("_", "-") for name in found}
    return sorted(names & {_PLAIN, *_BUILDS.values()})


def provider_problem(provider: str) -> str | None:
    available = onnxruntime().get_available_providers()
    if provider in available:
        return None
    problem = f"the installed onnxruntime has no {provider}, only {', '.join(available)}"
    names, wanted = builds(), _BUILDS.get(provider.removesuffix("ExecutionProvider"))
    if wanted not in names:
        return problem + (f"; {_reinstall(wanted)}" if wanted else "")
    others = " and ".join(name for name in names if name != wanted)
    cause = (
        f"both {others} and {wanted} are installed, and they overwrite each other's files"
        if others
        else f"{wanted} is installed, but another build has replaced its files, or comes first"
    )
    return f"{problem}: {cause}; {_reinstall(wanted)}"


def _reinstall(wanted: str) -> str:
    """Removing just the other build would take the files that the two share with it."""
    present = " ".join(builds() or [_PLAIN])
    return f"run `pip uninstall -y {present}`, and then {_install(wanted)}"


def _install(build: str) -> str:
    if build == _BUILDS["CUDA"]:
        return f'`pip install "{GPU_WITH_LIBRARIES}"` ({GPU_RELEASES})'
    return f"`pip install {build}`"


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
