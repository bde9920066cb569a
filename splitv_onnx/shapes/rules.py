"""Our own shape rules, for ops that are common, that take a shape, or that onnx misjudges.

A rule gives the shape of a node's first output, and raises Unproven if not even its rank follows.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import guards, symbols
from splitv_onnx.graph.elements import COMPARISONS, Element, as_dim
from splitv_onnx.graph.folding import sliced
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.shapes.einsum import read_equation
from splitv_onnx.shapes.operands import Operands, Unproven, broadcast, broadcast_dim, front
from splitv_onnx.spec import Dim, Shape

ShapeRule = Callable[[Operands], Shape]

_OPEN_END = 2**31 - 1
_EXACT_IN_FLOAT = 2**24


def result_dtype(o: Operands) -> ir.DataType | None:
    """Give the element type of the result of an op that has a rule here."""
    match o.node.op_type:
        case "Cast":
            return ir.DataType(o.get("to")) or None
        case "CastLike" | "Where":
            return o.types[1][0]
        case "Shape" | "Size":
            return ir.DataType.INT64
        case "ConstantOfShape":
            fill: ir.TensorProtocol | None = o.get("value")
            return ir.DataType.FLOAT if fill is None else fill.dtype
    return ir.DataType.BOOL if o.node.op_type in COMPARISONS else o.types[0][0]


def _same(o: Operands) -> Shape:
    return o.shape()


def _broadcast(o: Operands) -> Shape:
    if o.opset < 7:
        return o.shape()
    return broadcast([o.shape(position) for position in range(len(o.types))])


def _shape(o: Operands) -> Shape:
    shape = o.types[0][1]
    return (None if shape is None else len(shape[o.get("start") : o.get("end")]),)


def _gather(o: Operands) -> Shape:
    shape = o.shape()
    axis = front(o.get("axis", 0), len(shape))
    return (*shape[:axis], *o.shape(1), *shape[axis + 1 :])


def _concat(o: Operands) -> Shape:
    shapes = [shape for _, shape in o.types if shape is not None]
    if len({len(shape) for shape in shapes}) != 1:
        raise Unproven
    axis = front(o.get("axis", 1), len(shapes[0]))
    dims: list[Dim] = []
    for at, lengths in enumerate(zip(*shapes, strict=True)):
        numbers = [length for length in lengths if isinstance(length, int)]
        if at != axis and len(set(numbers)) > 1:
            raise Unproven
        if at != axis:
            dims.append(numbers[0] if numbers else lengths[0])
        elif len(numbers) == len(o.types):
            dims.append(sum(numbers))
        elif len(shapes) == len(o.types) and all(symbols.same(n, lengths[0]) for n in lengths):
            dims.append(symbols.multiply((lengths[0], len(lengths))))
        else:
            dims.append(None)
    return tuple(dims)


def _reshape(o: Operands) -> Shape:
    if guards.is_guard(o.node):
        return o.shape()
    source, wanted = o.types[0][1], o.elements(1, "shape")
    if wanted is None:
        raise Unproven
    dims: list[Dim] = []
    for axis, element in enumerate(wanted):
        dim = as_dim(element)
        if not o.get("allowzero") and (dim == 0 or isinstance(dim, str)):
            # A 0 copies the input's length, also when a dynamic length turns out to be 0.
            copied = source[axis] if source and axis < len(source) else None
            may_copy = source is None or axis < len(source)
            if dim == 0:
                dim = copied
            elif may_copy and not symbols.vanishes_with(copied, dim):
                dim = None
        dims.append(dim)
    open_axes = [axis for axis, dim in enumerate(dims) if dim is None]
    if source is not None and len(open_axes) == 1:
        (axis,) = open_axes
        others = symbols.multiply(dims[:axis] + dims[axis + 1 :])
        if wanted[axis] == -1 or isinstance(others, int):
            dims[axis] = symbols.divide(symbols.multiply(source), others)
    return tuple(dims)


def _flatten(o: Operands) -> Shape:
    shape, axis = o.types[0][1], o.get("axis", 1)
    if shape is None:
        return (None if axis else 1, None)
    return symbols.multiply(shape[:axis]), symbols.multiply(shape[axis:])


def _squeeze(o: Operands) -> Shape:
    shape, axes = o.shape(), o.integers(1, "axes")
    if axes:
        dropped = {front(axis, len(shape)) for axis in axes}
        return tuple(dim for axis, dim in enumerate(shape) if axis not in dropped)
    # Any dynamic length may be 1. Runtimes disagree on whether an empty list means all axes.
    if not all(isinstance(dim, int) for dim in shape) or (axes is not None and 1 in shape):
        raise Unproven
    return tuple(dim for dim in shape if dim != 1)


def _unsqueeze(o: Operands) -> Shape:
    dims, axes = list(o.shape()), o.integers(1, "axes") or []
    rank = len(dims) + len(axes)
    for axis in sorted(front(axis, rank) for axis in axes):
        dims.insert(axis, 1)
    return tuple(dims)


def _slice(o: Operands) -> Shape:
    dims = list(o.shape())
    try:
        axes = o.integers(3, "axes")
        starts, ends = o.elements(1, "starts") or [], o.elements(2, "ends") or []
        steps = o.elements(4) or [1] * len(starts)
    except Unproven:
        return (None,) * len(dims)
    for axis, start, end, step in zip(axes or range(len(starts)), starts, ends, steps, strict=True):
        dims[axis] = _sliced_length(dims[axis], start, end, step)
    return tuple(dims)


def _sliced_length(length: Dim, start: Element, end: Element, step: Element) -> Dim:
    if not isinstance(start, int) or not isinstance(step, int):
        return None
    if isinstance(length, int) and isinstance(end, int):
        with contextlib.suppress(ValueError):
            return len(sliced(length, start, end, step))
        return None
    is_open = (isinstance(end, int) and end >= _OPEN_END) or symbols.same(as_dim(end), length)
    return length if (start, step) == (0, 1) and is_open else None


def _reduce(o: Operands) -> Shape:
    keeps, is_idle = o.get("keepdims", 1), o.get("noop_with_empty_axes")
    try:
        axes = o.integers(1, "axes")
    except Unproven:
        if keeps:
            return tuple(1 if dim == 1 else None for dim in o.shape())
        if o.shape(1) != (1,):
            raise
        return (None,) * (len(o.shape()) - 1)
    if not axes and not keeps and not is_idle:
        return ()
    shape = o.shape()
    reduced = {front(axis, len(shape)) for axis in axes or range(0 if is_idle else len(shape))}
    return tuple(
        1 if axis in reduced else dim
        for axis, dim in enumerate(shape)
        if keeps or axis not in reduced
    )


def _tile(o: Operands) -> Shape:
    shape = o.shape()
    with contextlib.suppress(Unproven):
        return tuple(map(symbols.multiply, zip(shape, o.dims(1), strict=True)))
    return (None,) * len(shape)


def _range(o: Operands) -> Shape:
    try:
        (start,), (limit,), (delta,) = (o.elements(position) or [] for position in range(3))
    except Unproven:
        return (None,)
    # Beyond small whole numbers, the count depends on the precision that it is worked out in.
    numbers = [
        int(number)
        for number in (start, limit, delta)
        if isinstance(number, int | float) and number % 1 == 0 and abs(number) < _EXACT_IN_FLOAT / 2
    ]
    if len(numbers) == 3 and delta:
        return (len(range(*numbers)),)
    return (as_dim(limit) if (start, delta) == (0, 1) and not isinstance(limit, int) else None,)


def _resize(o: Operands) -> Shape:
    dims = list(o.shape())
    axes = o.get("axes") or range(len(dims))
    lengths: Shape = (None,) * len(axes)
    with contextlib.suppress(Unproven):
        if o.has(3) and o.types[3][1] != (0,):
            if o.get("keep_aspect_ratio_policy", "stretch") == "stretch":
                lengths = o.dims(3)
        elif o.get("coordinate_transformation_mode") != "tf_crop_and_resize":
            scales = o.elements(2 if len(o.types) > 2 else 1, "scales") or []
            lengths = tuple(_scaled(dims[a], s) for a, s in zip(axes, scales, strict=True))
    for axis, length in zip(axes, lengths, strict=True):
        dims[axis] = length
    return tuple(dims)


def _scaled(length: Dim, scale: Element) -> Dim:
    """onnxruntime multiplies in float32, and others exactly: 10 by 1.3 is 13, or 12."""
    if not isinstance(length, int) or not isinstance(scale, float):
        return length if scale == 1 else None
    exact = math.floor(length * scale)
    is_tame = 0 <= exact < _EXACT_IN_FLOAT
    return exact if is_tame and exact == int(np.float32(length) * np.float32(scale)) else None


def _einsum(o: Operands) -> Shape:
    shapes = [o.shape(position) for position in range(len(o.types))]
    operands, result = read_equation(o.get("equation"), list(map(len, shapes)))
    lengths = defaultdict(list)
    for labels, shape in zip(operands, shapes, strict=True):
        for label, dim in zip(labels, shape, strict=True):
            lengths[label].append(dim)
    return tuple(broadcast_dim(lengths[label]) for label in result)


RULES: dict[str, ShapeRule] = {
    **dict.fromkeys((*ops_with(Trait.UNARY), "Cast", "CastLike", "Clip", "Identity"), _same),
    **dict.fromkeys(ops_with(Trait.BINARY | Trait.LOGICAL), _broadcast),
    **dict.fromkeys(("Mean", "Mod", "Pow", "PRelu", "Sum"), _broadcast),
    **dict.fromkeys(ops_with(Trait.REDUCES), _reduce),
    "Concat": _concat,
    "ConstantOfShape": lambda o: o.dims(0),
    "Einsum": _einsum,
    "Expand": lambda o: broadcast([o.shape(), o.dims(1)]),
    "Flatten": _flatten,
    "Gather": _gather,
    # onnx has no rule for these two, which it defines by a function.
    "GroupNormalization": _same,
    "MeanVarianceNormalization": _same,
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "Shape": _shape,
    "Size": lambda _: (),
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Unsqueeze": _unsqueeze,
    "Upsample": _resize,
}
