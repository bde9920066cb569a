"""The splits that are timed, in suites."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

KB = 2**10
MB = 2**20
SWEEP_BYTES = 4 * MB


@dataclass(frozen=True)
class Case:
    name: str
    series: str  # the kind of a shape, or the line of a sweep
    dtype: str
    shape: tuple[int, ...]
    axis: int
    sizes: tuple[int, ...]
    swept: int = 0  # the value that its sweep varies
    consumed: bool = False  # whether a Relu reads each piece

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def piece_shapes(self) -> list[tuple[int, ...]]:
        before, after = self.shape[: self.axis], self.shape[self.axis + 1 :]
        return [(*before, size, *after) for size in self.sizes]


def model_shapes() -> list[Case]:
    rows = json.loads((Path(__file__).parent.parent / "shapes.json").read_text())
    return [
        Case(
            row["name"],
            row["kind"],
            row["dtype"],
            tuple(row["shape"]),
            row["axis"],
            tuple(row.get("head", []) + row["sizes"] * row.get("repeat", 1)),
        )
        for row in rows
    ]


def equal_pieces(
    width: int, count: int, nbytes: int, *, series: str, swept: int, consumed: bool = False
) -> Case:
    """About `nbytes` in rows of `count` pieces, each `width` bytes wide."""
    dtype, size = ("float32", width // 4) if width % 4 == 0 else ("uint8", width)
    shape = (nbytes // (width * count), size * count)
    total = f"{nbytes // MB} MB" if nbytes >= MB else f"{nbytes // KB} KB"
    name = f"{count} x {width} B, {total}"
    return Case(name, series, dtype, shape, 1, (size,) * count, swept, consumed)


def width_sweep() -> list[Case]:
    widths = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 100, 128, 256, 1024, 4096]
    return [equal_pieces(width, 8, SWEEP_BYTES, series="8 pieces", swept=width) for width in widths]


def count_sweep() -> list[Case]:
    counts = [2, 3, 4, 8, 16, 50, 64, 256, 1000, 1024, 4096]
    return [
        equal_pieces(4, count, SWEEP_BYTES, series="4-byte pieces", swept=count) for count in counts
    ]


def _by_size(totals: list[int], consumed: bool) -> list[Case]:
    return [
        equal_pieces(
            width, count, total, series=f"{count} x {width} B", swept=total, consumed=consumed
        )
        for width, count in [(4, 4), (512, 2)]
        for total in totals
    ]


def size_sweep() -> list[Case]:
    return _by_size([KB * 4**power for power in range(11)], consumed=False)


def consumer_sweep() -> list[Case]:
    return _by_size([MB * total for total in (1, 4, 8, 12, 16, 32, 128)], consumed=True)


SUITES: dict[str, Callable[[], list[Case]]] = {
    "shapes": model_shapes,
    "width": width_sweep,
    "count": count_sweep,
    "size": size_sweep,
    "consumer": consumer_sweep,
}
