"""What is known of a value before the model runs: its type, its shape, its constant.

`shape_of`, `dim_of`, `rank_of` and `dtype_of` give only what holds in every run that succeeds.
A declared shape comes from one trace, and only the `declared_` functions give it.
"""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.files.external import refuse_foreign_path
from splitv_onnx.graph.symbols import INVENTED, same
from splitv_onnx.graph.walking import is_op, subgraphs
from splitv_onnx.spec import Dim, Shape
from splitv_onnx.text import one_line

TensorType = tuple[ir.DataType | None, Shape | None]

_INFERRED = "splitv.inferred"
_MEMBERS = "splitv.members"


def remember(value: ir.Value, dtype: ir.DataType | None, shape: Shape | None) -> None:
    """Note what inference found, leaving the model's own declarations as they are."""
    value.meta[_INFERRED] = (dtype, shape)


def forget(value: ir.Value) -> None:
    meta = value.meta.data
    meta.pop(_INFERRED, None)
    meta.pop(_MEMBERS, None)


@contextlib.contextmanager
def preserved(values: Iterable[ir.Value]) -> Iterator[None]:
    """Put the values' facts back afterwards."""
    saved = [(value.meta.data, dict(value.meta.data)) for value in values]
    try:
        yield
    finally:
        for meta, before in saved:
            meta.clear()
            meta.update(before)


def remember_members(sequence: ir.Value, members: TensorType) -> None:
    sequence.meta[_MEMBERS] = members


def members_of(value: ir.Value) -> TensorType | None:
    """Give what all the tensors of a sequence have in common, or None if it is no sequence."""
    members: TensorType | None = value.meta.data.get(_MEMBERS)
    if members is None and isinstance(value.type, ir.SequenceType):
        return value.dtype, None
    return members


def declared_shape(value: ir.Value) -> Shape | None:
    return declared_dims(value) if isinstance(value.type, ir.TensorType | None) else None


def declared_dims(value: ir.Value) -> Shape | None:
    """Give the shape of the tensor, or of those that a sequence or an optional holds."""
    if value.shape is None:
        return None
    # Some exporters write -1 for a dynamic dimension.
    return tuple(
        (dim if dim >= 0 else None) if isinstance(dim, int) else dim.value or None
        for dim in value.shape
    )


def type_of(value: ir.Value) -> TensorType:
    inferred: TensorType | None = value.meta.data.get(_INFERRED)
    if inferred is not None and inferred[0]:
        return inferred
    stored = stored_tensor(value)
    if stored is not None:
        return stored.dtype, tuple(stored.shape.numpy())
    # Unlike a shape, a declared element type is checked when the model is loaded.
    dtype = value.dtype if isinstance(value.type, ir.TensorType) else None
    return dtype or None, inferred and inferred[1]


def shape_of(value: ir.Value) -> Shape | None:
    return type_of(value)[1]


def dtype_of(value: ir.Value) -> ir.DataType | None:
    return type_of(value)[0]


def rank_of(value: ir.Value) -> int | None:
    shape = shape_of(value)
    return None if shape is None else len(shape)


def dim_of(value: ir.Value, axis: int) -> Dim:
    shape = shape_of(value)
    return shape[axis] if shape is not None and -len(shape) <= axis < len(shape) else None


def same_dim(one: ir.Value, axis: int, other: ir.Value, other_axis: int) -> bool:
    """Tell whether two dimensions are equal in every run. `==` only compares their names."""
    if one is other and front_axis(one, axis) == front_axis(other, other_axis):
        return True
    return same(dim_of(one, axis), dim_of(other, other_axis))


def same_shape(one: ir.Value, other: ir.Value) -> bool:
    first, second = shape_of(one), shape_of(other)
    if first is None or second is None or len(first) != len(second):
        return one is other
    return all(map(same, first, second))


def front_axis(value: ir.Value, axis: int) -> int:
    """Count the axis from the front if the rank is known, so that equal axes compare equal."""
    rank = rank_of(value)
    return axis + rank if rank is not None and -rank <= axis < 0 else axis


def declare(value: ir.Value) -> None:
    """Write what is known of a value into its value_info. A graph's outputs stay as declared."""
    dtype, shape = dtype_of(value), storable_shape(value)
    if dtype is None or value.is_graph_output():
        return
    value.dtype = dtype
    if shape is None:
        return
    declared = declared_shape(value)
    if declared is None or len(declared) != len(shape):
        declared = (None,) * len(shape)
    dims = tuple(
        old if not isinstance(dim, int) and _may_stay(old, value) else dim
        for dim, old in zip(shape, declared, strict=True)
    )
    if dims != declared_shape(value):
        value.shape = ir.Shape(dims)


def _may_stay(declared: Dim, value: ir.Value) -> bool:
    """Beside a dynamic input, an unproven number is likely that of the traced example."""
    if not isinstance(declared, int):
        return declared is not None
    inputs = value.graph.inputs if value.graph is not None else ()
    return all(isinstance(dim, int) for each in inputs for dim in declared_dims(each) or ())


def undeclare_doubtful(values: Iterable[ir.Value]) -> None:
    """Drop the declared lengths, here and upstream, that inference does not confirm.

    onnxruntime folds a Shape node from declarations, stale or not.
    """
    waiting = list(values)
    seen = set(waiting)
    while waiting:
        value = waiting.pop()
        node, declared, known = value.producer(), declared_shape(value), storable_shape(value)
        if node is None:
            continue
        if declared:
            if known is None or len(known) != len(declared):
                known = (None,) * len(declared)
            pairs = zip(declared, known, strict=True)
            dims = tuple(new if isinstance(old, int) else old for old, new in pairs)
            if dims != declared:
                value.shape = ir.Shape(dims)
        # An If or a Loop is inferred from what its bodies declare.
        results = [output for _, body in subgraphs(node) for output in body.outputs]
        fresh = {*filter(None, node.inputs), *results} - seen
        seen |= fresh
        waiting.extend(fresh)


def storable_shape(value: ir.Value) -> Shape | None:
    shape = shape_of(value)
    return shape and tuple(
        dim if not isinstance(dim, str) else None if dim.startswith(INVENTED) else str(dim)
        for dim in shape
    )


def stored_tensor(value: ir.Value) -> ir.TensorProtocol | None:
    """Give the value's initializer or Constant, unless a caller may override it."""
    node = value.producer()
    if node is None:
        return None if value.is_graph_input() else value.const_value
    if not is_op(node, "Constant") or len(node.attributes) != 1:
        return None
    ((name, attribute),) = node.attributes.items()
    if attribute.is_ref():
        return None
    if name == "value" and attribute.type == ir.AttributeType.TENSOR:
        tensor: ir.TensorProtocol = attribute.value  # as_tensor checks a protocol, which is slow.
        return tensor
    if name in ("value_int", "value_ints"):
        return ir.tensor(attribute.value, dtype=ir.DataType.INT64)
    if name in ("value_float", "value_floats"):
        return ir.tensor(attribute.value, dtype=ir.DataType.FLOAT)
    return None


def is_out_of_reach(tensor: ir.TensorProtocol | None) -> bool:
    """Tell whether the tensor is external data in an unknown folder."""
    return (
        isinstance(tensor, ir.ExternalTensor)
        and not tensor.base_dir
        and not Path(tensor.location).is_absolute()
    )


def constant_of(value: ir.Value | None) -> npt.NDArray[Any] | None:
    tensor = None if value is None else stored_tensor(value)
    if value is None or tensor is None or is_out_of_reach(tensor):
        return None
    if isinstance(tensor, ir.ExternalTensor):
        refuse_foreign_path(value.name, Path(tensor.location))
    try:
        return tensor.numpy()
    except (AssertionError, OSError, TypeError, ValueError) as error:
        raise ModelError(f"tensor '{value.name}' cannot be read: {one_line(error)}") from error
