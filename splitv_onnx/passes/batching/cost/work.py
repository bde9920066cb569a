"""The units of work in which an op states its cost. `rates` has the price of each."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import onnx_ir as ir

Work = dict[str, float]
Numbers = tuple[int, ...]
_CACHE_BYTES = 2**19
"""A tensor beyond this size pushes its neighbours out of a core's own cache."""
_SHARED_CACHE_BYTES = 2**23
VECTOR = 16


class Load(NamedTuple):
    """A node in one run."""

    op: str
    inputs: list[Numbers]
    output: Numbers
    dtype: ir.DataType
    attributes: Mapping[str, Any]
    are_constant: Sequence[bool]

    @property
    def size(self) -> int:
        return math.prod(self.output)

    def written(self) -> Work:
        return traffic(self.size * self.dtype.itemsize)


def traffic(count: float) -> Work:
    far, distant = (
        count * count / (count + 2 * size) for size in (_CACHE_BYTES, _SHARED_CACHE_BYTES)
    )
    return {"byte": count, "far byte": far, "distant byte": distant}


def rereads(count: float, whole_bytes: float) -> Work:
    """Read that many rows again, of a table that may have left the shared cache in the meantime."""
    odds = (whole_bytes / (2 * _SHARED_CACHE_BYTES)) ** 3
    return {"missed row": max(count, 0) * odds / (1 + odds)}


def runs(count: int, length: int, whole_bytes: float) -> Work:
    """Copy that many runs, all over a tensor of that size."""
    misses = count * whole_bytes / (whole_bytes + 2 * _CACHE_BYTES)
    return {"run" if length > 1 else "lone element": count, "far run": misses}


def part(count: int, length: int, itemsize: float, whole_bytes: float) -> Work:
    """Copy that many runs between a tensor and one of its parts."""
    share = count * length * itemsize / whole_bytes if whole_bytes else 0
    work = {kind: share * amount for kind, amount in traffic(whole_bytes).items()}
    # The parts are small, but too many to stay in the cache for their neighbours.
    return work | runs(count, length, whole_bytes) | {"far part byte": work["far byte"]}


def cutting(shape: Numbers, axis: int, sizes: Sequence[int], itemsize: float, kind: str) -> Work:
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    work = Counter[str]({"node": 1, kind: len(sizes)})
    for size, count in Counter(sizes).items():
        work.update(part(outer * count, size * inner, itemsize, math.prod(shape) * itemsize))
    return dict(work)
