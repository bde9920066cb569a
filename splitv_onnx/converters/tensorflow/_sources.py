"""The two things that can be exported: each knows its inputs, converts itself, and runs."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from splitv_onnx.converters._checking import first_line
from splitv_onnx.converters._inputs import Array, Feeds, Input
from splitv_onnx.errors import ModelError, UsageError


def _declare(name: str, dtype: Any, shape: Sequence[int | None]) -> Input:
    return Input(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), tuple(shape))


def _example(declared: Sequence[Input], values: Sequence[Any]) -> Feeds:
    if not values or any(isinstance(value, tf.TensorSpec) for value in values):
        return {}
    if len(values) != len(declared):
        raise UsageError(f"there are {len(values)} examples for {len(declared)} inputs")
    feeds = {}
    for x, value in zip(declared, values, strict=True):
        array = np.asarray(value, onnx.helper.tensor_dtype_to_np_dtype(x.dtype))
        if not tf.TensorShape(x.shape).is_compatible_with(array.shape):
            raise UsageError(
                f"input {x.name!r} has shape {list(x.shape)}, but its example {list(array.shape)}"
            )
        feeds[x.name] = array
    return feeds


class Function:
    """A `tf.function`, a plain callable or a Keras model."""

    def __init__(self, source: Any, inputs: Sequence[Any], signature: Sequence[Any] | None) -> None:
        if not callable(source):
            raise UsageError(
                "the source must be a function, a Keras model or the path of a .tflite file, "
                f"got {type(source).__name__}"
            )
        self._specs = _specs(source, inputs, signature)
        declared = [_declare(s.name, s.dtype.as_numpy_dtype, s.shape) for s in self._specs]
        self.example = _example(declared, inputs)

        def call(*tensors: Any) -> Any:
            if not isinstance(source, tf.keras.Model):
                return source(*tensors)
            return source(tensors[0] if len(tensors) == 1 else list(tensors), training=False)

        self._function = tf.function(call, input_signature=self._specs)

    def translate(self, **options: Any) -> onnx.ModelProto:
        try:
            traced = self._function.get_concrete_function()
        except Exception as error:  # The user's own code may raise anything.
            raise ModelError(f"TensorFlow cannot trace the source: {str(error).strip()}") from error
        model: onnx.ModelProto
        model, _ = tf2onnx.convert.from_function(self._function, self._specs, **options)
        _store_captures(model, traced)
        return model

    def run(self, feeds: Feeds) -> list[Array]:
        try:
            result = self._function(*(feeds[x.name] for x in self._specs))
        except tf.errors.OpError as error:  # Its text starts with a traceback.
            raise ValueError(error.message.split("}} ", 1)[-1]) from error
        return [np.asarray(value) for value in tf.nest.flatten(result) if value is not None]


def _store_captures(model: onnx.ModelProto, traced: Any) -> None:
    """tf2onnx turns a large tensor that the function closes over into an input. Store it."""
    captured = {inner.name: outer for outer, inner in traced.graph.captures}
    for value in [value for value in model.graph.input if value.name in captured]:
        data = np.asarray(captured[value.name])
        model.graph.initializer.append(onnx.numpy_helper.from_array(data, value.name))
        model.graph.input.remove(value)


def _specs(source: Any, inputs: Sequence[Any], signature: Sequence[Any] | None) -> list[Any]:
    """Take the caller's specs first, then the source's own, then the examples' static shapes."""
    if signature is None and any(isinstance(value, tf.TensorSpec) for value in inputs):
        signature = inputs
    own = getattr(source, "input_signature", None) or getattr(source, "inputs", None)
    described = signature or own or inputs
    if not described or not all(hasattr(x, "shape") and hasattr(x, "dtype") for x in described):
        raise UsageError(
            "give a tf.TensorSpec, a tensor or an array for each input, as in "
            "export(function, tf.TensorSpec([None, 8]))"
        )
    parameters = [
        parameter.name
        for parameter in inspect.signature(source).parameters.values()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    specs = []
    for index, x in enumerate(described):
        name = getattr(x, "name", None) if described is not inputs or signature else None
        name = name or (parameters[index] if index < len(parameters) else f"input_{index}")
        if tf.TensorShape(x.shape).rank is None:
            raise UsageError(f"input {name!r} has no rank: give a shape, with None for a free axis")
        specs.append(tf.TensorSpec(x.shape, x.dtype, name))
    return specs


class LiteFile:
    def __init__(self, path: Path, inputs: Sequence[Any], signature: Sequence[Any] | None) -> None:
        if signature is not None or any(isinstance(value, tf.TensorSpec) for value in inputs):
            raise UsageError("a .tflite file has its own signature: give examples, or no inputs")
        if not path.is_file():
            raise UsageError(
                f"{path} is not a file. A path must be of a .tflite file; for a SavedModel, "
                "pass a function of what tf.saved_model.load returns"
            )
        self._path = path
        try:
            details = tf.lite.Interpreter(str(path)).get_input_details()
        except ValueError as error:
            raise ModelError(f"{path} is not a TFLite model: {first_line(error)}") from error
        declared = [
            _declare(
                x["name"], x["dtype"], [None if n < 0 else int(n) for n in x["shape_signature"]]
            )
            for x in details
        ]
        self.example = _example(declared, inputs)

    def translate(self, **options: Any) -> onnx.ModelProto:
        model: onnx.ModelProto
        model, _ = tf2onnx.convert.from_tflite(str(self._path), **options)
        return model

    def run(self, feeds: Feeds) -> list[Array]:
        interpreter = tf.lite.Interpreter(str(self._path))
        arrays = {x["index"]: feeds[x["name"]] for x in interpreter.get_input_details()}
        for index, array in arrays.items():
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()
        for index, array in arrays.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()]
