"""The contestants outside onnxruntime."""

from __future__ import annotations

import ctypes
import functools
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .buffers import Buffers, Tensor


@functools.cache
def memcpy_library() -> ctypes.CDLL:
    """Python's own threads wake too slowly to be a fair yardstick."""
    source = Path(__file__).with_name("threaded_memcpy.c")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "threaded_memcpy.so"
        flags = ["-O2", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def memcpy(buffers: Buffers, threads: int) -> Callable[[], object]:
    source = buffers.input
    target = Tensor(source.array.shape, buffers.case.dtype)
    copy = memcpy_library().threaded_memcpy
    size = ctypes.c_size_t(source.array.nbytes)
    to, origin = (ctypes.c_void_p(tensor.value.data_ptr()) for tensor in (target, source))

    def run() -> Tensor:
        copy(to, origin, size, threads)
        return target

    if not np.array_equal(run().array, source.array):
        raise RuntimeError("memcpy gave wrong data")
    return run


def openvino(buffers: Buffers, threads: int) -> Callable[[], object]:
    import openvino as ov
    from openvino import opset13 as ops

    case = buffers.case
    x = ops.parameter(case.shape, np.dtype(case.dtype))
    split = ops.variadic_split(x, np.int64(case.axis), np.array(case.sizes, np.int64))
    # By default it would round float32 to bfloat16 where the processor has that type.
    config = {"INFERENCE_NUM_THREADS": threads, "EXECUTION_MODE_HINT": "ACCURACY"}
    config["ENABLE_CPU_PINNING"] = False  # or it would pin the thread that the others run on
    model = ov.Core().compile_model(ov.Model(split.outputs(), [x]), "CPU", config)
    request = model.create_infer_request()
    request.set_input_tensor(ov.Tensor(buffers.input.array, shared_memory=True))
    for i, piece in enumerate(buffers.pieces):
        request.set_output_tensor(i, ov.Tensor(piece.array, shared_memory=True))
    return lambda: request.infer(share_outputs=True)


def torch(buffers: Buffers, threads: int) -> Callable[[], object]:
    import torch

    torch.set_num_threads(threads)
    x = torch.from_numpy(buffers.input.array)
    pieces = [torch.from_numpy(piece.array) for piece in buffers.pieces]
    case = buffers.case
    return lambda: torch.split_with_sizes_copy(x, case.sizes, case.axis, out=pieces)
