"""The tools that shrink a model after us, and the error that each leaves."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from graphs import stock_session
from onnxconverter_common import float16 as common_float16
from onnxruntime import quantization
from onnxruntime.transformers import float16 as runtime_float16


class Once(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self._feeds = iter([feeds])

    def get_next(self):
        return next(self._feeds, None)


def _on_files(quantize):
    def shrink(model, feeds):
        with tempfile.TemporaryDirectory() as folder:
            source, result = Path(folder, "in.onnx"), Path(folder, "out.onnx")
            onnx.save(model, source)
            quantize(source, result, feeds)
            return onnx.load(result)

    return shrink


def _halving(module):
    return lambda model, feeds: module.convert_float_to_float16(
        onnx.load_from_string(model.SerializeToString()), keep_io_types=True
    )


TOOLS = {
    "static": _on_files(lambda a, b, feeds: quantization.quantize_static(a, b, Once(feeds))),
    "dynamic": _on_files(lambda a, b, feeds: quantization.quantize_dynamic(a, b)),
    "runtime-float16": _halving(runtime_float16),
    "common-float16": _halving(common_float16),
}


def error_after(tool, model, feeds, wanted):
    """Give the worst output's root mean square error, over that of its right values."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        shrunk = TOOLS[tool](model, feeds)
    errors = [0.0]
    for right, found in zip(wanted, stock_session(shrunk).run(None, feeds), strict=True):
        if isinstance(right, np.ndarray) and right.dtype.kind == "f":
            sound = np.isfinite(right)
            off = np.nan_to_num(found[sound] - right[sound].astype(float), nan=np.inf)
            errors.append(np.sqrt(np.mean(off**2) / np.mean(right[sound].astype(float) ** 2)))
    return max(errors)
