"""Inputs that a client repeats in every row take one row, and the model repeats them.

f(user[n], items[n])  =>  f(Expand(user[1], n), items[n])

The rule `repeats` then moves each Expand as late as it can go.
"""

import dataclasses
import fnmatch
from collections.abc import Iterable, Mapping, Sequence

import onnx_ir as ir

from splitv_onnx.checking.inputs.given import Shapes
from splitv_onnx.errors import ModelError, UsageError
from splitv_onnx.graph import facts, guards
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.walking import is_unused, standard_opset
from splitv_onnx.spec import Dim, format_shape

_OLDEST_OPSET = 9
_NAMES_SHOWN = 200


@dataclasses.dataclass(frozen=True)
class PerRequest:
    rows: Mapping[ir.Value, Length | int]
    """For each input that is to take one row, how many rows it stands for."""

    @classmethod
    def find(cls, model: ir.Model, patterns: Sequence[str]) -> "PerRequest":
        """Check the user's names and globs against the model. Nothing is changed."""
        inputs = {str(v.name): v for v in model.graph.inputs if not v.is_initializer()}
        chosen = {name for pattern in patterns for name in _matches(pattern, inputs)}
        others = [value for name, value in inputs.items() if name not in chosen]
        if chosen and not others:
            raise UsageError(
                "every input is named as per request, so none holds the candidates; "
                f"the inputs are {_listed(inputs)}"
            )
        named = [value for name, value in inputs.items() if name in chosen]
        rows = {value: _rows(value, others) for value in named if _first_dim(value) != 1}
        if rows and (standard_opset(model.opset_imports) or _OLDEST_OPSET) < _OLDEST_OPSET:
            raise ModelError(f"per-request inputs need opset {_OLDEST_OPSET}; pass --opset")
        return cls(rows)

    def for_the_source(self, shapes: Shapes) -> Shapes:
        """Let the other inputs' shapes have the last word on a dimension name that they share."""
        names = {value.name for value in self.rows}
        return dict(sorted(shapes.items(), key=lambda item: item[0] not in names))

    def with_one_row(self, shapes: Shapes) -> dict[str, tuple[int, ...]]:
        names = {value.name for value in self.rows}
        return {
            name: (1, *shape[1:]) if name in names else tuple(shape)
            for name, shape in shapes.items()
        }

    def apply(self, model: ir.Model) -> str:
        """Change the inputs, and give the line for the report."""
        with Editor(model) as editor:
            targets: dict[object, ir.Value] = {}
            for value, rows in self.rows.items():
                assert value.shape is not None
                value.shape = ir.Shape([1, *value.shape[1:]])
                if is_unused(value):
                    continue
                first, rank = model.graph[0], len(value.shape)
                b, repeated = editor.builder(first), ir.Value()
                editor.forward({value: repeated}, first)
                repeated.name = b.name(f"{value.name}_repeated")
                if (rows, rank) not in targets:
                    parts = [guards.measured(b, rows), *[b.integers([1])] * (rank - 1)]
                    targets[rows, rank] = b.op("Concat", *parts, axis=0) if parts[1:] else parts[0]
                b.node("Expand", [value, targets[rows, rank]], [repeated])
                editor.insert(b, first)
        shapes = (f"{v.name} {format_shape(facts.declared_dims(v))}" for v in self.rows)
        return f"these inputs now take one row for the whole request: {', '.join(shapes)}"


def _matches(pattern: str, inputs: Mapping[str, ir.Value]) -> list[str]:
    """A name stands for itself, even if it holds a glob's characters."""
    found = [name for name in inputs if fnmatch.fnmatchcase(name, pattern)]
    if pattern not in inputs and not found:
        raise UsageError(
            f"per-request name '{pattern}' matches no input; the inputs are {_listed(inputs)}"
        )
    return [pattern] if pattern in inputs else found


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if names[_NAMES_SHOWN:] else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def _first_dim(value: ir.Value) -> Dim:
    shape = facts.declared_shape(value)
    if not shape:
        raise UsageError(f"input '{value.name}' declares no rows, so it cannot be per request")
    return shape[0]


def _rows(value: ir.Value, others: Sequence[ir.Value]) -> Length | int:
    """Find the input that has a row for each candidate: by the dimension's name, if it can be."""
    dim = _first_dim(value)
    if value.is_graph_output():
        raise UsageError(f"input '{value.name}' is also an output, so it cannot be per request")
    dims = {other: shape[0] for other in others if (shape := facts.declared_shape(other))}
    if isinstance(dim, int):
        if dim not in dims.values():
            raise UsageError(
                f"input '{value.name}' has {dim} rows, as no other input has, so these are not "
                "one for each candidate; leave it out of the per-request names"
            )
        return dim
    dynamic = [other for other, first in dims.items() if not isinstance(first, int)]
    if not dynamic:
        raise UsageError(
            f"no other input has a dynamic first dimension, to say how often '{value.name}' repeats"
        )
    return Length(next((other for other in dynamic if dims[other] == dim), dynamic[0]), 0)
