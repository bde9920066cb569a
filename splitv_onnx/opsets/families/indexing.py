"""Gathering, scattering, and choosing elements."""

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.opsets.arguments import from_the_front, positions, refusing, to_inputs
from splitv_onnx.opsets.site import CannotMove, Moves, Site


def _gather_without_batch(s: Site) -> None:
    """Each index gets its own place in the batch put before it."""
    count = s.pop("batch_dims", 0)
    if count:
        b, indices, rank = s.b, s.operand(1), s.rank(1)
        shape = b.op("Concat", b.op("Shape", indices, end=-1), b.integers([1]), axis=0)
        places = [b.op("Expand", positions(s, indices, axis, rank), shape) for axis in range(count)]
        s.set_input(1, b.op("Concat", *places, indices, axis=-1))


def _gather_from_the_front(s: Site) -> None:
    from_the_front("axis")(s)
    length, indices = facts.dim_of(s.data, s.get("axis", 0)), s.known(1)
    if isinstance(length, int) and indices is not None and (indices < 0).any():
        s.set_input(1, s.b.constant(indices + (indices < 0).astype(indices.dtype) * length))


def _scatter_up(s: Site) -> None:
    s.node.op_type = "ScatterElements"


def _scatter_down(s: Site) -> None:
    from_the_front("axis")(s)
    s.node.op_type = "Scatter"


def _one_hot_from_the_front(s: Site) -> None:
    if s.get("axis", -1) != -1:
        from_the_front("axis", new_axes=True)(s)


def _top_from_the_front(s: Site) -> None:
    if s.get("axis", -1) != -1:
        from_the_front("axis")(s)


def _top_with_attribute(s: Site) -> None:
    count = int(s.constant(1, "k").item())
    if count < 1:
        raise CannotMove("there its k is at least 1")
    s.set("k", count)
    s.set_input(1, None)


def _triangle(s: Site) -> None:
    b, dtype, rank = s.b, s.dtype(), s.rank()
    if rank < 2:
        raise CannotMove("its input is no matrix")
    rows, columns = (positions(s, s.data, axis, rank) for axis in (rank - 2, rank - 1))
    above = b.op("Sub", columns, rows)
    is_cut = b.op("Less" if s.get("upper", 1) else "Greater", above, s.input(1) or b.integers(0))
    if dtype == ir.DataType.BOOL:
        return s.become("And", s.data, b.op("Not", is_cut))
    return s.become("Where", is_cut, s.number(0, dtype), s.data)


UP: Moves = {("Scatter", 11): _scatter_up, ("TopK", 10): to_inputs("k")}
DOWN: Moves = {
    ("Compress", 11): from_the_front("axis"),
    ("Gather", 11): _gather_from_the_front,
    ("GatherND", 12): _gather_without_batch,
    ("OneHot", 11): _one_hot_from_the_front,
    ("ScatterElements", 11): _scatter_down,
    ("ScatterElements", 18): refusing("reduction", "max", "min"),
    ("ScatterND", 18): refusing("reduction", "max", "min"),
    ("TopK", 10): _top_with_attribute,
    ("TopK", 11): _top_from_the_front,
    ("Trilu", 14): _triangle,
}
