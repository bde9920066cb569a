"""Requests to the ranking models: one user, repeated in a row for each candidate. Needs numpy alone.

The names of the user's inputs start with `user`.
"""

from __future__ import annotations

import numpy as np

from models.fields import DENSE, HISTORY, SMALL, Feeds

PER_REQUEST = "user*"
USER = {f"user{k}": rows for k, rows in enumerate(SMALL[:13])}
ITEM = {f"item{k}": rows for k, rows in enumerate(SMALL[13:])}
PAST = {f"user_past{k}": f"item{k}" for k in range(2)}
"""The latest values of two of the item's fields."""
NUMBERS = tuple(f"number{k}" for k in range(DENSE))
PAST_LENGTH = 14
"""Zeros pad the rest of the history."""


def _fields(candidates: int, has_past: bool) -> Feeds:
    rng = np.random.default_rng(0)
    user = {name: rng.integers(0, rows, 1) for name, rows in USER.items()}
    for name, field in PAST.items() if has_past else ():
        user[name] = rng.integers(1, ITEM[field], (1, HISTORY)) * (np.arange(HISTORY) < PAST_LENGTH)
    return {
        **{name: row.repeat(candidates, 0) for name, row in user.items()},
        **{name: rng.integers(0, rows, candidates) for name, rows in ITEM.items()},
        **{name: rng.random(candidates, np.float32) for name in NUMBERS},
    }


def separate(candidates: int, has_past: bool, has_numbers: bool) -> Feeds:
    """For torch-rechub: one input for each field."""
    feeds = _fields(candidates, has_past)
    return {name: feeds[name] for name in feeds if has_numbers or name not in NUMBERS}


def packed(candidates: int, has_past: bool) -> Feeds:
    """For deepctr-torch: the user's columns in one float input, and the item's in another."""
    feeds = _fields(candidates, has_past)
    user = [feeds.pop(name) for name in list(feeds) if name in USER or name in PAST]
    if has_past:
        user.insert(-1, np.full(candidates, PAST_LENGTH))
    sides = {"user": user, "item": list(feeds.values())}
    return {name: np.column_stack(side).astype(np.float32) for name, side in sides.items()}
