"""Working out as many elements of a small tensor as follow from constants and proven shapes."""

import contextlib
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.elements import COMPARISONS, OPERATIONS, Length, fit, of_dim
from splitv_onnx.limits import MAX_OUTPUTS

Elements = npt.NDArray[Any]

_MAX_DEPTH = 48
_LARGEST_ARGUMENT = 64
_OPEN_ENDS = (2**31 - 1, 2**63 - 1)
_MAKES = ("Cast", "ConstantOfShape", "OneHot", "Range")
_MOVES = frozenset(
    "Concat Expand Gather Identity ReduceProd Reshape Slice Split Squeeze Tile Transpose Unsqueeze".split()  # noqa: SIM905
)


class Folded(NamedTuple):
    dtype: ir.DataType
    elements: Elements
    """Objects: see `elements.Element`."""


class Folder:
    """Folds each value once, so it serves only while the graph and its facts stay as they are."""

    def __init__(self, given: Mapping[ir.Value, Folded | None] | None = None) -> None:
        self._given = given or {}
        self._seen = dict(self._given)

    def anew(self) -> "Folder":
        return Folder(self._given)

    def fold(self, value: ir.Value | None, depth: int = 0) -> Folded | None:
        if value is None or depth > _MAX_DEPTH:
            return None
        if value not in self._seen:
            stored = facts.stored_tensor(value)
            if stored is not None:
                self._seen[value] = _stored(value, stored)
            else:
                self._seen[value] = self._computed(value, depth + 1) or _blank(value)
        return self._seen[value]

    def _computed(self, value: ir.Value, depth: int) -> Folded | None:
        node = value.producer()
        if node is None or node.domain or not node.inputs or node.inputs[0] is None:
            return None
        op_type = node.op_type
        if any(a.is_ref() or a.name == "broadcast" for a in node.attributes.values()):
            return None
        if op_type in ("Shape", "Size"):
            operands: list[Folded | None] = []
        elif op_type in OPERATIONS or op_type in _MOVES or op_type in _MAKES:
            operands = []
            for source in node.inputs:
                operands.append(self.fold(source, depth))
                if source is not None and operands[-1] is None:
                    return None
        else:
            return None
        # A node that would fail at run time has no value.
        with contextlib.suppress(
            ArithmeticError, AttributeError, LookupError, TypeError, ValueError
        ):
            dtype, elements = _apply(node, value, operands)
            return Folded(dtype, np.asarray(elements, object))
        return None


def _stored(value: ir.Value, stored: ir.TensorProtocol) -> Folded | None:
    dtype = stored.dtype
    # Opsets below 9 have no integer Constant, so long lists of sizes arrive as cast doubles.
    may_be_long = dtype.is_integer() or dtype == ir.DataType.DOUBLE
    if stored.size > (MAX_OUTPUTS if may_be_long else _LARGEST_ARGUMENT):
        return None
    array = facts.constant_of(value)
    if array is None or array.dtype.kind not in "biuf":
        return None
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        return None
    return Folded(dtype, (array.astype(int) if array.dtype == bool else array).astype(object))


def _blank(value: ir.Value) -> Folded | None:
    """Stand in for a few run-time numbers, so that their neighbours in a Concat stay known."""
    dtype, shape = facts.type_of(value)
    if dtype is None or shape is None or len(shape) > 1:
        return None
    lengths = [dim for dim in shape if isinstance(dim, int) and dim <= _LARGEST_ARGUMENT]
    return Folded(dtype, np.full(lengths, None)) if len(lengths) == len(shape) else None


def _each(function: Any, *arrays: Elements) -> Any:
    _check_size(np.broadcast_shapes(*(array.shape for array in arrays)))
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def _check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_OUTPUTS:
        raise OverflowError


def _boxed(element: object) -> Elements:
    """Make a scalar of an element, which numpy would turn from a Symbol into its name."""
    box = np.empty((), object)
    box[()] = element
    return box


def _apply(
    node: ir.Node, result: ir.Value, operands: Sequence[Folded | None]
) -> tuple[ir.DataType, Any]:
    op_type = node.op_type
    if op_type in ("Shape", "Size"):
        return ir.DataType.INT64, _measure(node)
    given = [operand for operand in operands if operand is not None]
    dtype, first = given[0]
    if op_type == "ConstantOfShape":
        fill = node.attributes["value"].value
        _check_size(list(first))
        return fill.dtype, np.full(list(first), fit(fill.numpy().item(), fill.dtype), object)
    if op_type == "Range":
        counted = range(*(each.elements.item() for each in given))
        if len(counted) > _LARGEST_ARGUMENT or max(map(abs, counted), default=0) >= 2**15:
            raise OverflowError  # Runtimes count in a double, and add in the type.
        return dtype, list(counted)
    if op_type == "Cast":
        to = ir.DataType(node.attributes["to"].as_int())
        return to, _each(lambda element: fit(element, to), first)
    if op_type in OPERATIONS:
        dtype = ir.DataType.BOOL if op_type in COMPARISONS else given[-1].dtype
        operation = OPERATIONS[op_type]
        return dtype, _each(lambda *e: fit(operation(*e), dtype), *(g.elements for g in given))
    if op_type == "ReduceProd":
        if first.ndim != 1 or node.attributes.get_int("noop_with_empty_axes") or not first.size:
            raise ValueError(op_type)
        total = functools.reduce(OPERATIONS["Mul"], first)
        if fit(total, ir.DataType.INT32) != total or isinstance(total, float):
            raise OverflowError  # Runtimes differ on it, and on the order of rounding.
        return dtype, _boxed(total).reshape([1] * node.attributes.get_int("keepdims", 1))
    if op_type == "OneHot":
        return given[2].dtype, _one_hot(node, *(each.elements for each in given))
    moved = _move(node, result, [operand and operand.elements for operand in operands], first)
    return dtype, moved if isinstance(moved, np.ndarray) else _boxed(moved)


def _one_hot(node: ir.Node, places: Elements, depth: Elements, values: Elements) -> Elements:
    """PyTorch's `repeat_interleave` spells its counts so."""
    length, (off, on) = depth.item(), values
    is_plain = isinstance(length, int) and node.attributes.get_int("axis", -1) == -1
    if not is_plain or not all(isinstance(at, int) and 0 <= at < length for at in places.flat):
        raise ValueError(node.op_type)
    _check_size([places.size, length])
    return np.where(places[..., None] == np.arange(length), _boxed(on), _boxed(off))


def _measure(node: ir.Node) -> Elements:
    tensor = node.inputs[0]
    shape = None if tensor is None else facts.shape_of(tensor)
    if tensor is None or shape is None:
        raise ValueError("the rank is unknown")
    if node.op_type == "Size":
        return _boxed(of_dim(symbols.multiply(shape)))
    dims = [d if isinstance(d, int) else Length(tensor, axis) for axis, d in enumerate(shape)]
    return np.array(dims, object)[node.attributes.get_int("start") : node.attributes.get_int("end")]


def _move(
    node: ir.Node, result: ir.Value, operands: Sequence[Elements | None], first: Elements
) -> Any:
    def argument(name: str, position: int) -> list[int] | None:
        if name in node.attributes:
            return list(node.attributes[name].as_ints())
        given = operands[position] if position < len(operands) else None
        if given is not None and not all(isinstance(element, int) for element in given.flat):
            raise ValueError(name)
        return None if given is None else list(given.flat)

    axis = node.attributes.get_int("axis", 0)
    match node.op_type:
        case "Reshape":
            shape = argument("shape", 1) or []
            if min(shape, default=0) < -1:
                raise ValueError(shape)
            copies = not node.attributes.get_int("allowzero")
            return first.reshape(
                [first.shape[k] if copies and not n else n for k, n in enumerate(shape)]
            )
        case "Squeeze":
            axes = argument("axes", 1)
            if axes == [] and 1 in first.shape:
                raise ValueError("runtimes disagree on empty axes")
            return first.squeeze(tuple(axes) if axes else None)
        case "Unsqueeze":
            return np.expand_dims(first, argument("axes", 1) or ())
        case "Transpose":
            return first.transpose(argument("perm", 1))
        case "Expand":
            expanded = np.broadcast_shapes(first.shape, tuple(argument("shape", 1) or ()))
            _check_size(expanded)
            return np.broadcast_to(first, expanded)
        case "Tile":
            repeats = argument("repeats", 1) or []
            _check_size([n * times for n, times in zip(first.shape, repeats, strict=True)])
            return np.tile(first, repeats)
        case "Concat":
            parts = [part for part in operands if part is not None]
            _check_size([sum(part.size for part in parts)])
            return np.concatenate(parts, axis)
        case "Gather":
            indices = np.array(argument("indices", 1), np.int64).reshape(np.shape(operands[1]))  # type: ignore[arg-type]
            _check_size([indices.size, first.size // max(first.shape[axis], 1)])
            return first.take(indices, axis)
        case "Split":
            count = len(node.outputs)
            sizes = argument("split", 1) or [first.shape[axis] // count] * count
            if min(sizes) < 0 or sum(sizes) != first.shape[axis] or len(sizes) != count:
                raise ValueError(sizes)
            index = result.index() or 0
            start = sum(sizes[:index])
            return first.take(np.arange(start, start + sizes[index]), axis)
        case "Slice":
            starts, ends = argument("starts", 1) or [], argument("ends", 2) or []
            axes = argument("axes", 3) or list(range(len(starts)))
            steps = argument("steps", 4) or [1] * len(starts)
            for at, start, end, step in zip(axes, starts, ends, steps, strict=True):
                first = first.take(np.array(sliced(first.shape[at], start, end, step), int), at)
    return first


def sliced(length: int, start: int, end: int, step: int) -> range:
    """Give the positions that Slice takes. Raise ValueError where runtimes disagree."""
    if step < 0 and end in _OPEN_ENDS:
        raise ValueError("onnxruntime reads this end as the axis's beginning")
    start, end = (bound + length if bound < 0 else bound for bound in (start, end))
    if step > 0:
        return range(max(start, 0), min(max(end, 0), length), step)
    return range(min(max(start, 0), length - 1), max(end, -1), step)
