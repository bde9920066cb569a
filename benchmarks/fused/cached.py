"""SplitGather on tables that fit the cache, against a memcpy of its output."""

import ctypes
import functools
import itertools
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain import split_gather
from splitv_onnx.graph.builder import Builder

from ..kernel.buffers import Tensor
from ..kernel.peers import memcpy_library
from . import sessions
from .report import Clock, Row, Times

_TABLE_BYTES = 2**19
_CASES = [  # Fields, floats in a row, and the type of the ids.
    (26, 8, "int64"),
    (26, 8, "float32"),
    (200, 8, "float32"),
    (26, 12, "int64"),
    (26, 16, "int64"),
    (26, 64, "int32"),
    (26, 128, "int64"),
]


def suite(clock: Clock) -> Iterator[Row]:
    for (fields, width, id_type), batch in itertools.product(_CASES, (64, 1024)):
        rng = np.random.default_rng(0)
        rows = _TABLE_BYTES // (4 * fields * width)
        tables = rng.standard_normal((fields, rows, width), np.float32)
        ids = rng.integers(rows, size=(batch, fields))
        output = Tensor((batch, fields * width), "float32")
        write = functools.partial(_write, tables=tables)
        feeds = [{"ids": ids.astype(id_type)}]
        runs = {"SplitGather": sessions.bound(write, feeds, output, clock.threads)}
        sessions.check(runs, tables[np.arange(fields), ids], output)
        runs["Empty run"] = sessions.empty_run(clock.threads)
        runs["memcpy"] = _memcpy(output, output.array.nbytes, clock.threads)
        runs["no memcpy"] = _memcpy(output, 0, 1)
        yield clock.row(f"{fields} x {4 * width} B, {id_type} ids", batch, runs, _ratios)


def _write(b: Builder, ids: ir.Value, tables: sessions.Array) -> ir.Value:
    count, rows, width = tables.shape
    fields = [split_gather.Lookup(i, i * rows * width, rows, width) for i in range(count)]
    return split_gather.write(b, ids, b.constant(tables.ravel()), fields)


def _memcpy(target: Tensor, size: int, threads: int) -> sessions.Run:
    source = Tensor(target.array.shape, "float32")
    source.array.fill(1)
    addresses = [ctypes.c_void_p(each.value.data_ptr()) for each in (target, source)]
    copy, count = memcpy_library().threaded_memcpy, ctypes.c_size_t(size)
    return lambda _borrowed=source: copy(*addresses, count, threads)  # type: ignore[misc]


def _ratios(times: Times) -> Times:
    """Each side's call from Python is taken off."""
    times["memcpy"] -= times.pop("no memcpy")
    return {"Times a memcpy": (times["SplitGather"] - times["Empty run"]) / times["memcpy"]}
