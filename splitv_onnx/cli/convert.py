"""Repair a model's splits and write them for a target. Reads .onnx and .mindir."""

import argparse
from pathlib import Path

from splitv_onnx import files, progress
from splitv_onnx.cli import arguments, inputs, rewriting
from splitv_onnx.cli.console import say
from splitv_onnx.converters import mindspore
from splitv_onnx.errors import UsageError
from splitv_onnx.passes.converting import ConvertPass


def declare(parser: argparse.ArgumentParser) -> None:
    rewriting.declare(parser)
    parser.add_argument("--opset", type=int, help="move the whole model to this opset")


def execute(options: argparse.Namespace) -> int:
    step = ConvertPass(options.target, options.opset)
    files.destination(options.output)
    if files.is_mindir(options.model):
        return _convert_mindir(options)
    model = files.load(options.model)
    given = inputs.read(options, model)
    with progress.step("converting"):
        result = step(model)
    for change in step.changes or ["nothing to change"]:
        say(change)
    rewriting.verify_and_save(result, options, given, has_same_splits=not result.repairs)
    return 0


def _convert_mindir(options: argparse.Namespace) -> int:
    source, output = Path(options.model), Path(options.output)
    if source.exists() and output.exists() and output.samefile(source):
        raise UsageError(f"'{output}' is the MindSpore file itself; name an .onnx file")
    shapes = {}
    for name, shape in map(arguments.parse_named_shape, options.shape):
        if name is None:
            raise UsageError("for a .mindir file, name the input: --shape x=batch,10")
        shapes[name] = shape
    if options.input:
        raise UsageError("--input does not apply to a .mindir file; use --shape")
    with progress.step("converting"):
        model = mindspore.from_mindir(
            source,
            target=options.target,
            opset=options.opset,
            shapes=shapes,
            verify=not options.no_verify,
        )
    files.save(model, output)
    say(f"wrote {output}")
    return 0
