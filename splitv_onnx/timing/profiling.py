"""What onnxruntime really ran, from its own profiler."""

import dataclasses
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from splitv_onnx import files
from splitv_onnx.runtime import running, sessions
from splitv_onnx.runtime.installed import quiet_options
from splitv_onnx.runtime.other_libraries import Libraries
from splitv_onnx.runtime.running import Feeds

_T = TypeVar("_T")
_EVENT = re.compile(
    r'"dur" :(?P<duration>\d+),"ts" :(?P<start>\d+),.*?'
    r'"name" :"(?P<node>.*)_kernel_time","args" : '
    r'(?=.*"op_name" : "(?P<op_type>[^"]*)")(?=.*"provider" : "(?P<provider>[^"]*)")',
    re.DOTALL,
)


@dataclasses.dataclass(frozen=True)
class KernelCall:
    node: str
    op_type: str
    provider: str
    microseconds: int
    """Without the calls that it made itself, as a Loop does."""


def profile(
    model: files.ModelSource,
    providers: Sequence[str],
    work: Callable[[Any], _T],
    threads: int | None = None,
    libraries: Libraries = (),
) -> tuple[_T, list[KernelCall]]:
    """Open a session, hand it to `work`, and give the result with every kernel call made."""
    with files.temporary_folder() as folder:
        options = quiet_options(threads)
        options.enable_profiling = True
        options.profile_file_prefix = str(Path(folder, "profile"))
        session = sessions.session(model, providers, sess_options=options, libraries=libraries)
        try:
            result = work(session)
        finally:
            trace = Path(session.end_profiling()).read_text(encoding="utf-8", errors="replace")
    return result, _calls(trace)


def _calls(trace: str) -> list[KernelCall]:
    # Older versions do not escape node names, so the trace is not always JSON.
    events = (_EVENT.search(event) for event in trace.split('\n{"cat" : '))
    calls: list[KernelCall] = []
    outermost: list[tuple[int, int]] = []
    for event in filter(None, events):
        start, duration, inner = int(event["start"]), int(event["duration"]), 0
        # A call is recorded when it ends, so those that it made come just before it.
        while outermost and outermost[-1][0] > start:
            inner += outermost.pop()[1]
        outermost.append((start, duration))
        own = max(0, duration - inner)
        calls.append(KernelCall(event["node"], event["op_type"], event["provider"], own))
    return calls


def shares_by_op_type(
    model: files.ModelSource,
    providers: Sequence[str],
    feeds: Feeds,
    runs: int,
    threads: int | None = None,
    libraries: Libraries = (),
) -> dict[str, float]:
    """Give each op type's share of the time in kernels, largest first, after one cold run."""

    def work(session: Any) -> None:
        for _ in range(1 + runs):
            running.run(session, feeds)

    calls = profile(model, providers, work, threads, libraries)[1]
    times: defaultdict[str, list[int]] = defaultdict(lambda: [0] * (1 + runs))
    for index, call in enumerate(calls):
        times[call.op_type][index * (1 + runs) // len(calls)] += call.microseconds
    # A mean would charge one op for each time that another program took the core.
    typical = {op_type: statistics.median(each[1:]) for op_type, each in times.items()}
    total = max(1, sum(typical.values()))
    return {name: typical[name] / total for name in sorted(typical, key=lambda n: -typical[n])}
