"""NVIDIA's libraries, which onnxruntime's CUDA provider needs before it can start."""

import contextlib
import ctypes
import functools
import io
import re
import sys
import threading

from splitv_onnx.runtime import installed

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_loading = threading.Lock()


@functools.cache
def load_libraries() -> tuple[str, ...]:
    """Load those that pip installed, where no loader looks. Name the ones that are nowhere."""
    preload = getattr(installed.onnxruntime(), "preload_dlls", None)  # It came with 1.21.
    if preload is None:
        return ()
    # It prints its complaints, also of libraries that the provider can do without.
    with _loading, contextlib.redirect_stdout(io.StringIO()) as complaints:
        preload()
    return tuple(re.findall(r"Failed to load ([\w.]+):", complaints.getvalue()))


def failure_to_start(error: Exception) -> str | None:
    """Give CUDA's own words, if the driver or the device is what kept a session from opening."""
    found = re.search(r"CUDA failure \d+: [^;]*[^; ](?=.*expr=cuda[GS]etDevice)", str(error))
    return found[0] if found else None


def has_driver() -> bool:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True


def start_problem() -> str:
    """Say why the provider did not start, and what to do about it."""
    major = str(getattr(installed.onnxruntime(), "cuda_version", "")).partition(".")[0] or "12"
    problems = []
    if not has_driver():
        problems.append(f"no NVIDIA driver was found: install one for CUDA {major}")
    if missing := load_libraries():
        release = installed.onnxruntime().__version__
        problems.append(
            f"CUDA {major}'s {', '.join(missing)} cannot be found: "
            f'run `pip install "{installed.GPU_WITH_LIBRARIES}=={release}"`'
        )
    problems = problems or [
        f"check that nvidia-smi shows a card and CUDA {major} or later, and that the libraries "
        f"of CUDA {major} and cuDNN 9 are installed"
    ]
    return f"{'; and '.join(problems)} ({installed.GPU_RELEASES})"
