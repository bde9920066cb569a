"""The shapes of shapes.json, at their own size or grown. Imports only the standard library."""

import json
import math
import re
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    dtype: str
    shape: list[int]
    axis: int
    sizes: list[int]

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * int(re.sub(r"\D", "", self.dtype)) // 8

    def grown(self, factor: int) -> "Case":
        """Grow the first dimension, and the pieces with it if it is the one that is split."""
        sizes = [size * factor for size in self.sizes] if self.axis == 0 else self.sizes
        return self._replace(shape=[self.shape[0] * factor, *self.shape[1:]], sizes=sizes)


def load_cases() -> dict[str, Case]:
    entries = json.loads((Path(__file__).parents[1] / "shapes.json").read_text())
    return {
        entry["name"]: Case(
            entry["name"],
            entry["dtype"],
            entry["shape"],
            entry["axis"],
            entry.get("head", []) + entry["sizes"] * entry.get("repeat", 1),
        )
        for entry in entries
    }
