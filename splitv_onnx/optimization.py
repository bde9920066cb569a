"""`optimize`: remove the splits that a model does not need."""

import os
from collections.abc import Iterable
from typing import overload

import onnx
import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.checking.inputs.given import Shapes
from splitv_onnx.passes.optimizer import OptimizePass


@overload
def optimize(
    model: ir.Model,
    target: str = ...,
    *,
    skip: Iterable[str] = ...,
    shapes: Shapes | None = ...,
    measure: bool = ...,
    provider: str = ...,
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
) -> onnx.ModelProto: ...
def optimize(
    model: files.ModelSource,
    target: str = "auto",
    *,
    skip: Iterable[str] = (),
    shapes: Shapes | None = None,
    measure: bool = False,
    provider: str = "cpu",
) -> onnx.ModelProto | ir.Model:
    """Return a repaired copy of the model, with every rule applied that is not in `skip`.

    `shapes` gives the input shapes to tune for, and `measure` times the rules that can lose.
    `provider="cuda"` plans for a card, and needs none.
    The report is logged to the `splitv_onnx` logger. The result is not run: call `verify`.
    """
    step = OptimizePass(target, skip=skip, shapes=shapes, measure=measure, provider=provider)
    return files.hand_back(step(files.load(model)).model, model)
