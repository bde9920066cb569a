"""Telling whether a run was long enough for every piece of a split or a Slice to be whole."""

from collections.abc import Iterator, Sequence
from typing import Any

import onnx
import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import all_nodes, is_op
from splitv_onnx.splits.record import Parts, Spelling, Split
from splitv_onnx.splits.windows import slice_bounds

_FARTHEST = 2**20
"""An end beyond this is a way to write "all the rest"."""
_SUFFIX = "/watched-shape"


class Pieces:
    def __init__(self, model: ir.Model, splits: Sequence[Split]) -> None:
        splits = [split for split in splits if split.spelling is not Spelling.SEQUENCE]
        self._needs: dict[tuple[str, int], int] = {}
        self._computed = [f"{v.name}{_SUFFIX}" for v in _computed_pieces(model.graph, splits)]
        for node, data, axis, need in (*_of_splits(splits), *_of_slices(model)):
            is_dynamic = not isinstance(facts.dim_of(data, axis), int)
            if need > 1 and is_dynamic and node.graph is model.graph:
                key = f"{data.name}{_SUFFIX}", axis
                self._needs[key] = max(need, self._needs.get(key, 0))
        self._names = list(dict.fromkeys([*(name for name, _ in self._needs), *self._computed]))

    @property
    def any_watched(self) -> bool:
        return bool(self._names)

    def watch(self, proto: onnx.ModelProto) -> None:
        """Make the model's proto give the shapes of what it cuts, as further outputs."""
        graph = proto.graph
        known = {x.name for x in graph.input} | {y for node in graph.node for y in node.output}
        for name in self._names:
            if (data := name.removesuffix(_SUFFIX)) in known:
                graph.node.append(onnx.helper.make_node("Shape", [data], [name]))
                graph.output.add(name=name).type.tensor_type.elem_type = onnx.TensorProto.INT64

    def shortfall(self, outputs: dict[str, Any]) -> int:
        """Take the further outputs away, and give by how much they fall short, in all."""
        shapes = {name: outputs.pop(name, ()) for name in self._names}
        return sum(0 in shapes[name] for name in self._computed) + sum(
            max(0, need - int(shapes[name][axis]))
            for (name, axis), need in self._needs.items()
            if -len(shapes[name]) <= axis < len(shapes[name])
        )


def is_watcher(output_name: str) -> bool:
    return output_name.endswith(_SUFFIX)


_Cut = tuple[ir.Node, ir.Value, int, int]
"""A node, its data, its axis, and the length that it needs."""


def _computed_pieces(graph: ir.Graph, splits: Sequence[Split]) -> Iterator[ir.Value]:
    """Yield the pieces whose lengths the model works out, of which only emptiness tells."""
    pieces = [v for split in splits if isinstance(split.sizes, ir.Value) for v in split.outputs]
    pieces += [n.outputs[0] for n in graph if is_op(n, "Slice") and slice_bounds(n) is None]
    for value in pieces:
        is_fixed = all(isinstance(dim, int) for dim in facts.shape_of(value) or [None])
        if value.graph is graph and not is_fixed:
            yield value


def _of_splits(splits: Sequence[Split]) -> Iterator[_Cut]:
    for split in splits:
        if isinstance(split.axis, int) and isinstance(split.sizes, Parts):
            yield split.node, split.data, split.axis, len(split.outputs)
        elif isinstance(split.axis, int) and isinstance(split.sizes, tuple):
            need = spec.explicit_total(split.sizes) + (spec.REST in split.sizes)
            yield split.node, split.data, split.axis, need


def _of_slices(model: ir.Model) -> Iterator[_Cut]:
    for node in all_nodes(model):
        data = node.inputs[0] if is_op(node, "Slice") and node.inputs else None
        for axis, *bounds in (slice_bounds(node) or ()) if data is not None else ():
            offsets = (b if isinstance(b, int) else min(b.offset, 0) for b in bounds)
            start, end = (offset if abs(offset) < _FARTHEST else 0 for offset in offsets)
            need = max(-start, end) if start < 0 or end > 0 else start - end + 1
            assert data is not None
            yield node, data, axis, need
