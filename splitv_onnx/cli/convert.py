"""Repair a model's splits and write them for a target. Reads .onnx and .mindir."""

import argparse
from pathlib import Path

import onnx_ir as ir

from splitv_onnx import files, progress
from splitv_onnx.cli import mindir, rewriting
from splitv_onnx.cli.console import say
from splitv_onnx.domain.table import our_nodes
from splitv_onnx.files import protos
from splitv_onnx.passes.converting import ConvertPass
from splitv_onnx.passes.rewrite.report import LAST_STEP
from splitv_onnx.repair import survey
from splitv_onnx.repair.pinning import pinned_axes
from splitv_onnx.repair.survey import Found
from splitv_onnx.splits.record import Spelling
from splitv_onnx.targets.changes import why_custom
from splitv_onnx.targets.emitting import as_target


def declare(parser: argparse.ArgumentParser) -> None:
    rewriting.declare(parser)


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
    _tell_of_our_ops(model)
    _warn_of_pins(model, survey.read_all(model))
    rewriting.verify_and_save(result, options.model, options, given)
    return 0


def _what_loading_did(path: str, model: ir.Model) -> str:
    """Tell "nothing to change" from the one change that reading a model makes."""
    stored = protos.nodes(files.as_proto(path))
    ordered = protos.nodes(files.to_proto(model))
    is_sorted = all(a.output[:1] == b.output[:1] for a, b in zip(stored, ordered, strict=False))
    return "nothing to change" if is_sorted else "put the nodes in an order in which they can run"


def _tell_of_our_ops(model: ir.Model) -> None:
    if our_nodes(model):
        say(f"note: {LAST_STEP}")


def _warn_of_pins(model: ir.Model, found: Found) -> None:
    """Say it beside the verdict, which holds at that one length only."""
    for notice in pinned_axes(model, found):
        for line in notice.lines():
            say(line)


def _convert_mindir(options: argparse.Namespace) -> int:
    model = mindir.to_convert(options)
    written = files.load(model)
    found = survey.analyse(written)
    ours = [(split, scope) for split, scope in found if split.spelling is Spelling.CUSTOM]
    for reason in why_custom(ours, as_target(options.target)):
        say(reason)
    _tell_of_our_ops(written)
    _warn_of_pins(written, found)
    files.save(model, options.output)
    say(f"wrote {Path(options.output)}")
    return 0
