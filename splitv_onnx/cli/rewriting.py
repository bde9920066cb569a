"""What `convert` and `optimize` share: a result is verified, and only then takes its name."""

import argparse
from pathlib import Path

import onnx_ir as ir

from splitv_onnx import files, progress
from splitv_onnx.cli import arguments, inputs
from splitv_onnx.cli.console import say
from splitv_onnx.runtime.given import Feeds, Shapes
from splitv_onnx.runtime.subject import Subject
from splitv_onnx.verification import verify_or_check


def declare(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_output(parser)
    inputs.declare(parser)
    parser.add_argument(
        "--no-verify", action="store_true", help="write the result without running it"
    )


def verify_and_save(
    result: ir.Model,
    options: argparse.Namespace,
    given: tuple[Feeds, Shapes],
    tolerance: float | None,
    has_same_splits: bool = False,
) -> None:
    source, output = Path(options.model), Path(options.output)
    verdict = "not verified: --no-verify"

    def check(draft: Path) -> None:
        nonlocal verdict
        after = Subject(draft, result)
        before = after.standing_for(source) if has_same_splits else Subject(source)
        verdict = verify_or_check(before, after, *given, tolerance)

    with progress.step("preparing to write"):
        proto = files.to_proto(result)
    data = files.save(proto, output, source=source, check=None if options.no_verify else check)
    say(verdict)
    say(f"wrote {output}" + (f" and {data}" if data else ""))
