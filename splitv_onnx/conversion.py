"""`convert`: repair a model's splits and write them for a target."""

import os
from typing import overload

import onnx
import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.passes.converting import ConvertPass


@overload
def convert(model: ir.Model, target: str = ..., opset: int | None = ...) -> ir.Model: ...
@overload
def convert(
    model: onnx.ModelProto | str | os.PathLike[str], target: str = ..., opset: int | None = ...
) -> onnx.ModelProto: ...
def convert(
    model: files.ModelSource, target: str = "auto", opset: int | None = None
) -> onnx.ModelProto | ir.Model:
    """Return a copy of the model with every split repaired and written for the target.

    `opset` moves the whole model to that opset. What changed is logged to the `splitv_onnx`
    logger. A fault with no single right repair raises ModelError. The result is not run: call
    `verify` for that.
    """
    step = ConvertPass(target, opset)
    return files.hand_back(step(files.load(model)).model, model)
