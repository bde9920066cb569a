"""The program that holds the sessions. It reads pickled calls, and writes pickled answers.

It is run as a file and imports nothing of ours, nor onnx, which would make it start far slower.
"""

import ctypes
import math
import os
import pickle
import signal
import sys
import threading
import time
from typing import Any

READY = b"splitv-onnx worker ready\n"
OUT_OF_MEMORY, OUT_OF_TIME = 71, 72
"""Exit statuses."""

_SPARE_BYTES = 2**29
_SPARE_SECONDS, _TIMES_THE_LONGEST = 5.0, 50
_POLL_SECONDS = 0.02
_BITS = {"bfloat16": 16, "float8": 8, "int4": 4, "float4": 4}
"""The types that onnxruntime cannot give as numpy arrays."""


def packed(value: Any) -> Any:
    """Make an OrtValue fit for pickling."""
    bits = next((bits for name, bits in _BITS.items() if name in value.data_type()), None)
    if bits is None:
        return value.numpy().copy()
    size = -(-math.prod(value.shape()) * bits // 8)
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return value.shape(), value.element_type(), data


def unpacked(runtime: Any, item: Any) -> Any:
    if not isinstance(item, tuple):
        return runtime.OrtValue.ortvalue_from_numpy(item)
    shape, element_type, data = item
    value = runtime.OrtValue.ortvalue_from_shape_and_type(shape, element_type)
    if data:
        ctypes.memmove(value.data_ptr(), data, len(data))
    return value


def _memory() -> int:
    """Give the bytes in use, or on macOS the most so far."""
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 10)()  # PROCESS_MEMORY_COUNTERS, which starts with 8 bytes.
        this_process = ctypes.c_void_p(-1)
        ask = ctypes.windll.kernel32.K32GetProcessMemoryInfo
        ask(this_process, counters, ctypes.sizeof(counters))
        return int(counters[8 // ctypes.sizeof(ctypes.c_size_t) + 1])
    import resource

    try:
        with open("/proc/self/statm", "rb") as file:  # noqa: PTH123
            return int(file.read().split()[1]) * resource.getpagesize()
    except OSError:
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _crash_quietly() -> None:
    """Leave no core file, and on Windows open no dialog."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(0x8003)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class _Server:
    def __init__(self, runtime: Any) -> None:
        self._runtime = runtime
        self._sessions: dict[int, Any] = {}
        self._longest: dict[int, float] = {}
        self._last: dict[int, dict[str, Any]] = {}
        self.is_busy = threading.Event()
        self.limits: tuple[int, float] | None = None
        """The memory and the processor time at which this process ends itself."""

    def watch(self) -> None:
        """Poll, since only Linux can be told to limit memory, and only in address space."""
        parent = os.getppid()
        while self.is_busy.wait():
            time.sleep(_POLL_SECONDS)
            if os.getppid() != parent:
                os._exit(1)
            memory, now = _memory(), time.process_time()
            if (limits := self.limits) and (memory > limits[0] or now > limits[1]):
                os._exit(OUT_OF_MEMORY if memory > limits[0] else OUT_OF_TIME)

    def open(
        self, key: int, stored: Any, libraries: list[str], rewrites: bool, entries: dict[str, str]
    ) -> Any:
        options = self._runtime.SessionOptions()
        options.log_severity_level = 4
        if not rewrites:
            options.graph_optimization_level = self._runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        for entry in entries.items():
            options.add_session_config_entry(*entry)
        for library in libraries:
            options.register_custom_ops_library(library)
        session = self._runtime.InferenceSession(
            stored, options, ["CPUExecutionProvider"], enable_fallback=0
        )
        self._sessions[key], self._longest[key] = session, 0.0
        sides = session.get_inputs(), session.get_outputs()
        return [[(argument.name, argument.type) for argument in side] for side in sides]

    def try_library(self, path: str) -> None:
        self._runtime.SessionOptions().register_custom_ops_library(path)

    def run(self, key: int, feeds: dict[str, Any], is_packed: bool, leeway: int | None) -> Any:
        session, start = self._sessions[key], time.process_time()
        if leeway:
            memory, seconds = _memory(), _SPARE_SECONDS + _TIMES_THE_LONGEST * self._longest[key]
            self.limits = memory + leeway * (_SPARE_BYTES + memory), start + leeway * seconds
        try:
            if not is_packed:
                return session.run(None, feeds)
            values = {name: unpacked(self._runtime, item) for name, item in feeds.items()}
            return list(map(packed, session.run_with_ort_values(None, values)))
        finally:
            self.limits = None
            if not leeway:
                self._longest[key] = max(self._longest[key], time.process_time() - start)

    def run_changed(self, key: int, news: dict[str, Any], is_update: bool, leeway: int) -> Any:
        self._last[key] = self._last.get(key, {}) | news if is_update else news
        return self.run(key, self._last[key], False, leeway)

    def close(self, keys: list[int]) -> None:
        for key in keys:
            self._sessions.pop(key, None)
            self._last.pop(key, None)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    _crash_quietly()
    import onnxruntime

    server = _Server(onnxruntime)
    threading.Thread(target=server.watch, daemon=True).start()
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for stream in (1, 2):  # What a library prints must not get between the answers.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    answers.write(READY)
    answers.flush()
    while calls.peek(1):
        method, arguments = pickle.load(calls)
        start = time.process_time()
        server.is_busy.set()
        try:
            answer, failure = getattr(server, method)(*arguments), None
        except Exception as error:  # onnxruntime's error classes share no base.
            answer, failure = None, str(error) or type(error).__name__
        server.is_busy.clear()
        pickle.dump((answer, failure, time.process_time() - start), answers, protocol=5)
        answers.flush()
        del arguments, answer


if __name__ == "__main__":
    _serve()
    os._exit(0)
