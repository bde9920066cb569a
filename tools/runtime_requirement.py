"""Build-time choice of the onnxruntime requirement.

onnxruntime and its GPU builds are separate distributions that overwrite each other's files. So
we require the one that is installed already, and plain onnxruntime only if none is.
"""

import importlib.metadata
import os
import sysconfig
from collections.abc import Mapping
from typing import Any

OVERRIDE = "SPLITV_ONNX_RUNTIME"
BUILDS = ("gpu", "directml", "openvino", "qnn", "rocm", "migraphx", "cann", "training")


def installed_build() -> str:
    # pip's build isolation hides the target environment from sys.path, but not from sysconfig.
    places = [sysconfig.get_path(kind) for kind in ("purelib", "platlib")]
    places.append(sysconfig.get_path("platlib", sysconfig.get_preferred_scheme("user")))
    if environment := os.environ.get("VIRTUAL_ENV"):
        places.append(sysconfig.get_path("platlib", "venv", {"platbase": environment}))
    names = (f"onnxruntime-{build}" for build in BUILDS)
    present = (n for n in names if any(importlib.metadata.distributions(name=n, path=places)))
    return next(present, "onnxruntime")


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    name = os.environ.get(OVERRIDE) or installed_build()
    runtime = [] if name == "none" else [f"{name}>={settings['oldest']}"]
    return {"dependencies": [*settings["others"], *runtime]}


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    """Tell installers not to take the requirements from a source distribution's metadata."""
    return {"dependencies": True}
