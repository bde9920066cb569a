"""`ai.splitv::SplitGather`: all of a model's embedding lookups in one node."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.domain import bodies
from splitv_onnx.domain.op import Op, TensorType, list_problem, stored_length
from splitv_onnx.domain.split_gather_body import Bags, Kind, meaning
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.indexing import Cuts, Ids

NAME = "SplitGather"
ID_TYPES = frozenset({ir.DataType.INT32, ir.DataType.INT64, ir.DataType.FLOAT})
TABLE_TYPES = frozenset(
    {ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.UINT8, ir.DataType.INT8}
)
_INPUTS = ("ids", "table", "offsets")
_TYPES = (ID_TYPES, TABLE_TYPES, ID_TYPES - {ir.DataType.FLOAT})
_COLUMNS, _ELEMENTS = range(2**31), range(2**56 + 1)
_LISTS = {
    "kinds": range(len(Kind)),
    "columns": _COLUMNS,
    "lengths": _COLUMNS[1:],
    "offset_columns": _COLUMNS,
    "starts": _ELEMENTS,
    "rows": _ELEMENTS,
    "widths": _COLUMNS[1:],
    "zero_points": range(-128, 256),
}
_ATTRIBUTES = {
    **dict.fromkeys(("axis", "bags"), ir.AttributeType.INT),
    **dict.fromkeys(_LISTS, ir.AttributeType.INTS),
    "scales": ir.AttributeType.FLOATS,
}
_OF_LOOKUP = {  # The list that holds each of a Lookup's members, in their order.
    "columns": "column",
    "starts": "start",
    "rows": "rows",
    "widths": "width",
    "lengths": "length",
    "kinds": "pooling",
    "offset_columns": "offset_column",
    "scales": "scale",
    "zero_points": "zero_point",
}


@dataclasses.dataclass(frozen=True)
class Lookup:
    """A bag of rows from one table, pooled. By default the bag is the one id in `column`."""

    column: int
    start: int
    """The table's first element, in the joined table."""
    rows: int
    width: int
    length: int = 1
    """How many consecutive columns make a bag, in a node without offsets."""
    pooling: Kind = Kind.SUM
    offset_column: int = 0
    scale: float = 1.0
    zero_point: int = 0


@dataclasses.dataclass(frozen=True)
class Dense:
    """Consecutive columns of the ids, passed through as float32."""

    column: int
    width: int = 1


def write(
    b: Builder,
    ids: ir.Value,
    table: ir.Value,
    fields: Sequence[Lookup | Dense],
    *,
    offsets: ir.Value | None = None,
    axis: int = 1,
    has_end: bool = False,
) -> ir.Value:
    """Add a node, and give its float32 output of [batch, sum of widths].

    `ids` and `offsets` are matrices whose `axis` numbers the columns, and `table` is a vector.
    `has_end` says that the offsets also hold the end of the last bag.
    """
    lookups = [
        each if isinstance(each, Lookup) else Lookup(each.column, 0, 0, each.width, 1, Kind.DENSE)
        for each in fields
    ]
    bags = Bags.OFFSETS_AND_END if has_end else Bags.OFFSETS
    if offsets is None:
        bags, offsets = Bags.FIXED, b.constant(np.zeros((1, 1), np.int64), "no_offsets")
    lists: dict[str, Any] = {
        name: [(int if name in _LISTS else float)(getattr(each, member)) for each in lookups]
        for name, member in _OF_LOOKUP.items()
    }
    node = b.node(NAME, [ids, table, offsets], 1, domain=DOMAIN, axis=axis, bags=int(bags), **lists)
    if problem := OP.problem(node):
        raise ValueError(problem)
    types = [(facts.dtype_of(value), facts.shape_of(value)) for value in (ids, table, offsets)]
    facts.remember(node.outputs[0], *_infer(node, types)[0])
    return node.outputs[0]


def _lookups(node: ir.Node) -> list[Lookup]:
    lists = {name: attribute.value for name, attribute in node.attributes.items()}
    lists["kinds"] = map(Kind, lists["kinds"])
    return [Lookup(*each) for each in zip(*map(lists.__getitem__, _OF_LOOKUP), strict=True)]


def _check(node: ir.Node) -> str | None:
    axis, bags = (node.attributes[name].as_int() for name in ("axis", "bags"))
    if axis not in (0, 1) or bags not in list(Bags):
        return "axis must be 0 or 1, and bags 0, 1 or 2"
    if problem := list_problem(node, {**_LISTS, "scales": None}):
        return problem
    dtypes = [facts.dtype_of(value) if value else None for value in node.inputs]
    for name, dtype, allowed in zip(_INPUTS, dtypes, _TYPES, strict=True):
        if dtype is not None and dtype not in allowed:
            return f"{name} cannot be of {dtype.name.lower()}"
    fields, size = _lookups(node), stored_length(node.inputs[1])
    for index, field in enumerate(fields):
        is_dense = field.pooling is Kind.DENSE
        if is_dense and bags != Bags.FIXED:
            return f"field {index} is dense, which a node with offsets cannot hold"
        if field.length != 1 and (is_dense or bags != Bags.FIXED):
            return f"field {index} is no bag of a fixed length, so its length must be 1"
        if not is_dense and not field.rows:
            return f"field {index} has a table of no rows"
        if not is_dense and size is not None and field.start + field.rows * field.width > size:
            return f"field {index} reads past the end of the table"
        if not is_dense and not _suits(field, dtypes[1]):
            return f"field {index} has a scale or a zero point that the table's type cannot have"
    return "every field is dense" if all(f.pooling is Kind.DENSE for f in fields) else None


def _suits(field: Lookup, table: ir.DataType | None) -> bool:
    if table is None:
        return True
    if table.is_floating_point():
        return (field.scale, field.zero_point) == (1, 0)
    return int(table.min) <= field.zero_point <= int(table.max)


def _infer(node: ir.Node, inputs: Sequence[TensorType]) -> list[TensorType]:
    axis, bags = (node.attributes[name].as_int() for name in ("axis", "bags"))
    _, shape = inputs[0 if bags == Bags.FIXED else 2]
    batch = shape[1 - axis] if shape is not None and len(shape) == 2 else None
    if bags == Bags.OFFSETS_AND_END:
        batch = batch - 1 if isinstance(batch, int) and batch else None
    return [(ir.DataType.FLOAT, (batch, sum(node.attributes["widths"].as_ints())))]


def _is_exact(node: ir.Node) -> bool:
    """Only the order of a sum's additions is free."""
    if OP.problem(node):
        return False
    is_fixed = node.attributes["bags"].as_int() == Bags.FIXED
    return all(f.pooling is Kind.MAX or (is_fixed and f.length == 1) for f in _lookups(node))


def _ids(node: ir.Node) -> Iterator[Ids]:
    fewest: dict[int, int] = {}
    for field in (field for field in _lookups(node) if field.pooling is not Kind.DENSE):
        for column in range(field.column, field.column + field.length):
            fewest[column] = min(field.rows, fewest.get(column, field.rows))
    rows = tuple(fewest.get(column, 0) for column in range(max(fewest) + 1))
    if ids := node.inputs[0]:
        yield Ids(ids, rows, node.attributes["axis"].as_int())


def _offsets(node: ir.Node) -> Iterator[Cuts]:
    (ids, _, offsets), axis = node.inputs, node.attributes["axis"].as_int()
    if ids and offsets and node.attributes["bags"].as_int() != Bags.FIXED:
        yield Cuts(offsets, Length(ids, 1 - axis), starts_a_bag=True, column_axis=axis)


OP = Op(
    NAME,
    inputs=_INPUTS,
    attributes=_ATTRIBUTES,
    infer=_infer,
    fallback=lambda _, opset: [bodies.make_function(NAME, _INPUTS, _ATTRIBUTES, meaning, opset)],
    is_exact=_is_exact,
    oldest_opset=bodies.OLDEST_OPSET,
    check=_check,
    meaning=meaning,
    moves_data=True,
    table_input=_INPUTS.index("table"),
    ids=_ids,
    offsets=_offsets,
)
