"""Checking the arrays and shapes that a user gives against a model's inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.errors import UsageError
from splitv_onnx.graph import facts
from splitv_onnx.runtime.running import Feeds

Array = npt.NDArray[Any]
Shapes = Mapping[str, Sequence[int]]


def fixed_shapes(given: Feeds, shapes: Shapes) -> dict[str, tuple[int, ...]]:
    arrays = {name: array.shape for name, array in given.items() if isinstance(array, np.ndarray)}
    return {name: tuple(shape) for name, shape in shapes.items()} | arrays


def check_given(model: ir.Model, given: Feeds, shapes: Shapes) -> dict[object, int]:
    """Check arrays and shapes against the model's inputs, and give the named dimensions."""
    inputs = {str(value.name): value for value in model.graph.inputs}
    for name, array in given.items():
        _check_type(inputs, name, array)
    named: dict[object, int] = {}
    for name, shape in fixed_shapes(given, shapes).items():
        declared = facts.declared_dims(_input_named(inputs, name))
        if declared is None:
            continue
        if len(declared) != len(shape) or any(
            isinstance(dim, int) and dim != length
            for dim, length in zip(declared, shape, strict=True)
        ):
            wanted = spec.format_sizes(["?" if dim is None else dim for dim in declared])
            raise UsageError(f"input '{name}' has the shape {wanted}, not {list(shape)}")
        named |= {d: n for d, n in zip(declared, shape, strict=True) if isinstance(d, str)}
    return named


def complete_shapes(model: ir.Model, shapes: Shapes) -> dict[str, tuple[int, ...]]:
    """Check the shapes, and add those of the inputs that share their named dimensions."""
    named = check_given(model, {}, shapes)
    complete = fixed_shapes({}, shapes)
    for value in model.graph.inputs if named else ():
        dims = [named.get(dim, dim) for dim in facts.declared_dims(value) or [None]]
        numbers = tuple(dim for dim in dims if isinstance(dim, int))
        if len(numbers) == len(dims):
            complete.setdefault(str(value.name), numbers)
    return complete


def _input_named(inputs: Mapping[str, ir.Value], name: str) -> ir.Value:
    if name not in inputs:
        names = spec.format_sizes([n for n, value in inputs.items() if not value.is_initializer()])
        raise UsageError(f"the model has no input '{name}'; its inputs are {names}")
    return inputs[name]


def _check_type(inputs: Mapping[str, ir.Value], name: str, array: object) -> None:
    value = _input_named(inputs, name)
    if isinstance(array, np.ndarray) and isinstance(value.type, ir.TensorType):
        wanted = numpy_type(value)
        if array.dtype != wanted and not (wanted.kind == "O" and array.dtype.kind in "US"):
            raise UsageError(f"input '{name}' takes {wanted}, not {array.dtype}; convert the array")


def numpy_type(value: ir.Value) -> np.dtype[Any]:
    if not value.dtype or isinstance(value.type, ir.SparseTensorType):
        raise UsageError(f"cannot make up input '{value.name}' of type {value.type}; give it")
    return value.dtype.numpy()
