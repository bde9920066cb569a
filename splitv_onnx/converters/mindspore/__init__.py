"""Export a MindSpore net, or a saved .mindir file, with its splits as splits."""

from __future__ import annotations

import importlib.util
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

from splitv_onnx import files
from splitv_onnx.conversion import convert
from splitv_onnx.converters import _checking, _extras
from splitv_onnx.converters._mindir import reader, translation
from splitv_onnx.converters.mindspore import _arguments
from splitv_onnx.errors import SplitVWarning
from splitv_onnx.spec import Dim, as_shape

__all__ = ["export", "from_mindir"]


def export(
    net: Any,
    *inputs: Any,
    path: str | os.PathLike[str] | None = None,
    target: str = "auto",
    opset: int | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: _arguments.DynamicAxes | None = None,
    verify: bool = True,
) -> onnx.ModelProto:
    """Export a Cell in evaluation mode, given example tensors or arrays as `inputs`.

    Inputs are named after the parameters of `construct` unless `input_names` is given.
    `dynamic_axes` maps an input's name to its free axes, as `{"x": {0: "batch"}}` or `{"x": [0]}`.
    With `verify`, the model is compared with MindSpore on the example and at a second shape.
    """
    with _extras.importing("mindspore"):
        from splitv_onnx.converters.mindspore import _running, _saving

    example = _arguments.example_feeds(net, inputs, input_names)
    declared = _arguments.declare(example, dynamic_axes or {})
    _arguments.check_output_names(output_names, example)
    with _saving.saved_for_translation(net, declared) as saved:
        raw = translation.translate(saved, declared, output_names)
    model = convert(raw, target=target, opset=opset)
    if verify:
        _checking.check(model, example, lambda feeds: _running.run_net(net, feeds), "MindSpore")
    if path is not None:
        files.save(model, path)
    return model


def from_mindir(
    path: str | os.PathLike[str],
    *,
    target: str = "auto",
    opset: int | None = None,
    shapes: Mapping[str, Sequence[Dim]] | None = None,
    verify: bool = True,
) -> onnx.ModelProto:
    """Convert a file written by `mindspore.export(file_format="MINDIR")`. Needs no MindSpore.

    `shapes` fixes or names an input's dynamic axes, or supplies a rank that the file lacks.
    Every value's shape is held to the one in the file. With `verify`, the outputs are also
    compared with MindSpore's where it is installed; where it is not, a warning says so.
    """
    saved = reader.load(Path(path))
    given = {name: as_shape(shape) for name, shape in (shapes or {}).items()}
    with reader.reporting_damage(saved):
        raw = translation.translate(saved, translation.declared_inputs(saved, given))
    model = convert(raw, target=target, opset=opset)
    if verify and importlib.util.find_spec("mindspore") is None:
        warnings.warn(
            "the model's shapes were checked against the file, but not its values, which needs "
            'MindSpore: run `pip install ".[mindspore]"` in a clone of splitv-onnx',
            SplitVWarning,
            stacklevel=2,
        )
    elif verify:
        with _extras.importing("mindspore"):
            from splitv_onnx.converters.mindspore import _running

        _checking.check(model, {}, lambda feeds: _running.run_saved(saved, feeds), "MindSpore")
    return model
