"""Reading a MindSpore file for a command."""

import argparse
from pathlib import Path
from typing import Any

import onnx

from splitv_onnx import progress
from splitv_onnx.cli import arguments
from splitv_onnx.cli.console import say
from splitv_onnx.converters import mindspore
from splitv_onnx.errors import ModelError, UsageError
from splitv_onnx.spec import Dim


def read(path: str, **settings: Any) -> onnx.ModelProto:
    with progress.step("converting"):
        return mindspore.from_mindir(path, **settings)


def to_convert(options: argparse.Namespace) -> onnx.ModelProto:
    """Here `--shape` fixes or names the axes."""
    shapes = _shapes(options)
    if options.input:
        raise UsageError("--input does not apply to a .mindir file; use --shape")
    return _read(options, options.target, shapes)


def to_optimize(options: argparse.Namespace) -> tuple[onnx.ModelProto, list[str]]:
    """Give the model, and those of the `--shape`s that it is to be tuned for.

    A shape with names declares the axes. One of numbers fixes them only if the file needs that.
    """
    shapes = _shapes(options)
    declared = {name: dims for name, dims in shapes.items() if not _is_fixed(dims)}
    tuned = [text for text in options.shape if _is_fixed(arguments.parse_named_shape(text)[1])]
    try:
        return _read(options, "standard", declared), tuned
    except ModelError:
        if not tuned:
            raise
    model = _read(options, "standard", shapes)
    say("fixed the inputs at your --shape, since the file does not convert with dynamic axes")
    return model, tuned


def _read(
    options: argparse.Namespace, target: str, shapes: dict[str, list[Dim]]
) -> onnx.ModelProto:
    source, output = Path(options.model), Path(options.output)
    if source.exists() and output.exists() and output.samefile(source):
        raise UsageError(f"'{output}' is the MindSpore file itself; name an .onnx file")
    verify = not options.no_verify
    return read(options.model, target=target, opset=options.opset, shapes=shapes, verify=verify)


def _shapes(options: argparse.Namespace) -> dict[str, list[Dim]]:
    shapes = {}
    for name, shape in map(arguments.parse_named_shape, options.shape):
        if name is None:
            raise UsageError("for a .mindir file, name the input: --shape x=64,10")
        shapes[name] = shape
    return shapes


def _is_fixed(dims: list[Dim]) -> bool:
    return all(isinstance(dim, int) for dim in dims)
