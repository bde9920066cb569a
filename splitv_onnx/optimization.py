"""`optimize`: make a model faster."""

import os
import warnings
from collections.abc import Iterable
from typing import overload

import onnx
import onnx_ir as ir

from splitv_onnx import converters, files
from splitv_onnx.checking.inputs.given import Shapes
from splitv_onnx.errors import ModelError, SplitVWarning
from splitv_onnx.passes.converting import ConvertPass
from splitv_onnx.passes.optimizer import OptimizePass
from splitv_onnx.runtime.other_libraries import Libraries


@overload
def optimize(
    model: ir.Model,
    target: str = ...,
    *,
    skip: Iterable[str] = ...,
    shapes: Shapes | None = ...,
    measure: bool = ...,
    provider: str = ...,
    per_request: Iterable[str] = ...,
    opset: int | None = ...,
    libraries: Libraries = ...,
) -> ir.Model: ...
@overload
def optimize(
    model: onnx.ModelProto | str | os.PathLike[str],
    target: str = ...,
    *,
    skip: Iterable[str] = ...,
    shapes: Shapes | None = ...,
    measure: bool = ...,
    provider: str = ...,
    per_request: Iterable[str] = ...,
    opset: int | None = ...,
    libraries: Libraries = ...,
) -> onnx.ModelProto: ...
def optimize(
    model: files.ModelSource,
    target: str = "auto",
    *,
    skip: Iterable[str] = (),
    shapes: Shapes | None = None,
    measure: bool = False,
    provider: str = "cpu",
    per_request: Iterable[str] = (),
    opset: int | None = None,
    libraries: Libraries = (),
) -> onnx.ModelProto | ir.Model:
    """Return a repaired copy of the model, with every rule applied that is not in `skip`.

    `shapes` gives the input shapes to tune for, and `measure` times the rules that can lose,
    with any other custom-op `libraries` that the model needs.
    `provider="cuda"` plans for a card, and needs none. The inputs that `per_request` names, or
    matches as globs, then take one row for all candidates. `opset` moves the model there first.
    The model may be the path of a MindSpore `.mindir` file.
    The report is logged to the `splitv_onnx` logger. The result is not run: call `verify`.
    """
    step = OptimizePass(
        target,
        skip=skip,
        shapes=shapes,
        measure=measure,
        provider=provider,
        per_request=per_request,
        libraries=libraries,
    )
    if isinstance(model, str | os.PathLike) and files.is_mindir(model):
        model = _from_mindir(model, opset, shapes)
    loaded = files.load(model)
    if opset is not None:
        ConvertPass(None, opset)(loaded)
    return files.hand_back(step(loaded).model, model)


def _from_mindir(
    path: str | os.PathLike[str], opset: int | None, shapes: Shapes | None
) -> onnx.ModelProto:
    """`shapes` fixes the file's dynamic axes only if it does not convert with them."""
    try:
        return converters.mindspore.from_mindir(path, target="standard", opset=opset)
    except ModelError:
        if not shapes:
            raise
    model = converters.mindspore.from_mindir(path, target="standard", opset=opset, shapes=shapes)
    text = "fixed the inputs at `shapes`, since the file does not convert with dynamic axes"
    warnings.warn(text, SplitVWarning, stacklevel=3)
    return model
