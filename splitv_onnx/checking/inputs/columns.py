"""Taking a DataFrame, or its columns, as a model's inputs. Any library's will do, unimported."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.checking.inputs.given import Array, numpy_type
from splitv_onnx.errors import UsageError
from splitv_onnx.graph import facts
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.text import counted, some_of

_MISSING = ("NAType", "NaTType")


def as_feeds(model: ir.Model, given: Any) -> Feeds:
    """Give columns the names, shapes and types that the model asks for. Other arrays stay."""
    inputs = {str(value.name): value for value in model.graph.inputs}
    if given is None:
        return {}
    if _is_frame(given):
        return _from_frame(given, {n: v for n, v in inputs.items() if not v.is_initializer()})
    if not hasattr(given, "keys"):
        kind = type(given).__name__
        raise TypeError(f"inputs must be a DataFrame, or arrays by input name, got {kind}")
    return {
        name: _fitted(given[key], inputs[name]) if name in inputs else given[key]
        for name, key in _by_input(given.keys(), inputs).items()
    }


def _is_frame(given: object) -> bool:
    return hasattr(type(given), "columns")


def _from_frame(frame: Any, inputs: dict[str, ir.Value]) -> Feeds:
    """Columns that the model does not take are left out, as a pipeline drops them."""
    keys = _by_input(frame.columns, inputs)
    if not (lacking := [name for name in inputs if name not in keys]):
        return {name: _fitted(frame[keys[name]], value) for name, value in inputs.items()}
    if len(inputs) == 1:
        return {name: _fitted(frame, value) for name, value in inputs.items()}
    raise UsageError(
        f"the DataFrame has no column for {counted(len(lacking), 'input')}: {some_of(lacking)}; "
        "to choose the columns yourself, give a dict of them by input name"
    )


def _by_input(keys: Iterable[Any], inputs: dict[str, ir.Value]) -> dict[str, Any]:
    """skl2onnx makes identifiers of odd names, and numbers those that then collide."""
    keys = list(keys)
    found: dict[str, Any] = {}
    for key in keys:
        plain = name = re.sub(r"^(?=[0-9])|[^\w+]", "_", str(key))
        for number in range(1, len(keys) + 1):
            if name not in found:
                break
            name = f"{plain}{number}"
        is_renamed = name in inputs and (str(key) not in inputs or str(key) in found)
        found[name if is_renamed else str(key)] = key
    return found


def _fitted(given: Any, value: ir.Value) -> Any:
    if not isinstance(value.type, ir.TensorType) or not hasattr(given, "__array__"):
        return given
    declared = facts.declared_dims(value) or ()
    if _is_frame(given):
        columns = [_typed(np.asarray(given[key]), value) for key in given.columns]
        if not columns or any(column.ndim != 1 for column in columns):
            raise UsageError(f"input '{value.name}' needs columns, each with a name of its own")
        return columns[0] if len(columns) == len(declared) == 1 else np.stack(columns, axis=1)
    array = np.asarray(given)
    if array.ndim == 1 and list(declared[1:]) == [1]:
        return _typed(array, value)[:, None]
    is_text = array.dtype.kind in "OSU" and numpy_type(value).kind == "O"
    return _typed(array, value) if is_text or not isinstance(given, np.ndarray) else array


def _typed(array: Array, value: ir.Value) -> Array:
    wanted = numpy_type(value)
    try:
        if wanted.kind == "O":
            return np.array([_text(item) for item in array.flat], object).reshape(array.shape)
        if array.dtype.kind == "O":
            items = [np.nan if x is None or type(x).__name__ in _MISSING else x for x in array.flat]
            array = np.array(items).reshape(array.shape)
        if array.dtype.kind in "OSUMmc":
            raise ValueError("is not all numbers")
        with np.errstate(invalid="ignore", over="ignore"):
            typed = array.astype(wanted)
        if wanted.kind in "biu" and (lost := array[typed != array]).size:
            raise ValueError("has missing values" if np.isnan(lost[0]) else f"holds {lost[0]}")
    except ValueError as error:
        cause = "is not UTF-8" if isinstance(error, UnicodeError) else error
        kind = "strings" if wanted.kind == "O" else wanted
        raise UsageError(f"input '{value.name}' takes {kind}, but what was given {cause}") from None
    return typed


def _text(item: object) -> str:
    """A missing string is "nan" to skl2onnx, and None is "None"."""
    if isinstance(item, bytes):
        return item.decode()
    return "nan" if type(item).__name__ in _MISSING else str(item)
