"""The dynamic dimensions of one request, and the same request at other lengths."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.runtime.running import Feeds


class Place(NamedTuple):
    name: str
    axis: int


Family = tuple[Place, ...]
"""Dimensions of one length that are likely to go together."""


class Axes:
    def __init__(self, model: ir.Model, feeds: Feeds) -> None:
        self.feeds = feeds
        self.lengths: dict[Place, int] = {}
        named: defaultdict[str, list[Place]] = defaultdict(list)
        for value in (value for value in model.graph.inputs if value.name in feeds):
            shape = shape_of(feeds[str(value.name)])
            declared = facts.declared_dims(value) or [None] * len(shape)
            for axis, (dim, length) in enumerate(zip(declared, shape, strict=False)):
                if not isinstance(dim, int):
                    self.lengths[place := Place(str(value.name), axis)] = length
                    if dim:
                        named[dim].append(place)
        self._named = dict(named)

    @property
    def alike(self) -> list[Family]:
        """Group the dimensions by axis and length, as exporters often name each one anew."""
        groups: defaultdict[tuple[int, int], list[Place]] = defaultdict(list)
        for place, length in self.lengths.items():
            groups[place.axis, length].append(place)
        return list(map(tuple, groups.values()))

    @property
    def families(self) -> list[Family]:
        """Give those of one name, and those that are alike."""
        shared = [tuple(places) for places in self._named.values() if len(places) > 1]
        return list(dict.fromkeys([*shared, *self.alike]))

    @property
    def leading(self) -> Family:
        """Give each input's first dynamic dimension."""
        return tuple({place.name: place for place in reversed(self.lengths)}.values())[::-1]

    @property
    def name_with_two_lengths(self) -> str | None:
        groups = self._named.items()
        return next((n for n, places in groups if len({self.lengths[p] for p in places}) > 1), None)

    def at(self, places: Iterable[Place], length: int) -> Feeds:
        return self.resized(dict.fromkeys(places, length))

    def resized(self, lengths: Mapping[Place, int]) -> Feeds:
        """Cut the inputs short, or repeat them."""
        feeds = dict(self.feeds)
        for (name, axis), length in lengths.items():
            feeds[name] = _resized(feeds[name], axis, length)
        return feeds


def shape_of(fed: Any) -> tuple[int, ...]:
    """Give a tensor's shape, or that of a sequence's first."""
    return np.shape(fed[0] if isinstance(fed, list) and fed else fed)


def elements_in(feeds: Feeds) -> int:
    return sum(math.prod(shape_of(fed)) for fed in feeds.values())


def _resized(fed: Any, axis: int, length: int) -> Any:
    if isinstance(fed, list):
        return [_resized(member, axis, length) for member in fed]
    if not np.shape(fed)[axis]:
        return fed
    return np.take(fed, np.arange(length), axis, mode="wrap")
