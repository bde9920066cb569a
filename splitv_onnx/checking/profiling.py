"""What onnxruntime really ran, from its own profiler."""

import dataclasses
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from splitv_onnx import files
from splitv_onnx.runtime import sessions
from splitv_onnx.runtime.installed import quiet_options

_T = TypeVar("_T")
_EVENT = re.compile(
    r'"dur" :(?P<duration>\d+),.*?"name" :"(?P<node>.*)_kernel_time","args" : '
    r'(?=.*"op_name" : "(?P<op_type>[^"]*)")(?=.*"provider" : "(?P<provider>[^"]*)")',
    re.DOTALL,
)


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
    # Older versions do not escape node names, so the trace is not always JSON.
    events = (_EVENT.search(event) for event in trace.split('\n{"cat" : '))
    return [
        KernelCall(event["node"], event["op_type"], event["provider"], int(event["duration"]))
        for event in events
        if event
    ]
