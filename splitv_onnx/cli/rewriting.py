"""What `convert` and `optimize` share: a result is verified, and only then takes its name."""

import argparse
import time
from pathlib import Path

import onnx_ir as ir

from splitv_onnx import files, progress
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.apart import process
from splitv_onnx.checking.compare import tolerance
from splitv_onnx.checking.inputs.given import Shapes
from splitv_onnx.checking.inputs.lengths import refuse_oversize_given
from splitv_onnx.checking.verification import verify_or_check
from splitv_onnx.cli import arguments, inputs
from splitv_onnx.cli.console import say
from splitv_onnx.passes.results import RewriteResult
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.targets.emitting import Target
from splitv_onnx.timing import short_run


def declare(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_output(parser)
    inputs.declare(parser)
    checks = parser.add_mutually_exclusive_group()
    checks.add_argument(
        "--no-verify", action="store_true", help="write the result without running it"
    )
    checks.add_argument(
        "--tolerance",
        metavar="SHARE",
        type=arguments.parse_tolerance,
        help="how far outputs may differ, like 1e-3 or 0.1%%; 0 asks for the same bits "
        "(default: by the model's types and what changed)",
    )


def read_inputs(options: argparse.Namespace, model: ir.Model) -> tuple[Feeds, dict[str, list[int]]]:
    """Refuse at once, and not after the rewrite, shapes at which it could not be verified."""
    given = inputs.read(options, model)
    if not options.no_verify:
        refuse_oversize_given(model, *given)
    return given


def verify_and_save(
    result: RewriteResult,
    options: argparse.Namespace,
    given: tuple[Feeds, Shapes],
    is_timed: bool = False,
) -> None:
    source, output = Path(options.model), Path(options.output)
    verdict, times = "not verified: --no-verify", None

    def check(draft: Path) -> None:
        nonlocal verdict, times
        start = _processor_time()
        after = AnalysedModel(draft, result.model, options.library)
        after.is_portable = options.target == Target.PORTABLE
        before = (
            AnalysedModel(source, libraries=after.libraries)
            if result.modified
            else after.standing_for(source)
        )
        allowed = tolerance.for_rewrite(
            before.model, after.model, result.is_exact, options.tolerance
        )
        verdict = verify_or_check(before, after, *given, allowed)
        if is_timed:  # Now, since the result may be about to replace its source.
            times = short_run.before_and_after(before, after, *given, _processor_time() - start)

    with progress.step("preparing to write"):
        proto = files.to_proto(result.model)
    data = files.save(proto, output, source=source, check=None if options.no_verify else check)
    say(verdict)
    say(f"wrote {output}" + (f" and {data}" if data else ""))
    if times:
        say(times)


def _processor_time() -> float:
    return time.process_time() + process.seconds_spent()
