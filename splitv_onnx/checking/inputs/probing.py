"""Finding which elements of the inputs are ids, offsets or words, and what each may hold.

The few nodes between the inputs and the lookups are run on their own, with no table behind them.
"""

import bisect
import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.checking.apart.session import Session
from splitv_onnx.checking.inputs import words
from splitv_onnx.checking.inputs.given import Array, numpy_type
from splitv_onnx.checking.inputs.tracing import TANGLED, InputShapes, Probe, ranges, share_a_range
from splitv_onnx.checking.inputs.uses import Uses
from splitv_onnx.errors import ModelError
from splitv_onnx.graph import facts
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.indexing import Ids
from splitv_onnx.graph.walking import all_reads, is_op, user_functions
from splitv_onnx.repair.inlining import inline_functions
from splitv_onnx.runtime import installed, sessions
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.shapes.inference import infer
from splitv_onnx.splits.reading import is_split
from splitv_onnx.targets.emitting import in_standard_ops


@dataclasses.dataclass(frozen=True)
class Offsets:
    elements: Array
    limit: int
    starts_at_zero: bool


@dataclasses.dataclass(frozen=True)
class Words:
    """Elements of one input that share a vocabulary. They count as ids into its keys."""

    elements: Array
    keys: Array
    is_strict: bool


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
    words: Sequence[Words]

    def locate(self, element: int) -> tuple[str, int]:
        """Give the element's input, and its flat index there."""
        name, span = self._listed[bisect.bisect(self._listed, element, key=lambda x: x[1].stop)]
        return name, element - span.start

    @functools.cached_property
    def _listed(self) -> list[tuple[str, slice]]:
        return list(self.spans.items())


class Prober:
    def __init__(self, model: ir.Model, made_up: Iterable[ir.Value], given: Feeds) -> None:
        names = {value.name for value in made_up if _is_traceable(value)}
        self._model, self._given = inlined(model), given
        inputs = [value for value in self._model.graph.inputs if value.name in names]
        self._uses = uses = Uses(self._model.graph, inputs)
        self._lookups = list(dict.fromkeys(uses.lookups))
        lengths = [rows for lookup in self._lookups for rows in lookup.rows]
        lengths += [cuts.within for cuts in uses.cuts]
        self._watched = [x.ids for x in self._lookups] + [x.positions for x in uses.cuts]
        self._vocabularies = [each for each in uses.vocabularies if each.is_usual]
        self._watched += [each.value for each in self._vocabularies]
        self._measured = [
            length.tensor
            for length in lengths
            if isinstance(length, Length) and _known(length) is None
            if uses.is_computable(length.tensor)
        ]
        self.settings = {value.name for value in uses.settings}
        """The inputs that decide sizes."""
        self.lists = self._sources(uses.lists)
        """The inputs that offsets cut into bags."""

    @functools.cached_property
    def marks(self) -> dict[str, Array]:
        """For each input, the rare values that the model tests it for."""
        rare = (each for each in self._uses.vocabularies if not each.is_usual)
        return _by_input((self._uses.sources[each.value], each.keys) for each in rare)

    @functools.cached_property
    def texts(self) -> dict[str, Array]:
        """For each input of strings, the words of all the vocabularies that it leads to."""
        every = [*self._vocabularies, *self._uses.untraced]
        textual = [each for each in every if any(isinstance(key, str) for key in each.keys[:1])]
        graph = self._model.graph
        feeding = {v: {v} for v in graph.inputs if v.dtype == ir.DataType.STRING}
        for node in graph if textual else ():
            feeding |= dict.fromkeys(
                node.outputs, set().union(*(feeding.get(v, ()) for v in all_reads(node)))
            )
        return _by_input((feeding.get(each.value, ()), each.keys) for each in textual)

    def roles(self, shapes: InputShapes, others: Callable[[], Feeds]) -> Roles | None:
        """Give None if nothing is an id. `others` makes values for the remaining inputs."""
        probed = self._sources(self._watched)
        inputs = {str(value.name): value for value in shapes if value.name in probed}
        if not inputs or self._session is None:
            return None
        outputs = [str(value.name) for value in self._watched]
        try:
            probe = Probe(self._session, inputs, shapes, others() | self._given, outputs)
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
            if any(map(_may_crash, model.graph)):
                return Session(files.to_proto(model), with_library=False)
            options = installed.plain_options(threads=1)
            return sessions.open_session(files.to_proto(model), None, options, with_library=False)
        except ValueError:
            return None

    def _roles(self, probe: Probe, named: Mapping[str, int]) -> Roles:
        def length_of(length: int | Length) -> int:
            if isinstance(length, int):
                return length
            shape = probe.shapes.get(str(length.tensor.name), ())
            if -len(shape) <= length.axis < len(shape):
                return shape[length.axis]
            dim = facts.dim_of(length.tensor, length.axis)
            return _known(length) or named.get(str(dim)) or min(named.values(), default=2)

        places = probe.places
        rows, tables = np.zeros((2, len(probe.origin)), np.int64)
        for number, (lookup, place) in enumerate(zip(self._lookups, places, strict=False)):
            shape = probe.shapes[str(lookup.ids.name)]
            columns = _columns(lookup, shape)
            known = [*map(length_of, lookup.rows), 0]
            rows[place] = np.array(known)[np.minimum(columns, len(known) - 1)]
            tables[place] = number + columns * len(self._lookups)
        low, count, table = ranges(probe, rows, tables)
        if (is_tangled := (probe.origin == TANGLED) & (rows > 0)).any():
            pairs = zip(self._lookups, places, strict=False)
            names = self._sources(lookup.ids for lookup, place in pairs if is_tangled[place].any())
            share_a_range(probe, np.where(is_tangled, rows, 0), names, low, count)
        lists: defaultdict[tuple[Length, int], list[Offsets]] = defaultdict(list)
        for cuts, place in zip(self._uses.cuts, places[len(self._lookups) :], strict=False):
            origins = probe.origin[place].reshape(probe.shapes[str(cuts.positions.name)])
            is_matrix = cuts.column_axis in (0, 1) and origins.ndim == 2
            columns = np.moveaxis(origins, cuts.column_axis or 0, 0) if is_matrix else origins[None]
            for number, column in enumerate(columns):
                found = Offsets(column[column >= 0], length_of(cuts.within), cuts.starts_a_bag)
                lists[cuts.within, number] += [found] * bool(found.elements.size)
        offsets = [_joined(x) for x in lists.values() if x]
        roles = Roles(probe.spans, low, count, table, offsets, [])
        return dataclasses.replace(roles, words=list(self._words(probe, roles)))

    def _words(self, probe: Probe, roles: Roles) -> Iterator[Words]:
        """Group the other elements by the vocabularies that they reach, and enter their counts."""
        reached: defaultdict[int, dict[tuple[int, int], None]] = defaultdict(dict)
        first = len(probe.places) - len(self._vocabularies)
        for number, place in enumerate(probe.places[first:]):
            start = probe.at_zero[place]
            shifts = np.where(probe.at_one[place] - start == 1, start, 0)
            for element, shift in zip(probe.origin[place].tolist(), shifts.tolist(), strict=True):
                if element >= 0 and not roles.count[element]:
                    reached[element][number, shift] = None
        groups: defaultdict[tuple[str, tuple[tuple[int, int], ...]], list[int]] = defaultdict(list)
        for element, links in sorted(reached.items()):
            groups[roles.locate(element)[0], tuple(links)].append(element)
        types = {
            value.name: numpy_type(value)
            for value in self._model.graph.inputs
            if value.name in roles.spans
        }
        for table, ((name, pairs), elements) in enumerate(groups.items(), 1):
            shifted = [(self._vocabularies[number], shift) for number, shift in pairs]
            if len(keys := words.typed(words.merged(shifted), types[name])):
                roles.count[elements], roles.table[elements] = (
                    len(keys),
                    np.iinfo(np.int64).min + table,
                )
                yield Words(np.array(elements), keys, any(each.is_strict for each, _ in shifted))


def _by_input(pairs: Iterable[tuple[Iterable[ir.Value], Sequence[Any]]]) -> dict[str, Array]:
    found: defaultdict[ir.Value, list[Any]] = defaultdict(list)
    for inputs, keys in pairs:
        for value in inputs:
            found[value] += keys
    held = {str(value.name): words.typed(keys, numpy_type(value)) for value, keys in found.items()}
    return {name: held[name] for name in sorted(held) if len(held[name])}


def _may_crash(node: ir.Node) -> bool:
    """A computed size may be negative, and a computed divisor 0. Other nodes run faster here."""
    steering = node.inputs[1:] if is_op(node, "Split", "Div", "Mod") else ()
    return any(value is not None and facts.stored_tensor(value) is None for value in steering)


def _joined(lists: Sequence[Offsets]) -> Offsets:
    elements = np.concatenate([each.elements for each in lists])
    first_seen = np.sort(np.unique(elements, return_index=True)[1])
    return dataclasses.replace(lists[0], elements=elements[first_seen])


def _columns(lookup: Ids, shape: tuple[int, ...]) -> Array:
    """Number each id's column."""
    axis = lookup.column_axis
    if axis is None or not -len(shape) <= axis < len(shape):
        return np.zeros(math.prod(shape), np.int64)
    return np.broadcast_to(np.indices(shape, sparse=True)[axis], shape).ravel()


def _known(length: Length) -> int | None:
    stored = facts.stored_tensor(length.tensor)
    shape = stored.shape.numpy() if stored is not None else facts.shape_of(length.tensor) or ()
    dim = shape[length.axis] if -len(shape) <= length.axis < len(shape) else None
    return dim if isinstance(dim, int) else None


def _is_traceable(value: ir.Value) -> bool:
    if not isinstance(value.type, ir.TensorType) or value.dtype is None:
        return False
    if value.dtype == ir.DataType.STRING:
        return True
    return (value.dtype.is_integer() and value.dtype.bitwidth >= 8) or (
        value.dtype.is_floating_point() and value.dtype.bitwidth >= 16
    )


def inlined(model: ir.Model) -> ir.Model:
    if not user_functions(model):
        return model
    copy = model.clone()
    try:
        inline_functions(copy)
    except (ValueError, ir.passes.PassError):
        return model
    infer(copy)
    return copy
