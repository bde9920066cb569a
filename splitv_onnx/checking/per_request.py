"""Two models of which one takes some inputs once, where the other takes them in every row.

Requests are made up and kept in the short form. The source gets their rows repeated.
"""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.inputs.given import Array, Shapes, fixed_shapes
from splitv_onnx.checking.inputs.lengths import Lengths
from splitv_onnx.errors import UsageError
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder, Names
from splitv_onnx.graph.walking import all_nodes, standard_opset
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.spec import Dim
from splitv_onnx.text import some_of

_FIRST_WITH_EXPAND = 8


@dataclasses.dataclass(frozen=True)
class RequestRows:
    counts: Mapping[str, str | int] = dataclasses.field(default_factory=dict)
    """For each per-request input, its rows in the source, or the input that has as many."""

    @classmethod
    def of(cls, source: ir.Model, names: Collection[str | None]) -> "RequestRows":
        """Give none unless another input is left to say how many candidates there are."""
        dims = _first_dims(source)
        others = {name: dim for name, dim in dims.items() if name not in names}
        dynamic = {dim: n for n, dim in reversed(others.items()) if not isinstance(dim, int)}
        first = next((n for n, dim in others.items() if not isinstance(dim, int)), 0)
        counts = {
            name: dim if isinstance(dim, int) else dynamic.get(dim, first)
            for name, dim in dims.items()
            if name in names
        }
        return cls(counts) if others and all(counts.values()) else cls()

    @classmethod
    def between(cls, source: ir.Model, result: ir.Model) -> "RequestRows":
        theirs, ours = _first_dims(source), _first_dims(result)
        return cls.of(source, {name for name in theirs if ours.get(name) == 1 != theirs[name]})

    @classmethod
    def within(cls, result: ir.Model) -> "RequestRows":
        """Guess, from one model alone, at the inputs that stand for all of its rows."""
        dims = _first_dims(result)
        lead = next((name for name, dim in dims.items() if not isinstance(dim, int)), None)
        return cls({name: lead for name, dim in dims.items() if dim == 1} if lead else {})

    def __bool__(self) -> bool:
        return bool(self.counts)

    def __contains__(self, name: str) -> bool:
        return name in self.counts

    def __str__(self) -> str:
        names = some_of([f"'{name}'" for name in self.counts])
        return f"takes just one row of {names}, and the source was given that row repeated"

    def shortened(self, model: ir.Model, inputs: Feeds, shapes: Shapes) -> tuple[Feeds, Shapes]:
        """Take what a user gave in either form. Rows that are dropped must equal the first."""
        inputs, shapes = dict(inputs), dict(shapes)
        inputs |= {name: np.asarray(inputs[name]) for name in self.counts if name in inputs}
        for name, shape in fixed_shapes(inputs, shapes).items():
            if name not in self or not shape or shape[0] == 1:
                continue
            count = self.counts[name]
            if isinstance(count, str) and count not in inputs | shapes:
                shapes[count] = _with_rows(model, count, shape[0])
            rows = count if isinstance(count, int) else _rows(fixed_shapes(inputs, shapes)[count])
            if shape[0] != rows or not rows:
                raise UsageError(
                    f"input '{name}' takes one row for the whole request, not {shape[0]:,}; give "
                    "one, or one copy of it for each row of the other inputs"
                )
            if name in inputs:
                inputs[name] = _first_row(name, inputs[name])
            else:
                shapes[name] = (1, *shape[1:])
        return inputs, shapes

    def source_shapes(self, inputs: Feeds, shapes: Shapes) -> dict[str, tuple[int, ...]]:
        """Give the shapes of a short request as the source takes them, where they are known."""
        known = fixed_shapes(inputs, shapes)
        for name, count in self.counts.items():
            if (shape := known.pop(name, None)) and (isinstance(count, int) or count in known):
                known[name] = (count if isinstance(count, int) else _rows(known[count]), *shape[1:])
        return known

    def repeated(self, feeds: Feeds) -> Feeds:
        return feeds | {
            name: np.repeat(feeds[name], n if isinstance(n, int) else len(feeds[n]), axis=0)
            for name, n in self.counts.items()
        }

    def reference(self, source: AnalysedModel) -> AnalysedModel:
        """Give the source with nodes before it that repeat the rows."""
        if not self:
            return source
        model = files.load(source.source)
        graph, opset = model.graph, standard_opset(model.opset_imports) or _FIRST_WITH_EXPAND
        model.opset_imports.setdefault("", opset)
        inputs = {value.name: value for value in graph.inputs}
        taken = [value.name for node in all_nodes(model) for value in node.outputs]
        taken += [node.name for node in all_nodes(model)]
        b = Builder(opset, Names([*inputs, *taken]), "per_request", initializers=False)
        for name, count in self.counts.items():
            row = inputs[name]
            assert row.shape is not None
            repeated = ir.Value(name=b.name(name), type=row.type, shape=row.shape)
            row.replace_all_uses_with(repeated, replace_graph_outputs=True)
            row.shape = ir.Shape([1, *row.shape[1:]])
            if isinstance(count, int):
                rows = b.integers([count])
            else:
                rows = b.op("Gather", b.op("Shape", inputs[count]), b.integers([0]))
            times = b.op("Concat", rows, *[b.integers([1])] * (len(row.shape) - 1), axis=0)
            b.node("Expand" if opset >= _FIRST_WITH_EXPAND else "Tile", [row, times], [repeated])
        graph.insert_before(graph[0], b.nodes)
        return AnalysedModel(model, libraries=source.libraries)


def _first_dims(model: ir.Model) -> dict[str, Dim]:
    inputs = (v for v in model.graph.inputs if not v.is_initializer())
    return {
        str(value.name): dims[0]
        for value in inputs
        if isinstance(value.type, ir.TensorType) and (dims := facts.declared_dims(value))
    }


def _rows(shape: tuple[int, ...]) -> int:
    return shape[0] if shape else 1


def _with_rows(model: ir.Model, name: str, rows: int) -> tuple[int, ...]:
    (value,) = (value for value in model.graph.inputs if value.name == name)
    return (rows, *Lengths([value], [], {}, {}, ()).of_arrays({})[value][1:])


def _first_row(name: str, array: Array) -> Any:
    first = array[:1]
    is_same = (array == first) | ((array != array) & (first != first))
    if others := np.flatnonzero(~is_same.reshape(len(array), -1).all(axis=1)).tolist():
        raise UsageError(
            f"input '{name}' takes one row for the whole request, but its row {others[0]} differs "
            "from row 0; give the rows of one request, or just one row"
        )
    return first
