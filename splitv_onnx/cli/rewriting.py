"""What `convert` and `optimize` share: a result is verified, and only then takes its name."""

import argparse
import time
from pathlib import Path

from splitv_onnx import files, progress
from splitv_onnx.checking import short_run
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.tolerance import tolerance_for
from splitv_onnx.checking.user_inputs import Shapes
from splitv_onnx.checking.verification import verify_or_check
from splitv_onnx.cli import arguments, inputs
from splitv_onnx.cli.console import say
from splitv_onnx.passes.results import RewriteResult
from splitv_onnx.runtime.running import Feeds


def declare(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_output(parser)
    inputs.declare(parser)
    parser.add_argument(
        "--no-verify", action="store_true", help="write the result without running it"
    )


def verify_and_save(
    result: RewriteResult,
    options: argparse.Namespace,
    given: tuple[Feeds, Shapes],
    has_same_splits: bool = False,
    is_timed: bool = False,
) -> None:
    source, output = Path(options.model), Path(options.output)
    verdict, times = "not verified: --no-verify", None

    def check(draft: Path) -> None:
        nonlocal verdict, times
        start = time.process_time()
        after = AnalysedModel(draft, result.model)
        before = after.standing_for(source) if has_same_splits else AnalysedModel(source)
        verdict = verify_or_check(before, after, *given, tolerance_for(result.is_exact))
        if is_timed:  # Now, since the result may be about to replace its source.
            times = short_run.before_and_after(before, after, *given, time.process_time() - start)

    with progress.step("preparing to write"):
        proto = files.to_proto(result.model)
    data = files.save(proto, output, source=source, check=None if options.no_verify else check)
    say(verdict)
    say(f"wrote {output}" + (f" and {data}" if data else ""))
    if times:
        say(times)
