"""Checks and times every contestant on one case."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
from collections.abc import Callable
from typing import TypeAlias, TypedDict
from unittest import mock

from . import peers, sessions
from .buffers import Buffers
from .cases import Case
from .timing import Timing, time_all

Contestant: TypeAlias = Callable[[Buffers, int], Callable[[], object]]

OPTIONAL_PEERS = {"openvino": peers.openvino, "torch": peers.torch}
YARDSTICKS = {"memcpy": peers.memcpy, "overhead": sessions.overhead}  # they do not split the input


class Result(TypedDict):
    suite: str
    name: str
    series: str
    swept: int
    threads: int
    disturbed: bool
    times: dict[str, Timing]


def kernels(library: str, other_builds: list[str]) -> dict[str, Contestant]:
    """Our kernel on its best path, on AVX2 where that is not the best, and from other builds."""
    chosen = {"splitv": (library, "")}
    if best_isa(library) == "avx512":
        chosen["avx2"] = (library, "avx2")
    chosen |= {path: (path, "") for path in other_builds}
    return {
        name: functools.partial(sessions.kernel, library=path, isa=isa)
        for name, (path, isa) in chosen.items()
    }


def best_isa(library: str) -> str:
    ask = ctypes.CDLL(library).splitv_cpu_isa
    ask.restype = ctypes.c_char_p
    with mock.patch.dict(os.environ, SPLITV_ONNX_ISA=""):
        return str(ask().decode())


def measure(
    suite: str, case: Case, ours: dict[str, Contestant], threads: int, rounds: int
) -> Result:
    contestants = ours | {"split": sessions.builtin}
    if not case.consumed:
        contestants |= {n: c for n, c in OPTIONAL_PEERS.items() if importlib.util.find_spec(n)}
        contestants |= YARDSTICKS
    buffers = Buffers(case)
    runs = {name: contestant(buffers, threads) for name, contestant in contestants.items()}
    for name in runs.keys() - YARDSTICKS.keys():
        buffers.clear()
        runs[name]()
        if not buffers.hold_the_split():
            raise RuntimeError(f"{name} gave wrong data on {case.name}")
    times, disturbed = time_all(runs, rounds, threads)
    return {
        "suite": suite,
        "name": case.name,
        "series": case.series,
        "swept": case.swept,
        "threads": threads,
        "disturbed": disturbed,
        "times": times,
    }
