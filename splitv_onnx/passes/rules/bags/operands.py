"""What the nodes before a bag's Loop tell of its rows and its offsets."""

from collections.abc import Hashable

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.symbols import Sum
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.rules.bags import sums
from splitv_onnx.passes.rules.bags.record import Fixed, Offsets, Rows
from splitv_onnx.passes.rules.bags.turn import Element, Turn
from splitv_onnx.spec import Dim


def rows(matrix: ir.Value) -> Rows:
    """Read a matrix as a Gather, perhaps then weighted, and perhaps then cast."""
    whole = sums.unwrapped(matrix)
    (uncast,) = _operands(whole, "Cast") or [whole]
    match _operands(uncast, "Mul"):
        case [plain, column] if facts.rank_of(column) == 2 and facts.dim_of(column, 1) == 1:
            weights = None if _is_ones(column, plain) else column
        case _:
            plain, weights = uncast, None
    if uncast is whole and weights is None:
        whole = plain
        (plain,) = _operands(whole, "Cast") or [whole]
    is_cast = is_op(whole.producer(), "Cast")
    match _operands(plain, "Gather"), plain.producer():
        case [table, ids], ir.Node() as node if not node.attributes.get_int("axis", 0):
            if facts.rank_of(ids) == 1:
                cast = facts.dtype_of(whole) if is_cast else None
                return Rows(table, ids, weights, cast, whole=whole, nodes=(node, uncast.producer()))
    return Rows(whole)


def _operands(value: ir.Value, op_type: str) -> list[ir.Value]:
    node = value.producer()
    inputs = node.inputs if node and is_op(node, op_type) and all(node.inputs) else ()
    return [sums.unwrapped(each) for each in inputs if each]


def _is_ones(column: ir.Value, beside: ir.Value) -> bool:
    if sums.length(column) not in (sums.length(beside), Sum(1)):
        return False
    value = column
    while (node := value.producer()) and is_op(node, "Cast", "Expand", "Reshape", "Unsqueeze"):
        assert node.inputs[0] is not None
        value = node.inputs[0]
    if node and is_op(node, "ConstantOfShape") and "value" in node.attributes:
        return bool(node.attributes["value"].as_tensor().numpy() == 1)
    array = facts.constant_of(value)
    return array is not None and array.size == 1 and bool(array == 1)


def bounds(start: Sum, end: Sum, turns: Sum, of: Rows, outer: Turn) -> Offsets | Fixed | None:
    """Read the bounds of this turn's bag as consecutive offsets, all of which the Loop visits."""
    first, second, count = start.unknown, end.unknown, sums.length(of.listed)
    if not isinstance(first, Element) or not isinstance(second, Element):
        return None
    matrix, is_even = flattened(of.listed), _has_a_weight_each(of)
    if is_even and (length := _even_length(first, second, turns.number, count.number)):
        return Fixed(length, matrix if matrix and facts.dim_of(matrix, 1) == length else None)
    vector = first.vector
    if (first.shift, second) != (0, Element(vector, 1)) or turns != sums.length(vector) - 1:
        return None
    node = vector.producer()
    match node.inputs if node and is_op(node, "Concat") else ():
        case ir.Value() as starts, last if outer.sum(last) == count:
            starts = sums.unwrapped(starts)
            stepped = _stepped(starts, matrix, outer) if is_even and of.ids else None
            return stepped or Offsets(starts, has_end=False)
    return Offsets(vector, has_end=True)


def _has_a_weight_each(of: Rows) -> bool:
    """Tell whether the weights are as many as the ids, unless a dimension's name is belied."""
    if of.weights is None:
        return True
    weights = of.weights
    if is_op(weights.producer(), "Unsqueeze"):
        weights = _operands(weights, "Unsqueeze")[0]
    return _named_length(weights) == _named_length(of.listed)


def _named_length(vector: ir.Value) -> Hashable:
    matrix = flattened(vector)
    dims = (facts.shape_of(matrix) or ()) if matrix else (facts.dim_of(vector, 0),)
    return sums.length(vector) if None in dims else dims


def flattened(vector: ir.Value) -> ir.Value | None:
    """Give the matrix whose elements the vector lists, if there is one."""
    node = sums.unwrapped(vector).producer()
    source = node.inputs[0] if node and sums.flattens(node) else None
    return source if source and facts.rank_of(source) == 2 else None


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
    if first != Sum() or limit is None or step != sums.length(matrix, 1) or length == 0:
        return None
    known = length if isinstance(length, int) else None
    if limit == Sum.of_dim(symbols.multiply([batch, length])):
        return Fixed(known, matrix, nodes=(node,))
    # One exporter takes the batch from whichever input it met first.
    match list(limit.terms), limit.constant:
        case [((symbols.Unknown(name=name) as unknown,), factor)], 0 if factor == known:
            other = on_an_input(symbols.symbol_for(symbols.Product(1, (unknown,))), node)
            return Fixed(known, matrix, other) if other and name == batch else None
    return None


def on_an_input(dim: Dim, near: ir.Node) -> Length | None:
    """Find an input of the node's graph that has this length in every run."""
    for value in near.graph.inputs if near.graph is not None else ():
        for axis, other in enumerate(facts.shape_of(value) or ()):
            if symbols.same(dim, other):
                return Length(value, axis)
    return None
