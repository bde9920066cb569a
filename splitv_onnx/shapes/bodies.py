"""The outputs of If, Loop and Scan, from what holds in every turn of their bodies."""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.facts import TensorType
from splitv_onnx.shapes.operands import NOTHING, Operands, Unproven, common, front
from splitv_onnx.spec import Dim, Shape

InferBody = Callable[[ir.Graph, Sequence[TensorType]], list[TensorType]]
"""Infers a body anew from its inputs' types, and gives its outputs'."""


def seen_from_outside(type_: TensorType, serial: int) -> TensorType:
    """Drop the lengths that arose inside a body, since each turn or call has its own."""
    dtype, shape = type_
    return dtype, shape and tuple(dim if symbols.is_older(dim, serial) else None for dim in shape)


def infer_if(o: Operands, infer_body: InferBody) -> list[TensorType]:
    then, otherwise = (infer_body(o.get(name), []) for name in ("then_branch", "else_branch"))
    condition = _number(o, 0)
    if condition is not None:
        return then if condition else otherwise
    return [
        (one[0] or other[0], common([one, other])[1])
        for one, other in zip(then, otherwise, strict=True)
    ]


def infer_loop(
    o: Operands, infer_body: InferBody, may_retry: Callable[[], bool]
) -> list[TensorType]:
    body: ir.Graph = o.get("body")
    # onnxruntime gives the turn and the condition the rank that the body declares.
    turn, condition = (
        shape if (shape := facts.declared_shape(value)) in ((), (1,)) else None
        for value in body.inputs[:2]
    )
    start = [(ir.DataType.BOOL, condition), *o.types[2:]]
    carried, collected = _settle(
        start, lambda state: infer_body(body, [(ir.DataType.INT64, turn), *state]), may_retry
    )
    starts = not o.has(1) or bool(_number(o, 1))
    runs = starts and (not o.has(0) or (_number(o, 0) or 0) > 0)
    never_breaks = _passes_on(body.outputs[0], body.inputs[1]) or _is_true(o, body.outputs[0])
    count = _trips(o) if starts and never_breaks else None
    return carried[1:] + [
        (dtype, _stacked(shape if runs else _even_if_empty(shape, value), 0, count))
        for (dtype, shape), value in zip(collected, body.outputs[len(start) :], strict=True)
    ]


def infer_scan(
    o: Operands, infer_body: InferBody, may_retry: Callable[[], bool]
) -> list[TensorType]:
    body: ir.Graph = o.get("body")
    if o.opset < 9:
        return [(dtype, None) for dtype, _ in infer_body(body, [])]
    states = len(o.types) - o.get("num_scan_inputs")
    count: Dim = None
    rows: list[TensorType] = []
    axes = o.get("scan_input_axes") or [0] * (len(o.types) - states)
    for (dtype, shape), axis in zip(o.types[states:], axes, strict=True):
        if shape is not None:
            axis = front(axis, len(shape))
            count, shape = shape[axis], shape[:axis] + shape[axis + 1 :]
        rows.append((dtype, shape))
    carried, collected = _settle(
        o.types[:states], lambda state: infer_body(body, [*state, *rows]), may_retry
    )
    runs = isinstance(count, int) and count > 0
    axes = o.get("scan_output_axes") or [0] * len(collected)
    return carried + [
        (dtype, _stacked(shape if runs else _even_if_empty(shape, value), axis, count))
        for (dtype, shape), value, axis in zip(collected, body.outputs[states:], axes, strict=True)
    ]


def _settle(
    start: Sequence[TensorType],
    turn: Callable[[Sequence[TensorType]], list[TensorType]],
    may_retry: Callable[[], bool],
) -> tuple[list[TensorType], list[TensorType]]:
    """Weaken what is assumed of the carried values until a turn keeps it true."""
    serial = symbols.next_serial()
    state = [seen_from_outside(type_, serial) for type_ in start]
    while True:
        if not may_retry():
            state = [(dtype, None) for dtype, _ in state]
        results = turn(state)
        after = [
            (old[0], common([old, new])[1])
            for old, new in zip(state, results + [NOTHING] * len(state), strict=False)
        ]
        if after == state:
            return state, [seen_from_outside(type_, serial) for type_ in results[len(state) :]]
        state = after


def _even_if_empty(shape: Shape | None, output: ir.Value) -> Shape | None:
    """With no turn to go by, onnxruntime shapes what was collected as the body declares it."""
    declared = facts.declared_shape(output)
    return common([(None, shape), (None, declared)])[1]


def _stacked(shape: Shape | None, axis: int, count: Dim) -> Shape | None:
    if shape is None:
        return None
    axis = front(axis, len(shape) + 1)
    return (*shape[:axis], count, *shape[axis:])


def _number(o: Operands, position: int) -> int | None:
    try:
        numbers = o.integers(position)
    except Unproven:
        return None
    return numbers[0] if numbers and len(numbers) == 1 else None


def _trips(o: Operands) -> Dim:
    try:
        (trips,) = o.dims(0)
    except (Unproven, ValueError):
        return None
    return trips


def _is_true(o: Operands, value: ir.Value) -> bool:
    folded = o.folder.anew().fold(value)
    return folded is not None and list(folded.elements.flat) == [1]


def _passes_on(output: ir.Value, given: ir.Value) -> bool:
    node = output.producer()
    is_copy = node is not None and node.op_identifier()[:2] == ("", "Identity")
    return output is given or (is_copy and node is not None and node.inputs[0] is given)
