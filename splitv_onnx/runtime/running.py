"""Running a session on numpy arrays of any element type, and finding inputs that it accepts."""

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.runtime import engine
from splitv_onnx.runtime.feeds import FeedMaker
from splitv_onnx.runtime.given import Feeds
from splitv_onnx.text import one_line

_BEYOND_NUMPY = ("bfloat16", "float8", "int4", "float4")


def runner(session: Any, feeds: Feeds) -> Callable[[], list[Any]]:
    """Give a function that runs the session on these feeds, and does nothing else."""
    types = [argument.type for argument in (*session.get_inputs(), *session.get_outputs())]
    if not any(name in type_ for type_ in types for name in _BEYOND_NUMPY):
        return functools.partial(session.run, [o.name for o in session.get_outputs()], feeds)
    values = {name: _to_ort_value(array) for name, array in feeds.items()}
    return lambda: [_from_ort_value(v) for v in session.run_with_ort_values(None, values)]


def run(session: Any, feeds: Feeds) -> dict[str, Any]:
    """Return the outputs by name. Raise ModelError with onnxruntime's words if it fails."""
    try:
        results = runner(session, feeds)()
    except Exception as error:  # onnxruntime's error classes share no base.
        raise ModelError(f"the model fails on {describe(feeds)}: {one_line(error)}") from error
    return {o.name: result for o, result in zip(session.get_outputs(), results, strict=True)}


def _to_ort_value(array: Any) -> Any:
    """Wrap an array, even of a type that onnxruntime's numpy bridge does not know."""
    values = engine.onnxruntime().OrtValue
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


def describe(feeds: Feeds) -> str:
    shapes = [f"{name}={list(getattr(array, 'shape', ()))}" for name, array in feeds.items()]
    more = f" and {len(shapes) - 4} more" if len(shapes) > 4 else ""
    return " ".join(shapes[:4]) + more or "no inputs"


def working_feeds(session: Any, maker: FeedMaker) -> Iterator[tuple[Feeds, dict[str, Any]]]:
    """Yield feeds that run, each at other shapes, with their outputs. Raise if none does."""
    first_error, any_ran = None, False
    for attempt in maker.attempts():
        best = None
        for feeds in attempt:
            try:
                best = feeds, run(session, feeds)
            except ModelError as error:
                first_error = first_error or error
                continue
            if not any(map(_is_all_nan, best[1].values())):
                break  # Outputs that are all NaN would agree with anything.
        if best is not None:
            any_ran = True
            yield best
    if first_error and not any_ran:
        raise first_error


def first_working(session: Any, maker: FeedMaker) -> tuple[Feeds, dict[str, Any]]:
    try:
        return next(working_feeds(session, maker))
    except ModelError as error:
        if not maker.makes_any:
            raise
        raise ModelError(f"{error}. Those inputs were made up: try --shape or --input") from error


def _is_all_nan(output: object) -> bool:
    if not isinstance(output, np.ndarray) or output.dtype.kind != "f":
        return False
    return output.size > 0 and bool(np.isnan(output).all())
