"""Seeded tables of numbers, words and codes, and a model with the rows to feed it."""

from typing import NamedTuple

import numpy as np
import onnx
import pandas as pd

ROWS = 2048
CENSUS = (9, 16, 7, 15, 6, 5, 2, 42)
"""The numbers of categories in the Adult census data."""
CLICKS = (3, 5, 8, 20, 50, 100, 300) * 3


class Subject(NamedTuple):
    model: onnx.ModelProto
    feeds: dict[str, np.ndarray]

    def rows(self, count: int) -> dict[str, np.ndarray]:
        """Strings become objects, which onnxruntime takes fastest."""
        taken = {name: a.take(range(count), 0, mode="wrap") for name, a in self.feeds.items()}
        return {name: a.astype(object) if a.dtype.kind == "U" else a for name, a in taken.items()}


def table(
    numbers: int = 0, words: tuple[int, ...] = (), codes: tuple[int, ...] = (), rows: int = ROWS
) -> pd.DataFrame:
    """The numbers are of unlike sizes, and each category is there at least once."""
    random = np.random.default_rng(0)

    def drawn(categories: int) -> np.ndarray:
        return random.permutation(
            np.append(range(categories), random.zipf(1.3, rows))[:rows] % categories
        )

    columns = {
        f"n{at}": (random.lognormal(0, 0.5, rows) * 10 ** (at % 4)).astype(np.float32)
        for at in range(numbers)
    }
    for at, categories in enumerate(words):
        columns[f"w{at}"] = pd.Series([f"{at}/word{k}" for k in drawn(categories)], dtype=object)
    columns |= {f"c{at}": drawn(categories) for at, categories in enumerate(codes)}
    return pd.DataFrame(columns)


def by_column(data: pd.DataFrame) -> dict[str, np.ndarray]:
    return {name: data[[name]].to_numpy() for name in data}
