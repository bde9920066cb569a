"""What the nodes before a bag's Loop tell of its rows and its offsets."""

import dataclasses

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.symbols import Sum
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.rules.bags import sums
from splitv_onnx.passes.rules.bags.record import Fixed, Offsets, Rows
from splitv_onnx.passes.rules.bags.turn import Element, Turn


def rows(matrix: ir.Value) -> Rows:
    """Read a matrix as a lookup, if it is one."""
    matrix = sums.unwrapped(matrix)
    node = matrix.producer()
    if node is None or node.domain or not all(node.inputs):
        return Rows(matrix)
    match node.op_type, *node.inputs:
        case "Gather", ir.Value() as table, ir.Value() as ids if facts.rank_of(ids) == 1:
            if node.attributes.get_int("axis", 0) == 0:
                return Rows(table, ids)
        case "Cast", ir.Value() as source if (found := rows(source)).ids and not found.cast:
            return dataclasses.replace(found, cast=facts.dtype_of(matrix))
        case "Mul", ir.Value() as source, ir.Value() as column:
            found = rows(source)
            is_plain = found.ids and not found.weights and not found.cast
            if is_plain and facts.rank_of(column) == 2 and facts.dim_of(column, 1) == 1:
                if _is_ones(column) and sums.length(column) in (sums.length(source), Sum(1)):
                    return found
                return dataclasses.replace(found, weights=column)
    return Rows(matrix)


def _is_ones(value: ir.Value) -> bool:
    while (node := value.producer()) and is_op(node, "Cast", "Expand", "Reshape", "Unsqueeze"):
        assert node.inputs[0] is not None
        value = node.inputs[0]
    if node and is_op(node, "ConstantOfShape") and "value" in node.attributes:
        return bool(node.attributes["value"].as_tensor().numpy() == 1)
    array = facts.constant_of(value)
    return array is not None and bool((array == 1).all())


def bounds(start: Sum, end: Sum, turns: Sum, of: Rows, outer: Turn) -> Offsets | Fixed | None:
    """Read the bounds of this turn's bag as consecutive offsets, all of which the Loop visits."""
    first, second, count = start.unknown, end.unknown, sums.length(of.listed)
    if not isinstance(first, Element) or not isinstance(second, Element):
        return None
    matrix = flattened(of.listed)
    if length := _even_length(first, second, turns.number, count.number):
        return Fixed(length, matrix if matrix and facts.dim_of(matrix, 1) == length else None)
    vector = first.vector
    if (first.shift, second) != (0, Element(vector, 1)) or turns != sums.length(vector) - 1:
        return None
    node = vector.producer()
    match node.inputs if node and is_op(node, "Concat") else ():
        case ir.Value() as starts, last if outer.sum(last) == count:
            starts = sums.unwrapped(starts)
            return _stepped(starts, matrix, outer) or Offsets(starts, has_end=False)
    return Offsets(vector, has_end=True)


def flattened(vector: ir.Value) -> ir.Value | None:
    """Give the matrix whose elements the vector lists, if there is one."""
    node = sums.unwrapped(vector).producer()
    source = node.inputs[0] if node and is_op(node, "Reshape") else None
    return source if source and (facts.rank_of(source), facts.rank_of(vector)) == (2, 1) else None


def _even_length(first: Element, second: Element, turns: int | None, count: int | None) -> int:
    """Give the length of constant bags that share all the rows evenly, or 0."""
    if not turns or not count or count % turns:
        return 0
    length = count // turns
    for element, offset in ((first, 0), (second, length)):
        listed = (sums.numbers(element.vector) or [])[element.shift :][:turns]
        if listed != list(range(offset, offset + count, length)):
            return 0
    return length


def _stepped(starts: ir.Value, matrix: ir.Value | None, outer: Turn) -> Fixed | None:
    """Read `Range(0, rows * length, length)` over a matrix of [rows, length]."""
    node = starts.producer()
    if node is None or not is_op(node, "Range") or matrix is None:
        return None
    first, limit, step = map(outer.sum, node.inputs)
    batch, length = facts.dim_of(matrix, 0), facts.dim_of(matrix, 1)
    if first != Sum() or limit is None or step != sums.length(matrix, 1):
        return None
    known = length if isinstance(length, int) else None
    if limit == Sum.of_dim(symbols.multiply([batch, length])):
        return Fixed(known, matrix)
    # One exporter takes the batch from whichever input it met first.
    match list(limit.terms), limit.constant:
        case [((symbols.Unknown(name=name),), factor)], 0 if (name, factor) == (batch, known):
            return Fixed(known, matrix, trusts_names=True)
    return None
