"""Repair a model's splits and write them for a target. Reads .onnx and .mindir."""

import argparse
from pathlib import Path

import onnx_ir as ir

from splitv_onnx import files, progress
from splitv_onnx.cli import arguments, rewriting
from splitv_onnx.cli.console import say
from splitv_onnx.converters import mindspore
from splitv_onnx.errors import UsageError
from splitv_onnx.files import protos
from splitv_onnx.passes.converting import ConvertPass
from splitv_onnx.repair import survey
from splitv_onnx.repair.pinning import pinned_axes
from splitv_onnx.repair.survey import Found
from splitv_onnx.splits.record import Spelling
from splitv_onnx.targets.changes import why_custom
from splitv_onnx.targets.emitting import as_target


def declare(parser: argparse.ArgumentParser) -> None:
    rewriting.declare(parser)
    parser.add_argument("--opset", type=int, help="move the whole model to this opset")


def execute(options: argparse.Namespace) -> int:
    step = ConvertPass(options.target, options.opset)
    files.model_destination(options.output)
    if files.is_mindir(options.model):
        return _convert_mindir(options)
    model = files.load(options.model)
    given = rewriting.read_inputs(options, model)
    with progress.step("converting"):
        result = step(model)
    for change in step.changes or [_what_loading_did(options.model, model)]:
        say(change)
    _warn_of_pins(model, survey.read_all(model))
    rewriting.verify_and_save(result, options, given)
    return 0


def _what_loading_did(path: str, model: ir.Model) -> str:
    """Tell "nothing to change" from the one change that reading a model makes."""
    stored = protos.nodes(files.as_proto(path))
    ordered = protos.nodes(files.to_proto(model))
    is_sorted = all(a.output[:1] == b.output[:1] for a, b in zip(stored, ordered, strict=False))
    return "nothing to change" if is_sorted else "put the nodes in an order in which they can run"


def _warn_of_pins(model: ir.Model, found: Found) -> None:
    """Say it beside the verdict, which holds at that one length only."""
    for notice in pinned_axes(model, found):
        for line in notice.lines():
            say(line)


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
    written = files.load(model)
    found = survey.analyse(written)
    ours = [(split, scope) for split, scope in found if split.spelling is Spelling.CUSTOM]
    for reason in why_custom(ours, as_target(options.target)):
        say(reason)
    _warn_of_pins(written, found)
    files.save(model, output)
    say(f"wrote {output}")
    return 0
