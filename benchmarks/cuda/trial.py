"""One model on one device, with bound buffers: whether it answers rightly, and how fast."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

import splitv_onnx as sv
from models.fields import Feeds
from splitv_onnx.runtime import installed, sessions

BATCHES = (1, 64, 1024)
RIGHT, WRONG, FAILS, NO_CAPTURE = "right", "wrong", "fails", "no capture"

_RUNS_TO_CAPTURE = 3
_FEWEST_CALLS = 3


class Outcome(NamedTuple):
    microseconds: str
    verdict: str


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--seconds", type=float, default=0.2, help="how long to time each model")
    options.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a drill")
    return options


def report(columns: str, rows: Callable[[], bool]) -> None:
    """Print a table as `rows` does, and end with 1 unless it says that all was well."""
    print(*columns.split(), sep="\t", flush=True)
    try:
        is_well = rows()
    except sv.SplitVError as error:
        sys.exit(f"error: {error}")
    sys.exit(0 if is_well else "error: a model of ours is wrong, fails or is not captured")


def on_the_cpu(model: onnx.ModelProto, feeds: Feeds) -> list[Any]:
    return list(sv.session(model, sess_options=installed.quiet_options()).run(None, feeds))


class Bound:
    """A session whose inputs and outputs stay on the device."""

    def __init__(
        self, device: str, model: onnx.ModelProto, feeds: Feeds, like: Sequence[Any], graph: bool
    ) -> None:
        # With TF32, the built-in products would differ from the CPU's by more than a fault might.
        settings = {"use_tf32": "0", "enable_cuda_graph": str(int(graph))}
        provider = (sessions.CUDA, settings) if device == "cuda" else sessions.CPU
        self._session = sv.session(model, [provider], sess_options=installed.quiet_options())
        self._binding = self._session.io_binding()
        self._inputs = {name: _zeros_like(array, device) for name, array in feeds.items()}
        self.outputs = [_zeros_like(array, device) for array in like]
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        for output, value in zip(self._session.get_outputs(), self.outputs, strict=True):
            self._binding.bind_ortvalue_output(output.name, value)
        # A graph is captured on zeros, so one that kept its first inputs answers wrongly.
        for _ in range(_RUNS_TO_CAPTURE if graph else 0):
            self.run()
        for name, value in self._inputs.items():
            value.update_inplace(np.ascontiguousarray(feeds[name]))
        self.run()

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)


def _zeros_like(array: Any, device: str) -> Any:
    values = installed.onnxruntime().OrtValue
    return values.ortvalue_from_numpy(np.zeros(array.shape, array.dtype), device, 0)


def captured(model: onnx.ModelProto, feeds: Feeds, like: Sequence[Any]) -> Bound | None:
    """Give None if onnxruntime refuses, be it as it loads the model or as it meets a node."""
    try:
        return Bound("cuda", model, feeds, like, graph=True)
    except (RuntimeError, sv.ModelError) as error:
        if "graph capture" in str(error.__cause__ or error).lower():
            return None
        raise


def attempt(
    options: argparse.Namespace,
    model: onnx.ModelProto,
    feeds: Feeds,
    expected: Sequence[Any],
    *,
    graph: bool = False,
    tolerance: float = 1e-4,
) -> Outcome:
    given = model, feeds, expected
    try:
        bound = captured(*given) if graph else Bound(options.device, *given, graph=False)
        if bound is None:
            return Outcome("", NO_CAPTURE)
        seconds = _median_seconds(bound.run, options.seconds)
    except (RuntimeError, sv.ModelError) as error:
        if isinstance(error, sv.UnavailableError):
            raise
        print(error, file=sys.stderr)
        return Outcome("", FAILS)
    is_right = all(
        _agree(value.numpy(), wanted, tolerance)
        for value, wanted in zip(bound.outputs, expected, strict=True)
    )
    return Outcome(f"{seconds * 1e6:.1f}", RIGHT if is_right else WRONG)


def _agree(got: Any, wanted: Any, tolerance: float) -> bool:
    if not tolerance:
        return bool(got.tobytes() == wanted.tobytes())
    return bool(np.allclose(got, wanted, tolerance, tolerance * np.abs(wanted).max()))


def _median_seconds(run: Callable[[], object], seconds: float) -> float:
    """A run waits for its stream, so the host's clock sees all of it."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < _FEWEST_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
