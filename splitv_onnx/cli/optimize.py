"""Remove the splits that a model does not need."""

import argparse

from splitv_onnx import files, progress
from splitv_onnx.cli import rewriting
from splitv_onnx.passes.optimizer import RULE_NAMES, OptimizePass


def declare(parser: argparse.ArgumentParser) -> None:
    rewriting.declare(parser)
    parser.add_argument(
        "--skip",
        metavar="RULE",
        action="append",
        default=[],
        help=f"leave out a rule: {', '.join(RULE_NAMES)}",
    )
    parser.add_argument(
        "--measure", action="store_true", help="time the rules that can lose, on this machine"
    )


def execute(options: argparse.Namespace) -> int:
    files.model_destination(options.output)
    model = files.load(options.model)
    arrays, shapes = rewriting.read_inputs(options, model)
    step = OptimizePass(
        options.target,
        skip=[name for text in options.skip for name in text.replace(",", " ").split()],
        shapes=shapes | {name: array.shape for name, array in arrays.items()},
        measure=options.measure,
    )
    with progress.step("optimizing"):
        result = step(model)
    print(step.report)
    rewriting.verify_and_save(result, options, (arrays, shapes), is_timed=True)
    return 0
