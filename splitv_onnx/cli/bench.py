"""Time two models against each other, or one with and without our kernels."""

import argparse
import dataclasses
import json
import time
from typing import Any

from splitv_onnx import files, progress
from splitv_onnx.checking import trials
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.compare.outputs import difference
from splitv_onnx.checking.compare.tolerance import for_benchmark
from splitv_onnx.checking.per_request import RequestRows
from splitv_onnx.cli import arguments, inputs
from splitv_onnx.cli.console import say
from splitv_onnx.domain.table import OPS, our_nodes
from splitv_onnx.errors import UsageError, VerificationError
from splitv_onnx.graph.domains import OP_TYPE
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.converting import ConvertPass
from splitv_onnx.runtime import library, running, sessions
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.text import some_of, table
from splitv_onnx.timing import stopwatch
from splitv_onnx.timing.profiling import shares_by_op_type
from splitv_onnx.timing.stopwatch import Spread

_PROFILED_SECONDS = 0.02
_MOST_PROFILED_RUNS = 20
_MOST_OP_TYPES = 8
_FALLBACK = "splitv-onnx fallback"


def declare(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("other", metavar="OTHER", nargs="?", help="a model to compare with")
    inputs.declare(parser)
    inputs.declare_provider(parser)
    parser.add_argument("--threads", type=int, help="threads for each model (default: all cores)")
    parser.add_argument("--seconds", type=float, default=3.0, help="how long to time (default 3)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def execute(options: argparse.Namespace) -> int:
    if not 0 <= options.seconds <= 86_400 or not 1 <= (options.threads or 1) <= 4096:
        raise UsageError("--seconds takes 0 to 86400, and --threads 1 to 4096")
    analysed = AnalysedModel(options.model)
    other = AnalysedModel(options.other) if options.other else analysed
    # Either of the two may be the one that takes per-request inputs.
    is_swapped = bool(RequestRows.between(other.model, analysed.model))
    source, result = (other, analysed) if is_swapped else (analysed, other)
    rows = RequestRows.between(source.model, result.model)
    given = inputs.read(
        options, source.model, rows if options.other else RequestRows.within(source.model)
    )
    maker = rows.reference(source).feed_maker(*given)
    providers = [sessions.PROVIDERS[options.provider]]
    with progress.step("timing"):
        contenders = _contenders(options, analysed, other)
        first, second = (model for _, model in contenders)
        # The first model runs twice: how far it differs from itself is the noise.
        opened = [
            stopwatch.timed_session(m, providers, options.threads, libraries=options.library)
            for m in (first, second, first)
        ]
        feeds, expected = trials.first_working(opened[is_swapped], maker, rows.repeated)
        problem = _disagreement(source, expected, opened[not is_swapped], feeds)
        if problem and not options.other:
            raise VerificationError(f"the kernel's outputs differ: {problem}")
        long = rows.repeated(feeds)
        each = [feeds, long, feeds] if is_swapped else [long, feeds, long]
        is_alone = options.threads == 1 and providers == [sessions.CPU]
        clock = stopwatch.ONE_THREAD_CLOCK if is_alone else time.perf_counter
        samples = stopwatch.interleave(opened, each, options.seconds, clock=clock)
        del opened
        profiles = [
            _profiled(model, options, own, Spread.of(row).median)
            for model, own, row in zip((first, second), each, samples, strict=False)
        ]
    report = {
        "inputs": running.describe(feeds),
        "per_request": list(rows.counts),
        "provider": options.provider,
        "threads": options.threads,
        "rounds": samples.shape[1],
        "outputs_agree": None if analysed.is_random else problem is None,
        "models": [
            {"name": name, "milliseconds": _quartiles(1e3 * row), **shares}
            for (name, _), row, shares in zip(contenders, samples, profiles, strict=False)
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
    options: argparse.Namespace, analysed: AnalysedModel, other: AnalysedModel
) -> list[tuple[str, files.ModelSource]]:
    def converted(target: str) -> files.ModelSource:
        return files.to_proto(ConvertPass(target)(files.load(options.model)).model)

    if options.other:
        analysed.refuse_faults()
        other.refuse_faults()
        return [(path, path) for path in (options.model, options.other)]
    library.get_library_path()  # Without it both sides would time the same kernel.
    if any(node.op_type != OP_TYPE for node in our_nodes(analysed.model)):
        return [(_FALLBACK, converted("standard")), ("splitv-onnx kernels", options.model)]
    return [("built-in Split", converted("standard")), ("splitv-onnx kernel", converted("custom"))]


def _disagreement(
    analysed: AnalysedModel, expected: dict[str, Any], session: Any, feeds: Feeds
) -> str | None:
    if analysed.is_random:
        return None
    actual = running.run(session, feeds)
    return difference(list(expected.values()), list(actual.values()), for_benchmark(analysed.model))


def _profiled(
    model: files.ModelSource, options: argparse.Namespace, feeds: Feeds, seconds_a_run: float
) -> dict[str, Any]:
    runs = max(
        3 if seconds_a_run < 0.1 else 1,
        min(_MOST_PROFILED_RUNS, int(_PROFILED_SECONDS / seconds_a_run)),
    )
    providers = [sessions.PROVIDERS[options.provider]]
    shares = shares_by_op_type(model, providers, feeds, runs, options.threads, options.library)
    moving = {*ops_with(Trait.MOVES_DATA), *(op.name for op in OPS.values() if op.moves_data)}
    return {
        "split_share": shares.get("Split", 0.0) + shares.get(OP_TYPE, 0.0),
        "movement_share": sum(share for op_type, share in shares.items() if op_type in moving),
        "op_shares": shares,
    }


def _quartiles(samples: Any) -> dict[str, float]:
    return dataclasses.asdict(Spread.of(samples))


def _op_type_rows(models: list[dict[str, Any]]) -> list[list[str]]:
    """Show the op types that lead in either model, with their shares of its median time."""

    def cell(model: dict[str, Any], op_types: set[str]) -> str:
        shares = [share for name, share in model["op_shares"].items() if name in op_types]
        milliseconds = sum(shares) * model["milliseconds"]["median"]
        return f"{sum(shares):6.1%}  {milliseconds:.3g} ms" if shares else ""

    leading = {name: None for m in models for name in list(m["op_shares"])[:_MOST_OP_TYPES]}
    lines = {name: {name} for name in leading}
    if others := {name for model in models for name in model["op_shares"]} - set(leading):
        lines["others"] = others
    rows = [[label, *(cell(model, names) for model in models)] for label, names in lines.items()]
    return [["time by op type", *(model["name"] for model in models)], *rows]


def _show(report: dict[str, Any], problem: str | None) -> None:
    def middle_half(spread: dict[str, float]) -> str:
        return f"{spread['low']:.4g} to {spread['high']:.4g}"

    say(f"{report['inputs']}, {report['rounds']} rounds in shuffled turns")
    if names := report["per_request"]:
        say(f"one model takes just one row of {some_of(names)}; the other got it repeated")
    rows: list[tuple[str, ...]] = [
        ("", "median ms", "middle half", "time in splits", "moving data")
    ]
    for model in report["models"]:
        spread = model["milliseconds"]
        shares = (f"{model[key]:.1%}" for key in ("split_share", "movement_share"))
        rows.append((model["name"], f"{spread['median']:.4g}", middle_half(spread), *shares))
    print(table(rows), table(_op_type_rows(report["models"])), "", sep="\n\n", end="")
    speedup, noise = report["speedup"], report["noise"]
    is_noise = (
        noise["low"] <= speedup["median"] <= noise["high"] or speedup["low"] <= 1 <= speedup["high"]
    )
    say(
        f"speed-up of the second: {speedup['median']:.3f} (middle half {middle_half(speedup)}); "
        f"noise alone gives {middle_half(noise)}"
        + (", so the two are the same within noise" if is_noise else "")
    )
    if report["models"][0]["name"] == _FALLBACK:
        say(
            "both are this model, without our kernel library and with it; to see what optimize "
            "gained, give the original too: splitv-onnx bench ORIGINAL OPTIMIZED"
        )
    if problem:
        say(f"the two models give different outputs: {problem}")
