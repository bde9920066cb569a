"""Requests that a model may well refuse. Each is a sound request with one thing changed."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from splitv_onnx.checking.inputs import words
from splitv_onnx.checking.inputs.axes import Axes, Family, Place
from splitv_onnx.checking.inputs.given import Array
from splitv_onnx.checking.inputs.probing import Roles
from splitv_onnx.runtime.running import Feeds

EMPTY_BATCH, LENGTHS, UNEQUAL = "an empty batch", "other lengths", "unequal lengths"
BAD_IDS, BAD_OFFSETS, UNKNOWN = "bad ids", "bad offsets", "unknown or missing values"
BRANCH = "other branches"
KINDS = (EMPTY_BATCH, LENGTHS, UNEQUAL, BAD_IDS, BAD_OFFSETS, UNKNOWN, BRANCH)

_OTHER_LENGTHS: tuple[Callable[[int], int], ...] = (
    lambda n: n + 1,
    lambda n: n - 1,
    lambda n: 1,
    lambda n: 2 * n,  # A Reshape with a -1 takes a multiple, where it refuses one more.
    lambda n: n - 2,
    lambda n: n - 3,  # Made-up lengths leave 3 for the rest of a split.
    lambda n: n - 4,
    lambda n: n // 2,
    lambda n: 2,
)
_MOST_EMPTIED = 4
_MARKED_SHARE = 3

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Request:
    kind: str
    what: str
    """What is odd about it, in words."""
    feeds: Feeds


def odd_requests(
    axes: Axes,
    roles: Roles | None,
    marks: Mapping[str, Array],
    is_answered: Callable[[Feeds], bool],
) -> Iterator[Request]:
    """Yield the kinds in turns, so that a short run has some of each."""
    kinds = [_empty(axes, is_answered), _lengths(axes), _one_unequal(axes), _two_unequal(axes)]
    if roles:
        kinds += [each(axes.feeds, roles) for each in (_bad_ids, _bad_offsets, _unknown)]
    return in_turns([*kinds, _marked(axes.feeds, roles, marks)])


def in_turns(lists: Iterable[Iterable[_T]]) -> Iterator[_T]:
    turns = itertools.zip_longest(*lists)
    return (item for turn in turns for item in turn if item is not None)


def _spread(items: Sequence[_T]) -> list[_T]:
    """Order them so that any first few come from all over, the two ends included."""
    inner = np.random.default_rng(0).permutation(range(1, len(items) - 1))
    return [items[i] for i in dict.fromkeys([0, len(items) - 1, *inner])] if items else []


def _rotated(items: Sequence[_T], ways: int) -> Iterator[tuple[_T, int]]:
    """Pair each item with each way, and reach every item before any comes again."""
    for turn, (index, item) in itertools.product(range(ways), enumerate(items)):
        yield item, (turn + index) % ways


def _at(axes: Axes, kind: str, family: Family, length: int) -> Request:
    (name, axis), more = family[0], f" and {len(family) - 1:,} more" * (len(family) > 1)
    what = f"axis {axis} of '{name}'{more} at {length}"
    return Request(kind, EMPTY_BATCH if not length else what, axes.at(family, length))


def _empty(axes: Axes, is_answered: Callable[[Feeds], bool]) -> Iterator[Request]:
    """Empty only what can vary alone, since Concat does not check an input that is empty."""
    leading = set(axes.leading)
    firsts = {place for place in leading if place.axis == 0}
    seen = [leading]
    if leading:
        yield _at(axes, EMPTY_BATCH, axes.leading, 0)
    families = [tuple(sorted(firsts)), *(f for f in axes.families if leading.intersection(f))]
    for family in [family for family in families if family][:_MOST_EMPTIED]:
        if set(family) not in seen:
            seen.append(set(family))
            if is_answered(axes.resized({place: 2 * axes.lengths[place] for place in family})):
                yield _at(axes, EMPTY_BATCH, family, 0)


def _lengths(axes: Axes) -> Iterator[Request]:
    seen = set()
    for change, family in itertools.product(_OTHER_LENGTHS, axes.families):
        length = change(usual := axes.lengths[family[0]])
        if 0 < length != usual and (family, length) not in seen:
            seen.add((family, length))
            yield _at(axes, LENGTHS, family, length)


def _one_unequal(axes: Axes) -> Iterator[Request]:
    shared = dict.fromkeys(place for family in axes.families if family[1:] for place in family)
    for place, way in _rotated(_spread(list(shared)), 3):
        usual = axes.lengths[place]
        if 0 < (length := (1, usual + 1, usual - 1)[way]) != usual:
            yield _at(axes, UNEQUAL, (place,), length)


def _two_unequal(axes: Axes) -> Iterator[Request]:
    """Keep the total, which is all that a Reshape of joined inputs checks."""
    pairs: dict[tuple[Place, Place], None] = {}
    for family in (family for family in axes.families if family[1:]):
        # Inputs that are joined have one type.
        places = sorted(family, key=lambda place: str(getattr(axes.feeds[place.name], "dtype", "")))
        pairs |= dict.fromkeys(itertools.pairwise([*places, places[0]]))
    for short, long in _spread(list(pairs)):
        if (usual := axes.lengths[short]) > 1:
            what = f"'{short.name}' one shorter and '{long.name}' one longer"
            yield Request(UNEQUAL, what, axes.resized({short: usual - 1, long: usual + 1}))


def _with(kind: str, feeds: Feeds, roles: Roles, changes: Mapping[int, Any]) -> Iterator[Request]:
    """Yield the request with these elements changed, unless their types cannot hold that."""
    changed, what = {}, []
    for element, wanted in changes.items():
        name, index = roles.locate(element)
        if name not in changed:
            changed[name] = words.writable(feeds[name])
        if not len(held := words.typed([wanted], changed[name].dtype)):
            return
        changed[name].flat[index] = held[0]
        at = [int(i) for i in np.unravel_index(index, changed[name].shape)]
        what.append(f"{name}{at} = {wanted!r}")
    yield Request(kind, ", ".join(what[:2]) + " and more" * (len(what) > 2), feeds | changed)


def _bad_ids(feeds: Feeds, roles: Roles) -> Iterator[Request]:
    """One at a time, or a table that checks its ids would cover for one that does not."""
    is_id = roles.count > 0
    for vocabulary in roles.words:
        is_id[vocabulary.elements] = False
    ids = np.flatnonzero(is_id)
    firsts = ids[np.unique(roles.table[ids], return_index=True)[1]]
    lasts = ids[::-1][np.unique(roles.table[ids[::-1]], return_index=True)[1]]
    for (first, last), way in _rotated(_spread(list(zip(firsts, lasts, strict=True))), 3):
        element = int(last if way == 2 else first)
        low, count = int(roles.low[element]), int(roles.count[element])
        wanted = low - count - 1 if way == 1 else low + count
        yield from _with(BAD_IDS, feeds, roles, {element: wanted})


def _bad_offsets(feeds: Feeds, roles: Roles) -> Iterator[Request]:
    for offsets, way in _rotated(_spread(roles.offsets), 6):
        elements, limit = offsets.elements.tolist(), offsets.limit
        first, middle, last = elements[0], elements[len(elements) // 2], elements[-1]
        changes = (
            {last: limit + 2},
            {last: 0, middle: limit},  # Descending.
            {middle: -1},
            {first: 1},
            {last: max(limit - 1, 0)},
            {first: -limit - 2},
        )
        yield from _with(BAD_OFFSETS, feeds, roles, changes[way])


def _unknown(feeds: Feeds, roles: Roles) -> Iterator[Request]:
    """First in all the vocabularies that have a default at once, and then in each strict one."""
    lenient = [each for each in roles.words if not each.is_strict]
    for turn in range(5) if lenient else ():
        changes = {}
        for each, neighbour in zip(lenient, [*lenient[1:], lenient[0]], strict=True):
            # Merged vocabularies may take one column's word for another's.
            own = set(each.keys.tolist())
            foreign = (
                k for k in words.typed(neighbour.keys, each.keys.dtype).tolist() if k not in own
            )
            others = [*words.unknown(each.keys).tolist(), *itertools.islice(foreign, 1)]
            for rank, element in enumerate(each.elements[: 2 if others else 0].tolist()):
                changes[element] = others[(2 * turn + rank) % len(others)]
        yield from _with(UNKNOWN, feeds, roles, changes)
    for each, way in _rotated(_spread([each for each in roles.words if each.is_strict]), 3):
        for other in words.unknown(each.keys)[way : way + 1].tolist():
            yield from _with(UNKNOWN, feeds, roles, {int(each.elements[0]): other})


def _marked(feeds: Feeds, roles: Roles | None, marks: Mapping[str, Array]) -> Iterator[Request]:
    """Put what the model tests for into a share of the elements, and into each in some turn."""
    most = max(map(len, marks.values()), default=0)
    random = np.random.default_rng(0)
    lots = {name: random.permutation(np.size(feeds[name])) for name in marks}
    for turn in range(most * _MARKED_SHARE):
        changed = {}
        for name, keys in marks.items():
            array, lot = words.writable(feeds[name]), lots[name] + turn
            chosen = keys[(lot // _MARKED_SHARE + turn // _MARKED_SHARE) % len(keys)]
            is_chosen = lot % _MARKED_SHARE == 0
            if roles and name in roles.spans:  # NaN for an id would only be refused.
                is_chosen &= (roles.count[roles.spans[name]] == 0) | (chosen == chosen)
            array.flat[is_chosen] = chosen[is_chosen]
            changed[name] = array
        yield Request(UNKNOWN, "NaN or another value that the model tests for", feeds | changed)
