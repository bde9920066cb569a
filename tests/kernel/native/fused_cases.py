"""Write cases with numpy's results for fused_test, which may run on a machine of another kind.

Each array is its length in bytes, as an int64, and then those bytes.
"""

import itertools
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))
import fused

from splitv_onnx.domain.split_gather import Dense, Lookup
from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.domain.split_matmul_body import Activation

WIDTHS = [*range(1, 11), 15, 16, 17, 24, 31, 32, 33, 48, 49, 64, 65, 66, 67, 150]
ID_TYPES = ["int32", "int64", "float32"]  # In the order of gather::IdType.
BAGS = {"lookups": 0, "fixed": 0, "offsets": 1, "ends": 2}
LISTS = ["pooling", "column", "length", "offset_column", "start", "rows", "width", "zero_point"]


def gather(seed, style, id_type, table_type, widths, batch):
    case = fused.random_gather(seed, style, id_type, table_type, widths, batch)
    fields = [
        Lookup(f.column, 0, 0, f.width, 1, Kind.DENSE) if isinstance(f, Dense) else f
        for f in case.fields
    ]
    yield np.array([0, case.axis, BAGS[style], fused.TABLE_TYPES.index(table_type)])
    yield from (np.array([getattr(field, name) for field in fields]) for name in LISTS)
    yield np.array([field.scale for field in fields], np.float32)
    yield case.table
    for matrix in case.feeds["ids"], case.feeds.get("offsets", np.zeros((1, 1), np.int64)):
        yield from (np.array([ID_TYPES.index(matrix.dtype.name), *matrix.shape]), matrix)
    yield case.expected()


def matmul(seed, rows, widths):
    case = fused.random_matmul(seed, (rows,), Activation(seed // 2 % 8), widths)
    layers = case.layers
    yield np.array([1, case.activation, *case.x.shape])
    yield np.array([layer.start for layer in layers])
    yield from np.array([layer.matrix.shape for layer in layers]).T
    yield np.array([fused.ALPHA], np.float32)
    yield np.concatenate([layer.matrix.ravel() for layer in layers])
    biases = [np.zeros(e.matrix.shape[1]) if e.bias is None else e.bias for e in layers]
    yield np.concatenate(biases, dtype=np.float32)[: None if seed % 4 else 0]
    yield from (case.x, case.expected().astype(np.float32))


def cases():
    kinds = list(itertools.product(BAGS, ID_TYPES, fused.TABLE_TYPES))
    for seed, kind in enumerate(kinds):
        yield gather(seed, *kind, WIDTHS, [1, 9, 17, 31, 140][seed % 5])
    # Alone, each width's rows end where the table and the output do.
    for seed, (width, kind) in enumerate(zip(WIDTHS * 7, itertools.cycle(kinds[:-1]))):
        yield gather(seed, *kind, [width], 11)
    for rows in *range(1, 20), 97, 203:
        yield matmul(rows, rows, WIDTHS)
    for seed, width in enumerate(WIDTHS * 3):
        yield matmul(seed, 1 + seed % 11, [width])


with Path(sys.argv[1]).open("wb") as file:
    for array in itertools.chain.from_iterable(cases()):
        file.write(np.int64(array.nbytes).tobytes() + array.tobytes())
