"""Declared shapes that a change to a split has left behind."""

from collections.abc import Iterator

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import all_nodes, scopes, subgraphs
from splitv_onnx.splits.record import Split

STALE = "stale-shape"


def flag_stale(split: Split) -> None:
    piece = next(filter(_is_contradicted, split.outputs), None)
    if piece is not None:
        declared, known = map(spec.format_shape, _both_shapes(piece))
        cause = f"the piece '{piece.name}' is declared as {declared}, but is {known}"
        split.mend(STALE, cause, "convert corrects the shapes declared there and downstream")


def _both_shapes(value: ir.Value) -> tuple[spec.Shape | None, spec.Shape | None]:
    return facts.declared_shape(value), facts.storable_shape(value)


def _is_contradicted(value: ir.Value) -> bool:
    declared, known = _both_shapes(value)
    if declared is None or known is None:
        return False
    return len(declared) != len(known) or any(
        isinstance(old, int) and isinstance(new, int) and old != new
        for old, new in zip(declared, known, strict=True)
    )


def correct_stale(splits: list[Split], model: ir.Model) -> None:
    """After the splits, leave only the lengths that are proven; elsewhere, none that are wrong."""
    wrong = [v for node in all_nodes(model) for v in node.outputs if _is_contradicted(v)]
    for value in (*wrong, *_downstream(splits, model)):
        declared, known = _both_shapes(value)
        if declared is None:
            if value.shape is not None:  # A sequence's, or an optional's.
                value.shape = ir.Shape([None] * len(value.shape))
        elif known is not None and len(known) != len(declared):
            value.shape = ir.Shape(known)
        else:
            pairs = zip(declared, known or [None] * len(declared), strict=True)
            value.shape = ir.Shape([new if isinstance(old, int) else old for old, new in pairs])


def forget_shapes_after(splits: list[Split], model: ir.Model) -> None:
    """Clear the dimensions declared downstream: exporters work them out for one axis only."""
    for value in _downstream(splits, model):
        if value.shape is not None:
            value.shape = ir.Shape([None] * len(value.shape))


def _downstream(splits: list[Split], model: ir.Model) -> Iterator[ir.Value]:
    owners = {scope.graph: scope.owner for scope in scopes(model)}
    waiting: list[ir.Node | None] = [split.node for split in splits]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        for value in (*node.outputs, *(v for _, body in subgraphs(node) for v in body.inputs)):
            yield value
            waiting += value.consumers()
            if value.is_graph_output() and value.graph is not None:
                waiting.append(owners[value.graph])
