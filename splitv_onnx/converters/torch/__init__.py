"""SplitV as a PyTorch operator, and an export that writes it as one node."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import onnx

from splitv_onnx import files
from splitv_onnx.conversion import convert
from splitv_onnx.converters import _checking, _extras

with _extras.importing("torch"):
    from splitv_onnx.converters.torch._exporting import Call
    from splitv_onnx.converters.torch._operator import split_v

__all__ = ["export", "split_v"]


def export(
    module: Any,
    *inputs: Any,
    path: str | os.PathLike[str] | None = None,
    target: str = "auto",
    opset: int | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_shapes: Any = None,
    verify: bool = True,
) -> onnx.ModelProto:
    """Export a Module in evaluation mode, given example `inputs`.

    The names and `dynamic_shapes`, such as `{"x": {0: "batch"}}`, go to `torch.onnx.export`.
    With `verify`, the model is compared with PyTorch on the example and at a second shape.
    """
    call = Call(module, inputs)
    raw = call.translate(
        input_names=input_names, output_names=output_names, dynamic_shapes=dynamic_shapes
    )
    model = convert(raw, target=target, opset=opset)
    if verify:
        _checking.check(model, call.example(raw), call.run, "PyTorch")
    if path is not None:
        files.save(model, path)
    return model
