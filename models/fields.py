"""The fields of the tabular models, and valid inputs for them. Needs numpy alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Feeds: TypeAlias = dict[str, npt.NDArray[Any]]

DENSE = 13
BAG_LENGTH = 3
HISTORY = 20
FRAMES = 4
BAND_WIDTHS = (4,) * 16 + (8,) * 12 + (16,) * 12 + (32,) * 8 + (33,)
ROFORMER_BANDS = (4,) * 24 + (8,) * 12 + (24,) * 8 + (48,) * 8 + (96,) * 8 + (256, 258)
CATEGORIES = (3, 7, 16, 42, 100, 5, 250, 12, 2, 31) * 2
OBSERVATIONS = (5, 9, 4, 12, 7, 3) * 2
TOWER_FIELDS = [f"{tower}{k}" for tower in "ui" for k in range(6)]
HISTORIES = [f"h{k}" for k in range(10)]


def small_vocabularies(count: int) -> tuple[int, ...]:
    return tuple(int(rows) for rows in np.random.RandomState(1).randint(10, 400, size=count))


SMALL = small_vocabularies(26)
# As in Criteo's click logs, most fields are small and a few are hashed into a million rows.
CRITEO = (
    *(1500, 600, 10**6, 10**6, 300, 24, 12_500, 630, 3, 93_000, 5700, 10**6, 3200),
    *(27, 15_000, 10**6, 10, 5650, 2200, 4, 10**6, 18, 15, 286_000, 105, 143_000),
)


def _ids(vocabularies: Sequence[int], *shape: int) -> npt.NDArray[np.int64]:
    """Give uniform ids, a field along the first axis."""
    rng = np.random.default_rng(0)
    return np.stack([rng.integers(0, rows, shape) for rows in vocabularies])


def _dense(batch: int, columns: int = DENSE) -> npt.NDArray[np.float32]:
    return np.random.default_rng(1).random((batch, columns), np.float32)


def packed(vocabularies: Sequence[int], batch: int, dense: int = DENSE) -> Feeds:
    """One float input: a column of ids for each table, then the dense values."""
    ids = _ids(vocabularies, batch).T
    return {"x": np.concatenate([ids, _dense(batch, dense)], axis=1, dtype=np.float32)}


def separate(vocabularies: Sequence[int], batch: int) -> Feeds:
    """One input for each field."""
    sparse = {f"C{k}": ids for k, ids in enumerate(_ids(vocabularies, batch))}
    return sparse | {f"I{k}": column.copy() for k, column in enumerate(_dense(batch).T)}


def with_history(vocabularies: Sequence[int], batch: int) -> Feeds:
    """One input for each sparse field, and the latest values of the first two."""
    sparse = {f"C{k}": ids for k, ids in enumerate(_ids(vocabularies, batch))}
    return sparse | {f"H{k}": ids for k, ids in enumerate(_ids(vocabularies[:2], batch, HISTORY))}


def fixed_bags(vocabularies: Sequence[int], batch: int) -> Feeds:
    return {"dense": _dense(batch), "ids": _ids(vocabularies, batch, BAG_LENGTH)}


def ragged_bags(vocabularies: Sequence[int], batch: int) -> Feeds:
    """Bags of any length, empty ones too, with `BAG_LENGTH` ids on average."""
    count = BAG_LENGTH * batch
    offsets = np.sort(np.random.default_rng(2).integers(0, count, (len(vocabularies), batch)))
    offsets[:, 0] = 0
    return {"dense": _dense(batch), "ids": _ids(vocabularies, count), "offsets": offsets}


def jagged_bags(vocabularies: Sequence[int], batch: int) -> Feeds:
    """As `ragged_bags`, with inputs for each table, and another count of ids in each."""
    feeds: Feeds = {"dense": _dense(batch)}
    rng = np.random.default_rng(2)
    for k, rows in enumerate(vocabularies):
        lengths = 1 + rng.poisson(k % 5, batch)
        feeds[f"ids{k}"] = rng.integers(0, rows, lengths.sum())
        feeds[f"offsets{k}"] = lengths.cumsum() - lengths
    return feeds


def spectrum(batch: int) -> Feeds:
    shape = (batch, FRAMES, sum(BAND_WIDTHS))
    return {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}


def normal(shapes: Mapping[str, Sequence[int]], batch: int) -> Feeds:
    rng = np.random.default_rng(0)
    return {name: rng.standard_normal((batch, *shapes[name]), np.float32) for name in shapes}


def observations(batch: int) -> Feeds:
    return {"obs": _ids(OBSERVATIONS, batch).T.copy()}


def _padded(count: int, rows: int, batch: int, length: int) -> npt.NDArray[np.int64]:
    """Give [count, batch, length] ids. Each list has at least one, and then zeros."""
    used = np.random.default_rng(2).integers(1, length + 1, (count, batch, 1))
    return (1 + _ids([rows - 1] * count, batch, length)) * (np.arange(length) < used)


def padded_bags(batch: int) -> Feeds:
    return {"ids": _padded(12, 500, batch, 10).swapaxes(0, 1).copy()}


def two_towers(batch: int) -> Feeds:
    ids = *_ids([200] * len(TOWER_FIELDS), batch), *_padded(len(HISTORIES), 500, batch, HISTORY)
    return dict(zip(TOWER_FIELDS + HISTORIES, ids, strict=True))
