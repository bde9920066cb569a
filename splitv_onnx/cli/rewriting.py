"""What `convert` and `optimize` share: a result is verified, and only then takes its name."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import onnx_ir as ir

from splitv_onnx import files, progress
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.apart import process
from splitv_onnx.checking.compare import tolerance
from splitv_onnx.checking.inputs.given import Shapes, check_given
from splitv_onnx.checking.inputs.lengths import refuse_oversize_given
from splitv_onnx.checking.per_request import RequestRows
from splitv_onnx.checking.verification import verify_or_check
from splitv_onnx.cli import arguments, inputs
from splitv_onnx.cli.console import say
from splitv_onnx.passes.results import RewriteResult
from splitv_onnx.runtime import sessions
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.targets.emitting import Target

Pair = tuple[AnalysedModel, AnalysedModel]

_NONE = RequestRows()


def declare(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser, "an ONNX file, or a .mindir file of MindSpore")
    arguments.add_output(parser)
    parser.add_argument("--opset", type=int, help="move the whole model to this opset")
    inputs.declare(parser)
    checks = parser.add_mutually_exclusive_group()
    checks.add_argument(
        "--no-verify", action="store_true", help="write the result without running it"
    )
    checks.add_argument(
        "--tolerance",
        metavar="SHARE",
        type=arguments.parse_tolerance,
        help="how far the result's outputs may be from the source's, like 1e-3 or 0.1%%; 0 asks "
        "for the same bits (default: what rounding explains)",
    )


def read_inputs(
    options: argparse.Namespace, model: ir.Model, rows: RequestRows = _NONE
) -> tuple[Feeds, Shapes]:
    """Refuse at once, and not after the rewrite, inputs at which it could not be verified."""
    arrays, shapes = inputs.read(options, model, rows)
    long = rows.source_shapes(arrays, shapes)
    others = {name: array for name, array in arrays.items() if name not in rows}
    check_given(model, others, long)
    varying = [name for name, count in rows.counts.items() if isinstance(count, str)]
    check_given(model, *({n: each[n] for n in varying if n in each} for each in (arrays, shapes)))
    if not options.no_verify:
        refuse_oversize_given(model, others, {n: long[n] for n in long if n not in arrays})
    return arrays, shapes


def verify_and_save(
    result: RewriteResult,
    source: files.ModelSource,
    options: argparse.Namespace,
    given: tuple[Feeds, Shapes],
    rows: RequestRows = _NONE,
    provider: str = sessions.CPU,
    then: Callable[[Pair, float], None] = lambda pair, seconds: None,
) -> None:
    """`then` gets both models, and the seconds that verifying took, before either is replaced."""
    verdict = "not verified: --no-verify"

    def check(draft: Path) -> None:
        nonlocal verdict
        start = _processor_time()
        after = AnalysedModel(draft, result.model, options.library)
        after.is_portable = options.target == Target.PORTABLE
        before = after.standing_for(source)
        if result.modified:
            before = AnalysedModel(source, libraries=after.libraries)
        allowed = tolerance.for_rewrite(
            before.model, after.model, result.is_exact, options.tolerance
        )
        verdict = verify_or_check(before, after, *given, allowed, rows, provider)
        then((before, after), _processor_time() - start)

    with progress.step("preparing to write"):
        proto = files.to_proto(result.model)
    path, output = Path(source) if isinstance(source, str) else None, Path(options.output)
    data = files.save(proto, output, source=path, check=None if options.no_verify else check)
    say(verdict)
    say(f"wrote {output}" + (f" and {data}" if data else ""))


def _processor_time() -> float:
    return time.process_time() + process.seconds_spent()
