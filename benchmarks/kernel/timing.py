"""Interleaved timing, so that a slow spell of the machine hits every contestant alike."""

from __future__ import annotations

import contextlib
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias, TypedDict

SAMPLE_SECONDS = 0.004
POLL_SECONDS = 0.011  # a running thread is charged only at clock ticks, up to 10 ms apart
MOST_POLLS = 50
QUIET = 0.1  # cores
MOST_TRIES = 3

Runs: TypeAlias = dict[str, Callable[[], object]]


class Timing(TypedDict):
    us: float  # the median of the rounds
    spread: float  # their interquartile range, as a share of it


def _wait_for_idle_threads() -> None:
    """A pool spins for a while after its work, and would take a core from the next contestant."""
    for _ in range(MOST_POLLS):
        before = time.process_time()
        time.sleep(POLL_SECONDS)
        if time.process_time() - before < POLL_SECONDS / 10:
            return


@contextlib.contextmanager
def _workers_off_this_core() -> Iterator[None]:
    """Linux may wake a worker on its waker's core, where one spins while the other waits."""
    cores = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
    if len(cores) < 2:
        yield
        return
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(task.name), cores[1:])
    os.sched_setaffinity(0, cores[:1])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _seconds_per_call(run: Callable[[], object]) -> float:
    calls = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SAMPLE_SECONDS:
        run()
        calls += 1
    return elapsed / calls


def _foreign_seconds() -> float:
    """The processor time that other processes and virtual machines have taken so far."""
    if sys.platform != "linux":
        return 0.0
    user, nice, system, *_, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system + stolen) / os.sysconf("SC_CLK_TCK") - time.process_time()


def _round(runs: Runs, threads: int) -> tuple[float, dict[str, float]]:
    """Sample each contestant once, and say how many cores other processes kept busy meanwhile."""
    start, foreign = time.perf_counter(), _foreign_seconds()
    samples = {}
    # What ran before leaves its mark on the cache, so no contestant always follows the same one.
    for name, run in random.sample(list(runs.items()), len(runs)):
        if threads > 1:
            _wait_for_idle_threads()
        _seconds_per_call(run)  # wakes its threads, and leaves the cache as it would itself
        samples[name] = _seconds_per_call(run)
    return (_foreign_seconds() - foreign) / (time.perf_counter() - start), samples


def time_all(runs: Runs, rounds: int, threads: int) -> tuple[dict[str, Timing], bool]:
    """Disturbed rounds are made up for, within a limit. The flag says that most still were."""
    done: list[tuple[float, dict[str, float]]] = []
    with _workers_off_this_core():
        while sum(busy < QUIET for busy, _ in done) < rounds and len(done) < MOST_TRIES * rounds:
            done.append(_round(runs, threads))
    quietest = sorted(done, key=lambda result: result[0])[:rounds]
    times = {name: _summarise([samples[name] for _, samples in quietest]) for name in runs}
    return times, quietest[rounds // 2][0] >= QUIET


def _summarise(seconds: list[float]) -> Timing:
    low, median, high = statistics.quantiles(seconds, n=4, method="inclusive")
    return {"us": round(median * 1e6, 2), "spread": round((high - low) / median, 2)}
