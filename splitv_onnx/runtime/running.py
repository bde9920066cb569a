"""Running a session on numpy arrays of any element type."""

import ctypes
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.runtime import installed
from splitv_onnx.text import counted, one_line

Feeds = dict[str, Any]

_BEYOND_NUMPY = ("bfloat16", "float8", "int4", "float4")
_STATUS = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : ")
_NODE = re.compile(
    r"Non-zero status code returned while running (\S+) node\. Name:'(.*?)' Status Message: "
)
_SOURCE_LINE = re.compile(
    r"\S+\.(?:cc|h|cpp|cu):\d+ (?:[^(]{0,200}::[^(]*\(.*?\)(?: const)?(?: \[with .*?\])? |\w+ )"
)


def runner(session: Any, feeds: Feeds) -> Callable[[], list[Any]]:
    """Give a function that runs the session on these feeds, and does nothing else."""
    types = " ".join({each.type for each in (*session.get_inputs(), *session.get_outputs())})
    if not any(name in types for name in _BEYOND_NUMPY):
        return functools.partial(session.run, [o.name for o in session.get_outputs()], feeds)
    values = {name: _to_ort_value(array) for name, array in feeds.items()}
    return lambda: [_from_ort_value(v) for v in session.run_with_ort_values(None, values)]


def run(session: Any, feeds: Feeds) -> dict[str, Any]:
    """Return the outputs by name. Raise ModelError with onnxruntime's words if it fails."""
    try:
        results = runner(session, feeds)()
    except Exception as error:  # onnxruntime's error classes share no base.
        raise ModelError(
            f"the model fails on {describe(feeds)}: {in_plain_words(error)}"
        ) from error
    return {o.name: result for o, result in zip(session.get_outputs(), results, strict=True)}


def in_plain_words(error: object) -> str:
    """Give an error of onnxruntime without its status code and the places in its own source."""
    text = _SOURCE_LINE.sub("", _STATUS.sub("", one_line(error, 4000)))
    return one_line(_NODE.sub(lambda n: f"{n[1]} '{n[2]}': " if n[2] else f"{n[1]}: ", text))


def _to_ort_value(array: Any) -> Any:
    """Wrap an array, even of a type that onnxruntime's numpy bridge does not know."""
    values = installed.onnxruntime().OrtValue
    if not any(name in array.dtype.name for name in _BEYOND_NUMPY):
        return values.ortvalue_from_numpy(array)
    tensor = ir.Tensor(np.ascontiguousarray(array))
    value = values.ortvalue_from_shape_and_type(list(array.shape), int(tensor.dtype))
    ctypes.memmove(value.data_ptr(), tensor.tobytes(), tensor.nbytes)
    return value


def _from_ort_value(value: Any) -> Any:
    if not any(name in value.data_type() for name in _BEYOND_NUMPY):
        return value.numpy()
    proto = onnx.TensorProto(data_type=value.element_type(), dims=value.shape())
    tensor = ir.serde.TensorProtoTensor(proto)
    proto.raw_data = ctypes.string_at(value.data_ptr(), tensor.nbytes) if tensor.size else b""
    return tensor.numpy()


def shapes_in(feeds: Feeds) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(getattr(array, "shape", ())) for array in feeds.values())


def describe(feeds: Feeds, most: int = 4) -> str:
    """Of many inputs, show the first that have more than one row."""
    pairs = list(zip(feeds, shapes_in(feeds), strict=True))
    if len(pairs) > most:
        pairs.sort(key=lambda pair: pair[1][:1] in ((), (1,)))
    more = f" and {counted(len(pairs) - most, 'more input')}" if len(pairs) > most else ""
    return " ".join(f"{name}={list(shape)}" for name, shape in pairs[:most]) + more or "no inputs"
