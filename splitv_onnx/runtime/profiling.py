"""What onnxruntime really ran, from its own profiler."""

import dataclasses
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from splitv_onnx import files
from splitv_onnx.runtime import sessions
from splitv_onnx.runtime.subject import quiet_options

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class KernelCall:
    node: str
    op_type: str
    provider: str
    microseconds: int


def profile(
    model: files.ModelSource,
    providers: Sequence[str],
    work: Callable[[Any], _T],
    threads: int | None = None,
) -> tuple[_T, list[KernelCall]]:
    """Open a session, hand it to `work`, and give the result with every kernel call made."""
    with tempfile.TemporaryDirectory(prefix="splitv-", ignore_cleanup_errors=True) as folder:
        options = quiet_options(threads)
        options.enable_profiling = True
        options.profile_file_prefix = str(Path(folder, "profile"))
        session = sessions.session(model, providers, sess_options=options)
        try:
            result = work(session)
        finally:
            trace = Path(session.end_profiling()).read_text(encoding="utf-8", errors="replace")
    return result, _calls(trace)


def _calls(trace: str) -> list[KernelCall]:
    calls = []
    for line in trace.splitlines():
        # Each event has a line. Older versions do not escape node names, so those are cut out.
        head, mark, tail = line.rpartition('_kernel_time","args" : ')
        if mark:
            details = json.loads(tail.rstrip(",")[:-1], strict=False)
            timing, _, node = head.partition(',"name" :"')
            duration = json.loads(timing + "}")["dur"]
            calls.append(KernelCall(node, details["op_name"], details["provider"], duration))
    return calls
