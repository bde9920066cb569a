"""Time a model with and without our kernel, or against another model."""

import argparse
import dataclasses
import json
from typing import Any

from splitv_onnx import files, progress
from splitv_onnx.checking import timing, trials
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.comparison import difference
from splitv_onnx.checking.profiling import profile
from splitv_onnx.checking.timing import Spread
from splitv_onnx.checking.tolerance import tolerance_for
from splitv_onnx.cli import arguments, inputs
from splitv_onnx.cli.console import say
from splitv_onnx.errors import UsageError, VerificationError
from splitv_onnx.graph.domains import OP_TYPE
from splitv_onnx.passes.converting import ConvertPass
from splitv_onnx.runtime import library, running
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.text import table

_PROFILED_RUNS = 5


def declare(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("other", metavar="OTHER", nargs="?", help="a model to compare with")
    inputs.declare(parser)
    inputs.declare_provider(parser)
    parser.add_argument("--threads", type=int, help="threads a session (default: all cores)")
    parser.add_argument("--seconds", type=float, default=3.0, help="how long to time (default 3)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def execute(options: argparse.Namespace) -> int:
    if not 0 <= options.seconds <= 86_400 or not 1 <= (options.threads or 1) <= 4096:
        raise UsageError("--seconds takes 0 to 86400, and --threads 1 to 4096")
    analysed = AnalysedModel(options.model)
    maker = analysed.feed_maker(*inputs.read(options, analysed.model))
    providers = [inputs.PROVIDERS[options.provider]]
    with progress.step("timing"):
        contenders = _contenders(options, analysed)
        first, second = (model for _, model in contenders)
        # The first model runs twice: how far it differs from itself is the noise.
        opened = [
            timing.timed_session(m, providers, options.threads) for m in (first, second, first)
        ]
        feeds, expected = trials.first_working(opened[0], maker)
        problem = None if analysed.is_random else _disagreement(expected, opened[1], feeds)
        if problem and not options.other:
            raise VerificationError(f"the kernel's outputs differ: {problem}")
        samples = timing.interleave(opened, feeds, options.seconds)
        del opened
        shares = [_split_share(m, providers, options.threads, feeds) for m in (first, second)]
    report = {
        "inputs": running.describe(feeds),
        "provider": options.provider,
        "threads": options.threads,
        "rounds": samples.shape[1],
        "outputs_agree": None if analysed.is_random else problem is None,
        "models": [
            {"name": name, "milliseconds": _quartiles(1e3 * row), "split_share": share}
            for (name, _), row, share in zip(contenders, samples, shares, strict=False)
        ],
        "speedup": _quartiles(samples[0] / samples[1]),
        "noise": _quartiles(samples[0] / samples[2]),
    }
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        _show(report, problem)
    return 0


def _contenders(
    options: argparse.Namespace, analysed: AnalysedModel
) -> list[tuple[str, files.ModelSource]]:
    if options.other:
        analysed.refuse_faults()
        AnalysedModel(options.other).refuse_faults()
        return [(path, path) for path in (options.model, options.other)]
    library.get_library_path()  # Without it both sides would time the same kernel.
    return [
        (name, files.to_proto(ConvertPass(target)(files.load(options.model)).model))
        for name, target in (("built-in Split", "standard"), ("splitv-onnx kernel", "custom"))
    ]


def _disagreement(expected: dict[str, Any], session: Any, feeds: Feeds) -> str | None:
    actual = running.run(session, feeds)
    return difference(list(expected.values()), list(actual.values()), tolerance_for(is_exact=False))


def _split_share(
    model: files.ModelSource, providers: list[str], threads: int | None, feeds: Feeds
) -> float:
    """Give the share of kernel time spent in splits, leaving out each node's first, cold call."""

    def work(session: Any) -> None:
        for _ in range(1 + _PROFILED_RUNS):
            running.run(session, feeds)

    calls = profile(model, providers, work, threads)[1]
    warm = calls[len(calls) // (1 + _PROFILED_RUNS) :]
    in_splits = sum(call.microseconds for call in warm if call.op_type in ("Split", OP_TYPE))
    return in_splits / max(1, sum(call.microseconds for call in warm))


def _quartiles(samples: Any) -> dict[str, float]:
    return dataclasses.asdict(Spread.of(samples))


def _show(report: dict[str, Any], problem: str | None) -> None:
    def middle_half(spread: dict[str, float]) -> str:
        return f"{spread['low']:.4g} to {spread['high']:.4g}"

    say(f"{report['inputs']}, {report['rounds']} interleaved rounds")
    rows = [("", "median ms", "middle half", "time in splits")]
    for model in report["models"]:
        spread = model["milliseconds"]
        share = f"{model['split_share']:.1%}"
        rows.append((model["name"], f"{spread['median']:.4g}", middle_half(spread), share))
    print(table(rows))
    speedup, noise = report["speedup"], report["noise"]
    is_noise = noise["low"] <= speedup["median"] <= noise["high"]
    say(
        f"speed-up of the second: {speedup['median']:.3f} ({middle_half(speedup)}); "
        f"of the first over itself: {noise['median']:.3f} ({middle_half(noise)})"
        + ("; the difference is within noise" if is_noise else "")
    )
    if problem:
        say(f"the two models give different outputs: {problem}")
