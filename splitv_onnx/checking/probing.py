"""Finding which elements of the inputs are ids or offsets, and what range each may have.

The few nodes between the inputs and the lookups are run on their own, with no table behind them.
Giving each element its own pattern of two values, run after run, shows where it ends up. A bisection
then finds its largest valid value, whatever shifts, wraps and range checks lie on the way.
"""

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.checking.lookups import Length, Lookup, Uses
from splitv_onnx.checking.user_inputs import Array, numpy_type
from splitv_onnx.errors import ModelError
from splitv_onnx.graph import facts
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.walking import user_functions
from splitv_onnx.repair.inlining import inline_functions
from splitv_onnx.runtime import installed, running, sessions
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.shapes.inference import infer
from splitv_onnx.splits.reading import is_split
from splitv_onnx.targets.emitting import in_standard_ops

InputShapes = Mapping[ir.Value, tuple[int, ...]]

_LARGEST_ID = 2**30
_CONSTANT, _TANGLED = -1, -2
"""In place of an origin: the value depends on no element, or on several."""


@dataclasses.dataclass(frozen=True)
class Offsets:
    elements: Array
    limit: int
    starts_at_zero: bool


@dataclasses.dataclass(frozen=True)
class Roles:
    """Elements are numbered through the inputs, one after the other."""

    spans: Mapping[str, slice]
    low: Array
    count: Array
    """How many ids, from `low` on, each element may hold. 0 if it is no id."""
    table: Array
    """Equal for the elements that look into the same table."""
    offsets: Sequence[Offsets]


class Prober:
    def __init__(self, model: ir.Model, made_up: Iterable[ir.Value], given: Feeds) -> None:
        names = {value.name for value in made_up if _holds_numbers(value)}
        self._model, self._given = _inlined(model), given
        inputs = [value for value in self._model.graph.inputs if value.name in names]
        self._uses = uses = Uses(self._model.graph, inputs)
        self._lookups = list(dict.fromkeys(uses.lookups))
        lengths = [rows for lookup in self._lookups for rows in lookup.rows]
        lengths += [cuts.within for cuts in uses.cuts]
        self._watched = [x.ids for x in self._lookups] + [x.positions for x in uses.cuts]
        self._measured = [
            length.value
            for length in lengths
            if isinstance(length, Length) and _known(length) is None
            if uses.is_computable(length.value)
        ]
        self.settings = {value.name for value in uses.settings}
        """The inputs that decide sizes."""
        self.lists = self._sources(cuts.within.value for cuts in uses.cuts if cuts.starts_a_bag)
        """The inputs that offsets cut into bags."""

    def roles(self, shapes: InputShapes, others: Callable[[], Feeds]) -> Roles | None:
        """Give None if nothing is an id. `others` makes values for the remaining inputs."""
        probed = self._sources(self._watched)
        inputs = {str(value.name): value for value in shapes if value.name in probed}
        if not inputs or self._session is None:
            return None
        outputs = [str(value.name) for value in self._watched]
        try:
            probe = _Probe(self._session, inputs, shapes, others() | self._given, outputs)
            named = {
                dim: length
                for value, shape in shapes.items()
                for dim, length in zip(facts.declared_dims(value) or (), shape, strict=False)
                if isinstance(dim, str)
            }
            return self._roles(probe, named)
        except ModelError:
            return None  # The model refuses these shapes too, and will say why.

    def _sources(self, values: Iterable[ir.Value]) -> set[str | None]:
        return {source.name for value in values for source in self._uses.sources.get(value, ())}

    @functools.cached_property
    def _session(self) -> Any:
        graph = self._model.graph
        wanted = list(dict.fromkeys([*self._watched, *self._measured]))
        inputs = [v for v in graph.inputs if v.name in self._given or not v.is_initializer()]
        try:
            part = ir.convenience.extract(graph, inputs, wanted)
            for value in (value for node in part for value in node.outputs):
                value.shape = None
            model = ir.Model(part, ir_version=max(self._model.ir_version, 4))
            if any(is_split(node, model) or node.domain == DOMAIN for node in part):
                model = in_standard_ops(model)
            options = installed.plain_options(threads=1)
            return sessions.open_session(files.to_proto(model), None, options, with_library=False)
        except ValueError:
            return None

    def _roles(self, probe: "_Probe", named: Mapping[str, int]) -> Roles:
        def length_of(length: int | Length) -> int:
            if isinstance(length, int):
                return length
            shape = probe.shapes.get(str(length.value.name), ())
            if -len(shape) <= length.axis < len(shape):
                return shape[length.axis]
            dim = facts.dim_of(length.value, length.axis)
            return _known(length) or named.get(str(dim)) or min(named.values(), default=2)

        places = probe.places
        rows, tables = np.zeros((2, len(probe.origin)), np.int64)
        for number, (lookup, place) in enumerate(zip(self._lookups, places, strict=False)):
            shape = probe.shapes[str(lookup.ids.name)]
            columns = _columns(lookup, shape)
            known = [*map(length_of, lookup.rows), 0]
            rows[place] = np.array(known)[np.minimum(columns, len(known) - 1)]
            tables[place] = number + columns * len(self._lookups)
        low, count, table = _ranges(probe, rows, tables)
        if (is_tangled := (probe.origin == _TANGLED) & (rows > 0)).any():
            pairs = zip(self._lookups, places, strict=False)
            names = self._sources(lookup.ids for lookup, place in pairs if is_tangled[place].any())
            _share_a_range(probe, np.where(is_tangled, rows, 0), names, low, count)
        lists: defaultdict[tuple[Length, int], list[Offsets]] = defaultdict(list)
        for cuts, place in zip(self._uses.cuts, places[len(self._lookups) :], strict=True):
            origins = probe.origin[place].reshape(probe.shapes[str(cuts.positions.name)])
            is_matrix = cuts.column_axis in (0, 1) and origins.ndim == 2
            columns = np.moveaxis(origins, cuts.column_axis or 0, 0) if is_matrix else origins[None]
            for number, column in enumerate(columns):
                found = Offsets(column[column >= 0], length_of(cuts.within), cuts.starts_a_bag)
                lists[cuts.within, number] += [found] * bool(found.elements.size)
        return Roles(probe.spans, low, count, table, [_joined(x) for x in lists.values() if x])


class _Probe:
    """Runs the nodes before the lookups, from one flat array of numbers to another."""

    def __init__(
        self,
        session: Any,
        inputs: Mapping[str, ir.Value],
        shapes: InputShapes,
        others: Feeds,
        outputs: Sequence[str],
    ) -> None:
        self._session, self._outputs = session, outputs
        self._inputs = {name: (numpy_type(v), shapes[v]) for name, v in inputs.items()}
        self._others = {x.name: others[x.name] for x in session.get_inputs() if x.name in others}
        sizes = [math.prod(shape) for _, shape in self._inputs.values()]
        self.spans = dict(zip(inputs, _spans(sizes), strict=True))
        self.largest = np.repeat([_largest(dtype) for dtype, _ in self._inputs.values()], sizes)
        first = self._run(np.zeros_like(self.largest))
        self.shapes: dict[str, tuple[int, ...]] = {
            name: np.shape(array) for name, array in first.items()
        }
        self.places = _spans([first[name].size for name in outputs])
        self.at_zero, self.at_one = self._flat(first), self(np.ones_like(self.largest))
        self.origin = self._origins(np.ones_like(self.largest), self.at_one)
        """For each output element, the input element that it comes from."""
        if (is_open := self.origin == _CONSTANT).any():  # A quotient moves only for large values.
            self.origin[is_open] = self._origins(self.largest, self(self.largest))[is_open]

    def __call__(self, numbers: Array) -> Array:
        return self._flat(self._run(numbers))

    def _run(self, numbers: Array) -> dict[str, Any]:
        feeds = {
            name: numbers[self.spans[name]].astype(dtype).reshape(shape)
            for name, (dtype, shape) in self._inputs.items()
        }
        # Older onnxruntimes hand an input back as a view that does not keep it alive.
        return running.run(self._session, self._others | feeds) | feeds

    def _flat(self, outputs: Mapping[str, Any]) -> Array:
        with np.errstate(invalid="ignore"):
            parts = [outputs[name].ravel() for name in self._outputs]
            return np.concatenate(parts, dtype=np.int64, casting="unsafe")

    def _origins(self, marks: Array, marked: Array) -> Array:
        moves = marked != self.at_zero
        origin = np.zeros_like(self.at_zero)
        if not moves.any():
            return origin + _CONSTANT
        numbers, is_single = np.arange(len(marks)), moves.copy()
        for bit in range(len(marks).bit_length()):
            on, off = (self(marks * (numbers >> bit & 1 == side)) for side in (1, 0))
            has_bit = on != self.at_zero
            origin |= has_bit.astype(np.int64) << bit
            # Of a single source, one half shows the whole effect and the other none.
            is_single &= np.where(has_bit, on, off) == marked
            is_single &= np.where(has_bit, off, on) == self.at_zero
        is_single &= origin < len(marks)
        return np.where(moves, np.where(is_single, origin, _TANGLED), _CONSTANT)


def _ranges(probe: _Probe, rows: Array, tables: Array) -> tuple[Array, Array, Array]:
    """Bisect for all the elements at once."""
    links = np.flatnonzero((probe.origin >= 0) & (rows > 0))
    origin, rows, start = probe.origin[links], rows[links], probe.at_zero[links]
    low, most, table = np.zeros((3, len(probe.largest)), np.int64)
    slope = probe.at_one[links] - start
    np.maximum.at(low, origin, np.where(slope > 0, -(start // np.maximum(slope, 1)), 0))
    np.maximum.at(most, origin, rows)
    table[origin] = tables[links] + start * (tables.max(initial=0) + 1)
    good, bad = low, np.where(most > 0, probe.largest + 1, 0)
    guesses = [low + most - 1, low + most, probe.largest]
    while (is_open := bad - good > 1).any():
        guess = np.clip(guesses.pop(0), good + 1, bad - 1) if guesses else (good + bad) // 2
        ids = probe(np.where(is_open, guess, good))[links]
        fails = np.zeros(len(low), bool)
        fails[origin[(ids < -rows) | (ids >= rows)]] = True
        good, bad = np.where(is_open & ~fails, guess, good), np.where(is_open & fails, guess, bad)
    # Where ids are hashed or clipped any value is valid, and the table's own are the telling ones.
    count = np.where(good < probe.largest, good + 1 - low, np.minimum(most, good + 1 - low))
    return low, np.where(most > 0, np.maximum(count, 1), 0), table


def _share_a_range(
    probe: _Probe, rows: Array, inputs: set[str | None], low: Array, count: Array
) -> None:
    """Give one common range to the elements from which ids are computed jointly, as in a cross."""
    is_shared = np.zeros(len(count), bool)
    for name in inputs:
        is_shared[probe.spans[str(name)]] = True
    is_shared &= count == 0
    good, bad = 0, int(probe.largest[is_shared].min(initial=rows.max()))
    while bad - good > 1:
        guess = (good + bad) // 2
        ids = probe(np.where(is_shared, guess, low))
        fails = ((rows > 0) & ((ids < -rows) | (ids >= rows))).any()
        good, bad = (good, guess) if fails else (guess, bad)
    count[is_shared] = good + 1


def _joined(lists: Sequence[Offsets]) -> Offsets:
    elements = np.concatenate([each.elements for each in lists])
    first_seen = np.sort(np.unique(elements, return_index=True)[1])
    return dataclasses.replace(lists[0], elements=elements[first_seen])


def _columns(lookup: Lookup, shape: tuple[int, ...]) -> Array:
    """Number each id's column."""
    axis = lookup.column_axis
    if axis is None or not -len(shape) <= axis < len(shape):
        return np.zeros(math.prod(shape), np.int64)
    return np.broadcast_to(np.indices(shape, sparse=True)[axis], shape).ravel()


def _known(length: Length) -> int | None:
    stored = facts.stored_tensor(length.value)
    shape = stored.shape.numpy() if stored is not None else facts.shape_of(length.value) or ()
    dim = shape[length.axis] if -len(shape) <= length.axis < len(shape) else None
    return dim if isinstance(dim, int) else None


def _spans(sizes: Sequence[int]) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def _holds_numbers(value: ir.Value) -> bool:
    if not isinstance(value.type, ir.TensorType) or value.dtype is None:
        return False
    return (value.dtype.is_integer() and value.dtype.bitwidth >= 8) or (
        value.dtype.is_floating_point() and value.dtype.bitwidth >= 16
    )


def _largest(dtype: np.dtype[Any]) -> int:
    """Give the whole number up to which the type holds them all."""
    if dtype.kind in "iu":
        return min(int(np.iinfo(dtype).max), _LARGEST_ID)
    digits = int(ml_dtypes.finfo(dtype).nmant) + 1  # type: ignore[no-untyped-call]
    return min(1 << digits, _LARGEST_ID)


def _inlined(model: ir.Model) -> ir.Model:
    if not user_functions(model):
        return model
    copy = model.clone()
    try:
        inline_functions(copy)
    except (ValueError, ir.passes.PassError):
        return model
    infer(copy)
    return copy
