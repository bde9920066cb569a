"""Fixed sizes on a dynamic axis: the model is valid, but runs at one length only.

Tracing a loop over a batch, `unbind` or `unstack` leaves such a split. Nothing can repair it, since the
nodes after it were traced at that length too.
"""

import bisect
import contextlib
import dataclasses
import math
from collections import defaultdict

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.errors import ModelError
from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.integers import dims_in
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import all_nodes, is_op, node_label
from splitv_onnx.repair import inlining, sequence_plans, survey
from splitv_onnx.repair.survey import Found
from splitv_onnx.shapes.inference import infer
from splitv_onnx.splits.record import Parts, Spelling, Split

_CURE = (
    "export again with that axis static, or without fixing its length: replace unbind, unstack, a "
    "Python loop or a list of sizes by an operation on the whole axis, or give one size as -1"
)
_PROBES = (960, 1920)
"""Lengths that most strides and head counts divide."""
_MOST_VISITS = 200_000

_Axis = tuple[ir.Value, int]


@dataclasses.dataclass(frozen=True)
class Notice:
    """Something that is valid, and yet probably not what was meant."""

    code: str
    node: str
    cause: str
    cure: str

    def lines(self) -> tuple[str, str]:
        return f"warning: {self.node} [{self.code}]: {self.cause}", f"  cure: {self.cure}"


def pinned_axes(model: ir.Model, found: Found) -> tuple[Notice, ...]:
    """Give one notice for each pinned axis of an input. The model's shapes must be inferred."""
    if any(scope.in_function and _may_pin(split) for split, scope in found):
        with contextlib.suppress(ModelError):  # A function's shapes are known only call by call.
            inlining.inline_functions(inlined := model.clone())
            model, found = inlined, survey.analyse(inlined)
    search = _Search(model)
    notices: dict[str, Notice] = {}
    for split, _ in found:
        total = _fixed_total(split)
        if total is not None and (pin := search.pin(split, total)):
            cause = f"its sizes sum to {total}, so the model runs only where {pin}"
            notices.setdefault(pin, Notice("pinned-axis", node_label(split.node), cause, _CURE))
    return tuple(notices.values())


def _may_pin(split: Split) -> bool:
    """In a function, what the readers of equal parts ask for may come from its caller."""
    return isinstance(split.sizes, Parts) or _fixed_total(split) is not None


def _fixed_total(split: Split) -> int | None:
    """Sum the sizes, if the node or its readers fix them all, and the dimension is not fixed."""
    if split.is_refused or not isinstance(split.axis, int):
        return None
    if isinstance(facts.dim_of(split.data, split.axis), int):
        return None
    sizes: object = split.sizes
    if split.spelling is Spelling.SEQUENCE and not sequence_plans.reason_to_stay(split):
        plan = sequence_plans.plan(split)
        sizes = plan.sizes if isinstance(plan, sequence_plans.AsSplit) else None
    elif isinstance(sizes, Parts):
        asked = [_length_asked(piece, split.axis) for piece in split.outputs]
        usual = next(filter(None, asked if sizes is Parts.EQUAL else asked[:-1]), None)
        # A last piece of one is the only one that can follow others of one.
        last = usual if sizes is Parts.EQUAL or usual == 1 else asked[-1]
        return usual * (len(asked) - 1) + last if usual and last else None
    elif isinstance(sizes, tuple) and spec.REST in sizes:
        rest = _length_asked(split.outputs[sizes.index(spec.REST)], split.axis)
        return rest and spec.explicit_total(sizes) + rest
    return int(sum(sizes)) if isinstance(sizes, tuple) and spec.REST not in sizes else None


def _length_asked(piece: ir.Value, axis: int) -> int | None:
    """Give the one length on that axis at which a Squeeze or a Reshape takes the piece."""
    shape, axis = facts.shape_of(piece), facts.front_axis(piece, axis)
    others = symbols.multiply((*shape[:axis], *shape[axis + 1 :])) if shape else None
    waiting = [piece]
    while waiting:
        for node, index in waiting.pop().uses():
            if index or node.graph is not piece.graph:  # A branch may never run.
                continue
            given = (
                dims_in(node.inputs[-1])
                if has_trait(node, Trait.RESHAPES) and node.inputs[1:]
                else None
            )
            if is_op(node, "Squeeze"):
                axes = given or node.attributes.get_ints("axes", ())
                if axis in (facts.front_axis(piece, at) for at in axes if isinstance(at, int)):
                    return 1
            elif is_op(node, "Reshape") and given is not None and {0, -1}.isdisjoint(given):
                if isinstance(length := symbols.divide(symbols.multiply(given), others), int):
                    return length
            elif is_op(node, "Cast", "Identity") or has_trait(node, Trait.UNARY):
                waiting += node.outputs
    return None


def _in_words(axis: _Axis) -> str:
    value, index = axis
    name = (facts.declared_shape(value) or ())[index]
    return f"axis {index}" + f" ('{name}')" * bool(name) + f" of the input '{value.name}'"


class _Search:
    """Finds the input's axis that a split's dimension follows from."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._axes: dict[symbols.Unknown, _Axis] = {}
        self._by_name: defaultdict[str, list[_Axis]] = defaultdict(list)
        for value in model.graph.inputs:
            for index, dim in enumerate(facts.shape_of(value) or ()):
                if isinstance(dim, symbols.Symbol):
                    self._axes[dim.product.unknowns[0]] = value, index
                    self._by_name[str(dim)].append((value, index))
        self._tried: dict[tuple[str, int], dict[ir.Node, spec.Shape | None]] = {}
        self._visits = 0

    def pin(self, split: Split, total: int) -> str | None:
        assert isinstance(split.axis, int)
        dim = facts.dim_of(split.data, split.axis)
        if isinstance(dim, symbols.Symbol) and self._axes.keys() >= set(dim.product.unknowns):
            factor, unknowns = dim.product
            axes = " times ".join(_in_words(self._axes[unknown]) for unknown in unknowns)
            return f"{axes} is {total // factor}" if total % factor == 0 else None
        for name, group in self._by_name.items():
            with contextlib.suppress(LookupError):
                if fits := self._solve(split, total, name):
                    span = f"{fits[0]}" + f" to {fits[-1]}" * (len(fits) > 1)
                    return f"{_in_words(group[0])} is {span}"
        return None

    def _solve(self, split: Split, total: int, name: str) -> range:
        """Past a Slice, a stride or padding, find the lengths by inferring at a few of them."""

        def length_at(length: int) -> int:
            shape = self._inferred_at(name, length)[split.node]
            dim = shape[split.axis] if shape and isinstance(split.axis, int) else None
            if not isinstance(dim, int):
                raise LookupError
            return dim

        low, high = map(length_at, _PROBES)
        if high <= low:
            return range(0)
        slope = (high - low) / (_PROBES[1] - _PROBES[0])
        guess, margin = round(_PROBES[0] + (total - low) / slope), math.ceil(1 / slope) + 1
        near = range(max(guess - margin, 1), guess + margin + 1)
        first = bisect.bisect_left(near, total, key=length_at)
        return near[first : bisect.bisect_right(near, total, first, key=length_at)]

    def _inferred_at(self, name: str, length: int) -> dict[ir.Node, spec.Shape | None]:
        """Give the shape of each node's first input, with the axes of that name at that length."""
        if (name, length) not in self._tried:
            if self._visits > _MOST_VISITS:
                raise LookupError
            copy = self._model.clone()
            inputs = dict(zip(self._model.graph.inputs, copy.graph.inputs, strict=True))
            for value, index in self._by_name[name]:
                dims = list(facts.declared_shape(inputs[value]) or ())
                inputs[value].shape = ir.Shape([*dims[:index], length, *dims[index + 1 :]])
            infer(copy)
            self._tried[name, length] = {
                node: facts.shape_of(twin.inputs[0]) if twin.inputs and twin.inputs[0] else None
                for node, twin in zip(all_nodes(self._model), all_nodes(copy), strict=True)
            }
            self._visits += len(self._tried[name, length])
        return self._tried[name, length]
