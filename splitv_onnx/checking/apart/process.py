"""Starting, calling and replacing the worker. Each thread keeps one, as a start takes 0.3 s.

It is a plain subprocess: multiprocessing would run the user's script again, or fork its threads.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from splitv_onnx.checking.apart import worker
from splitv_onnx.errors import UnavailableError
from splitv_onnx.text import one_line

_ENDINGS = {
    worker.OUT_OF_MEMORY: "onnxruntime takes far more memory than on other inputs",
    worker.OUT_OF_TIME: "onnxruntime takes far longer than on other inputs",
}
_threads = threading.local()


class Refused(Exception):
    """onnxruntime raised an error."""


class Crashed(Exception):
    """The worker ended, or had to be ended."""


class Process:
    def __init__(self) -> None:
        self.keys: set[int] = set()
        """The sessions that are open there."""
        self.unwanted: list[int] = []
        """Those to close at the next call. The collector adds to this at any moment."""
        self._identity = _identity()
        self._child = _start()
        self._stop = weakref.finalize(self, _stop, self._child, os.getpid())

    @property
    def is_usable(self) -> bool:
        return self._identity == _identity() and self._child.poll() is None

    def call(self, method: str, *arguments: Any) -> Any:
        if method != "close" and self.unwanted:
            self.close([self.unwanted.pop() for _ in range(len(self.unwanted))])
        assert self._child.stdin and self._child.stdout
        try:
            pickle.dump((method, arguments), self._child.stdin, protocol=5)
            self._child.stdin.flush()
            answer, failure, seconds = pickle.load(self._child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(5)
            self._stop()
            raise Crashed(_ending(self._child.returncode)) from None
        except BaseException:  # As Ctrl-C, which leaves half a call in the pipe.
            self._stop()
            raise
        _threads.seconds = seconds_spent() + seconds
        if failure is not None:
            raise Refused(failure)
        return answer

    def close(self, keys: list[int]) -> None:
        if (keys := [key for key in keys if key in self.keys]) and self.is_usable:
            self.keys.difference_update(keys)
            with contextlib.suppress(Crashed):
                self.call("close", keys)


def current() -> Process:
    process: Process | None = getattr(_threads, "process", None)
    if process is None or not process.is_usable:
        process = _threads.process = Process()
    return process


@contextlib.contextmanager
def sessions_closed() -> Iterator[None]:
    """Free, at the end, the memory and the files that this thread's sessions hold."""
    try:
        yield
    finally:
        if process := getattr(_threads, "process", None):
            process.close(list(process.keys))


def seconds_spent() -> float:
    """Give the processor time that this thread's workers have taken."""
    return getattr(_threads, "seconds", 0.0)


def _identity() -> tuple[object, ...]:
    """A fork needs a worker of its own, and the kernels read their setting once."""
    return os.getpid(), os.environ.get("SPLITV_ONNX_ISA")


def _start() -> "subprocess.Popen[bytes]":
    folders = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
    settings = {"PYTHONPATH": folders, "OPENBLAS_NUM_THREADS": "1"}
    try:
        if not sys.executable or getattr(sys, "frozen", False):
            raise OSError("this program has no interpreter to start")
        child = subprocess.Popen(
            [sys.executable, "-P", worker.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=Path(sys.executable).anchor or None,  # Windows cannot delete a folder in use.
            env={"ORT_DISABLE_TELEMETRY": "1", **os.environ, **settings},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        line = b"it ended without a word"
        for line in child.stdout or ():
            if line.endswith(worker.READY):
                return child
        _stop(child, os.getpid())
        raise OSError(line.decode(errors="replace"))
    except OSError as error:
        raise UnavailableError(
            f"verification needs a second Python process, which did not start: {one_line(error)}"
        ) from error


def _stop(child: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:
        child.kill()
        with contextlib.suppress(OSError), child:
            child.wait()


def _ending(status: int) -> str:
    names = {-number.value: number.name for number in signal.Signals}
    return _ENDINGS.get(status, f"onnxruntime crashes ({names.get(status, f'status {status:#x}')})")
