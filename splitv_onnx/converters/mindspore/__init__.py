"""Export a MindSpore net, or a saved .mindir file, with its splits as splits."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import inspect
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

from splitv_onnx import files
from splitv_onnx.conversion import convert
from splitv_onnx.converters import _checking, _extras
from splitv_onnx.converters._inputs import Input
from splitv_onnx.converters._mindir import reader, translation
from splitv_onnx.converters._mindir.refusals import RefusedError
from splitv_onnx.converters.mindspore import _arguments
from splitv_onnx.errors import ModelError, SplitVWarning, UnavailableError
from splitv_onnx.spec import Dim, as_shape

__all__ = ["export", "from_mindir"]

_PROTOBUF = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
_ABSENT = 'that needs MindSpore. Run `pip install ".[mindspore]"` in a clone of splitv-onnx'
_NO_CURE = "Static shapes would not be enough"
_LIVE_CURE = (
    "The net does export with static shapes. If it needs the length of a dynamic axis in Python, "
    "as a split into pieces of one size or a `for` over the axis does, take that axis out of "
    "dynamic_axes"
)
_FIXING = "fix them with --shape or `shapes`, or save the net with static shapes"
_FILE_CURES = {
    True: f"Only the dynamic axes are in the way: {_FIXING}",
    None: f"The dynamic axes may be the cause: {_FIXING}",
    False: _NO_CURE,
}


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
    """Export a Cell in evaluation mode, given an example of each argument of `construct`.

    Tensors and arrays become the model's inputs, also from inside lists, tuples and dicts.
    Numbers, strings and None are fixed in the model. The keys of a returned dict name the outputs.
    Inputs are named after the parameters of `construct` unless `input_names` is given.
    `dynamic_axes` maps an input's name to its free axes, as `{"x": {0: "batch"}}` or `{"x": [0]}`.
    With `verify`, the model is compared with MindSpore on the example and at a second shape.
    """
    if trouble := _protobuf_trouble():
        raise UnavailableError(trouble)
    with _extras.importing("mindspore"):
        from splitv_onnx.converters.mindspore import _running, _saving

    call = _arguments.Call(net, inputs, input_names)
    declared = _arguments.declare(call.example, dynamic_axes or {})
    _arguments.check_output_names(output_names, call.example)
    lengths = {
        dim: length
        for x in declared
        for dim, length in zip(x.shape, call.example[x.name].shape, strict=True)
        if isinstance(dim, str)
    }

    def translate(inputs: Sequence[Input]) -> translation.Translated:
        with _saving.saved_for_translation(call, inputs) as saved:
            return translation.translate(saved, inputs, output_names, lengths)

    try:
        translated = translate(declared)
    except ModelError as error:
        if not lengths:
            raise
        try:
            translate(_arguments.declare(call.example, {}))
        except ModelError:
            raise _with_cure(error, _NO_CURE) from error
        raise _with_cure(error, _LIVE_CURE) from error
    model = _finished(translated, target, opset)
    if verify:
        _checking.check(model, call.example, lambda x: _running.run_net(call, x), "MindSpore")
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
        declared = translation.declared_inputs(saved, given)
        try:
            translated = translation.translate(saved, declared)
        except RefusedError as error:
            if all(isinstance(dim, int) for x in declared for dim in x.shape):
                raise
            raise _with_cure(error, _FILE_CURES[error.would_static_do]) from error
    model = _finished(translated, target, opset)
    is_absent = importlib.util.find_spec("mindspore") is None
    if verify and (trouble := _ABSENT if is_absent else _protobuf_trouble()):
        warnings.warn(
            f"the model's shapes were checked against the file, but not its values: {trouble}",
            SplitVWarning,
            stacklevel=2,
        )
    elif verify:
        with _extras.importing("mindspore"):
            from splitv_onnx.converters.mindspore import _running

        _checking.check(model, {}, lambda feeds: _running.run_saved(saved, feeds), "MindSpore")
    return model


def _with_cure(error: ModelError, cure: str) -> ModelError:
    return ModelError(f"{str(error).rstrip('.')}. {cure}")


def _protobuf_trouble() -> str:
    """Ask before importing: after this failure, MindSpore aborts Python on its way out."""
    releases = (found.version for found in importlib.metadata.distributions(name="mindspore"))
    if re.match(r"2\.\d\.", next(releases, "")) and os.environ.get(_PROTOBUF) != "python":
        return f"MindSpore before 2.10 loads beside onnx only with {_PROTOBUF}=python set at start"
    return ""


def _finished(
    translated: translation.Translated, target: str, opset: int | None
) -> onnx.ModelProto:
    model = translated.model
    if translated.final_opset is not None:
        model = convert(model, target="standard", opset=translated.final_opset)
    model = convert(model, target=target, opset=opset)
    caller = inspect.stack(0)[2]
    for text in translated.cautions:
        # With no registry, Python does not hide a warning that it has shown for an earlier model.
        warnings.warn_explicit(text, SplitVWarning, caller.filename, caller.lineno)
    return model
