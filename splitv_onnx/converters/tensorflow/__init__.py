"""Export a TensorFlow function, a Keras model or a TFLite file through tf2onnx."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from splitv_onnx import files
from splitv_onnx.conversion import convert
from splitv_onnx.converters import _checking, _extras, _quiet
from splitv_onnx.converters.tensorflow import _failures

with _extras.importing("tensorflow"):
    from splitv_onnx.converters.tensorflow._handler import split_v_handler
    from splitv_onnx.converters.tensorflow._sources import Function, LiteFile

__all__ = ["export", "split_v_handler"]

_NATIVE_OPSETS = range(11, 19)
_DEFAULT_OPSET = 18


def export(
    source: Any,
    *inputs: Any,
    input_signature: Sequence[Any] | None = None,
    path: str | os.PathLike[str] | None = None,
    target: str = "auto",
    opset: int | None = None,
    verify: bool = True,
) -> onnx.ModelProto:
    """Export a function, a Keras model, or the path of a .tflite file.

    `inputs` are `tf.TensorSpec`s or examples. To give both, pass the specs as `input_signature`.
    Neither is needed where the source has a signature of its own.
    With `verify`, the model is compared with TensorFlow on the example and at a second shape.
    """
    with _quiet.silenced():
        opened: Function | LiteFile = (
            LiteFile(Path(source), inputs, input_signature)
            if isinstance(source, str | os.PathLike)
            else Function(source, inputs, input_signature)
        )
        with _failures.raised():
            raw = opened.translate(
                opset=opset if opset in _NATIVE_OPSETS else _DEFAULT_OPSET,
                custom_op_handlers={"SplitV": (split_v_handler, [])},
            )
    model = convert(raw, target=target, opset=opset)
    if verify:
        _checking.check(model, opened.example, opened.run, "TensorFlow")
    if path is not None:
        files.save(model, path)
    return model
