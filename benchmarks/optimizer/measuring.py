"""Optimizing a model in each way, checking the results, and timing them in shuffled turns."""

import contextlib
import dataclasses
import io
import itertools
import tempfile
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from benchmarks import predicting
from benchmarks.optimizer import peers
from benchmarks.optimizer.subjects import Subject
from models.fields import Feeds
from splitv_onnx import cli
from splitv_onnx.checking.compare.outputs import difference
from splitv_onnx.runtime import library, running
from splitv_onnx.timing import stopwatch

STANDARD, NO_SHAPE, CUSTOM, TWO_THREADS = OURS = ("standard", "no-shape", "custom", "two-threads")
ORIGINAL, ITSELF = "original", "itself"
_TOLERANCE = 1e-3
_FEWEST_ROUNDS = 5


@dataclasses.dataclass(frozen=True)
class Figure:
    milliseconds: float
    speed: float
    """Over the original: the median of the rounds' ratios."""
    noise: float
    wrong: str | None
    """How its outputs differ from the original's."""
    predicted: float | None = None
    """Milliseconds by the cost model."""


@dataclasses.dataclass
class Result:
    group: str
    name: str
    cases: dict[str, dict[str, Figure]] = dataclasses.field(default_factory=dict)
    command_seconds: float | None = None
    """What `optimize` took without `--shape`, verification and the short timing included."""


def measure(
    subject: Subject,
    contenders: Collection[str],
    seconds: float,
    options: Sequence[str],
    pool: Executor,
) -> Result:
    """`pool` optimizes for each case. It is idle while anything is timed."""
    result = Result(subject.group, subject.name)
    cases = {case: make_feeds() for case, make_feeds in subject.cases.items()}
    wanted = {CUSTOM if name == TWO_THREADS else name for name in contenders}
    targets = [target for target in (STANDARD, CUSTOM) if target in wanted]
    with tempfile.TemporaryDirectory() as folder:
        for_all = {ORIGINAL: subject.path, ITSELF: subject.path}
        if NO_SHAPE in contenders:
            start = time.perf_counter()
            for_all[NO_SHAPE] = _optimized(subject.path, Path(folder, "any.onnx"), options)
            result.command_seconds = time.perf_counter() - start
        jobs = {}
        for (case, feeds), target in itertools.product(cases.items(), targets):
            words = ["--target", target, "--no-verify", *_shape_options(feeds), *options]
            output = Path(folder, f"{case} {target}.onnx")
            jobs[case, target] = pool.submit(_optimized, subject.path, output, words)
        ours = {key: job.result() for key, job in jobs.items()}
        for case, feeds in cases.items():
            models = for_all | {target: ours[case, target] for target in targets}
            for peer in (peer for peer in peers.NAMES if peer in contenders):
                models[peer] = peers.result(peer, subject.path)
            result.cases[case] = _compared(models, feeds, seconds, threads=1)
            if TWO_THREADS in contenders:
                pair = {ORIGINAL: subject.path, CUSTOM: models[CUSTOM]}
                result.cases[case][TWO_THREADS] = _compared(pair, feeds, seconds / 4, 2)[CUSTOM]
    return result


def _shape_options(feeds: Feeds) -> list[str]:
    return [f"--shape={name}={','.join(map(str, array.shape))}" for name, array in feeds.items()]


def _optimized(source: Path, output: Path, options: Sequence[str]) -> Path:
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main(["optimize", str(source), "-o", str(output), *options]):
            raise SystemExit(f"optimize failed on {source}")
    return output


def _compared(
    models: dict[str, Path], feeds: Feeds, seconds: float, threads: int
) -> dict[str, Figure]:
    if CUSTOM in models:
        library.get_library_path()  # Without it, the fallback would be timed in its name.
    sessions = [
        stopwatch.timed_session(path, threads=threads, with_library=name == CUSTOM)
        for name, path in models.items()
    ]
    outputs = [list(running.run(session, feeds).values()) for session in sessions]
    clock = stopwatch.ONE_THREAD_CLOCK if threads == 1 else time.perf_counter
    samples = stopwatch.interleave(
        sessions, feeds, seconds, clock=clock, fewest_rounds=_FEWEST_ROUNDS
    )
    shapes = {name: array.shape for name, array in feeds.items()}
    predicted = (ORIGINAL, STANDARD, CUSTOM) if threads == 1 else ()
    return {
        name: Figure(
            1e3 * float(np.median(times)),
            float(np.median(samples[0] / times)),
            stopwatch.noise_of(samples[0] / times),
            difference(outputs[0], output, _TOLERANCE),
            predicting.milliseconds(models[name], shapes) if name in predicted else None,
        )
        for name, times, output in zip(models, samples, outputs, strict=True)
    }
