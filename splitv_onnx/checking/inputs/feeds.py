"""Making up inputs for a model: at sizes that its splits take, with values that suit their use."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.checking.inputs import values
from splitv_onnx.checking.inputs.effort import BUDGET, Effort
from splitv_onnx.checking.inputs.given import Array, Shapes, check_given, fixed_shapes, numpy_type
from splitv_onnx.checking.inputs.lengths import Lengths
from splitv_onnx.checking.inputs.probing import Prober, Roles
from splitv_onnx.checking.inputs.tracing import InputShapes
from splitv_onnx.checking.inputs.values import IdMaker, Style
from splitv_onnx.graph.walking import is_op
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.splits.record import Spelling, Split

_LONGEST_LAST_RESORT = 100 * BUDGET


class FeedMaker:
    """Completes the inputs that a user gave. The model must have been analysed."""

    def __init__(
        self, model: ir.Model, splits: list[Split], given: Feeds | None, shapes: Shapes | None
    ) -> None:
        self._given = dict(given or {})
        fixed = fixed_shapes(self._given, shapes or {})
        named = check_given(model, self._given, shapes or {})
        self._inputs = [
            value
            for value in model.graph.inputs
            if value.name not in self._given and (value.name in fixed or not value.is_initializer())
        ]
        self._order = [str(value.name) for value in model.graph.inputs]
        self._splits = [s for s in splits if s.spelling is not Spelling.SEQUENCE]
        self.effort = Effort(model)
        self._prober = Prober(model, self._inputs, self._given)
        self._id_makers: dict[object, IdMaker | None] = {}
        self.lengths = Lengths(self._inputs, self._splits, fixed, named, self._prober.lists)

    @property
    def makes_any(self) -> bool:
        return bool(self._inputs)

    def ladder(self) -> Iterator[InputShapes]:
        return self.lengths.ladder(lambda shapes: self.effort.of(shapes) <= _LONGEST_LAST_RESORT)

    def styles(self, shapes: InputShapes, start: Style = values.WILD) -> Iterator[Style]:
        """Yield ever tamer styles, for a model that refuses the wilder ones."""
        styles = [values.WILD]
        if self.makes_any:
            styles += [values.TAME, values.ONES, *(values.TIMID if self._id_maker(shapes) else ())]
        return iter(styles[styles.index(start) :] if start in styles else styles)

    def turns(self, shapes: InputShapes) -> int:
        """Count the turns that it takes to reach every row of every table."""
        ids = self._id_maker(shapes)
        return ids.turns if ids else 0

    def fill(self, shapes: InputShapes, style: Style) -> Feeds:
        feeds = self._plain(shapes, style, _random(shapes, style))
        self.put_ids(feeds, shapes, style)
        feeds |= self._given
        return {name: feeds[name] for name in self._order if name in feeds}

    def put_ids(self, feeds: Feeds, shapes: InputShapes, style: Style) -> None:
        """Overwrite the elements that are ids, offsets or words."""
        if ids := self._id_maker(shapes):
            ids.put_into(feeds, style, _random(shapes, style))

    def roles(self, shapes: InputShapes) -> Roles | None:
        ids = self._id_maker(shapes)
        return ids.roles if ids else None

    @property
    def marks(self) -> dict[str, Array]:
        """For each input, the rare values that the model tests it for."""
        return self._prober.marks

    def with_flags_flipped(self, feeds: Feeds) -> Feeds | None:
        """Negate the made-up flags, if there are any."""
        arrays = {str(value.name): feeds[str(value.name)] for value in self._inputs}
        flags = {
            name: np.asarray(~array)
            for name, array in arrays.items()
            if isinstance(array, np.ndarray) and array.dtype == bool and array.size == 1
        }
        return feeds | flags if flags else None

    def _id_maker(self, shapes: InputShapes) -> IdMaker | None:
        key = tuple(shapes.values())
        if key not in self._id_makers:
            roles = self._prober.roles(
                shapes, lambda: self._plain(shapes, values.ONES, np.random.default_rng(0))
            )
            self._id_makers[key] = IdMaker(roles) if roles else None
        return self._id_makers[key]

    def _plain(self, shapes: InputShapes, style: Style, random: np.random.Generator) -> Feeds:
        settings, is_alone = self._prober.settings, len(shapes) + len(self._given) == 1
        feeds = {
            str(v.name): values.made_up(v, shape, style, random, v.name in settings, is_alone)
            for v, shape in shapes.items()
        }
        for name, texts in self._prober.texts.items() if style.has_texts else ():
            if isinstance(array := feeds.get(name), np.ndarray):
                array[...] = random.choice(texts, array.shape)
        for split in self._splits:
            sizes, axis = _feeding_input(split.sizes), _feeding_input(split.axis)
            if axis is not None and axis in shapes:
                feeds[str(axis.name)][...] = 0
            if sizes is not None and sizes in shapes:
                feeds[str(sizes.name)] = self._sizes_for(split, shapes).astype(numpy_type(sizes))
        return feeds

    def _sizes_for(self, split: Split, shapes: InputShapes) -> Array:
        length = self.lengths.length_cut_by(split, shapes)
        sizes = np.zeros(len(split.outputs), np.int64)
        if length is None:
            sizes[-1] = spec.REST
        else:
            sizes += length // len(sizes)
            sizes[-1] += length % len(sizes)
        return sizes


def _random(shapes: InputShapes, style: Style) -> np.random.Generator:
    return np.random.default_rng([style.turn, *style.integers, *map(sum, shapes.values())])


def _feeding_input(argument: object) -> ir.Value | None:
    while isinstance(argument, ir.Value):
        node = argument.producer()
        if node is None or not is_op(node, "Cast", "Identity"):
            return argument
        argument = node.inputs[0]
    return None
