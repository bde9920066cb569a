"""Finding a sum of looked-up rows under a mask, however that is cast, negated and shaped."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.graph import facts, joined, symbols
from splitv_onnx.graph.evaluation import compute
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.rules.bags import sums
from splitv_onnx.spec import Shape

Array = npt.NDArray[Any]
_TYPES = (ir.DataType.FLOAT, ir.DataType.DOUBLE)
_LONGEST_CHAIN = 12
_OPSET = 18
"""The ops that are worked out here mean the same at every opset."""


@dataclasses.dataclass(frozen=True)
class MaskedSum:
    root: ir.Node
    product: ir.Node
    """The Mul, the Where, or the MatMul that is the root too."""
    gather: ir.Node
    axis: int
    """The last of the ids, which is summed."""
    mask: ir.Value
    """Of 0 and 1, with the axes of the ids and one more, of length 1."""
    hides_where: bool | None
    """For a Where, the condition under which it leaves a row out."""

    def lookup(self) -> tuple[ir.Value, ir.Value]:
        table, ids = self.gather.inputs
        assert table is not None and ids is not None
        return table, ids

    def hidden_row(self) -> int | None:
        """Give the row that all hidden ids name, if the mask compares them with one number."""
        (table, ids), is_inverted = self.lookup(), bool(self.hides_where)
        *steps, flags = _origins(self.mask)
        is_inverted ^= sum(is_op(step.producer(), "Not") for step in steps) % 2 == 1
        node, shape = flags.producer(), facts.shape_of(ids) or ()
        at = self.axis if self.root is self.product else self.axis + 1
        if not _is_shaped(self.mask, (*shape[:at], 1, *shape[at:])):
            return None
        if not (node and is_op(node, "Equal") and is_inverted and node.inputs[0]):
            return None
        reshaped = _origins(node.inputs[0], through=("Concat",))
        tested = next((each for each in reshaped if _is_shaped(each, shape)), None)
        if tested is None:
            return None
        id_ = _evaluated(ids, {tested: _number_in(node.inputs[1])}, _LONGEST_CHAIN)
        rows = facts.dim_of(table, 0)
        if id_ is None or not isinstance(rows, int):
            return None
        return int(id_) if -rows <= int(id_) < rows else None


def read(root: ir.Node) -> MaskedSum | None:
    data = root.inputs[0] if root.inputs else None
    product = root if is_op(root, "MatMul") else data and sole_reader(data) and data.producer()
    for rows, mask, hides_where in _operands(product, root) if product else ():
        gather, shape = rows.producer(), facts.shape_of(rows)
        if not (product and gather and shape and sole_reader(rows) and _is_lookup(gather)):
            continue
        axis, mask = len(shape) - 2, _before_expand(mask, shape)
        if product is root:
            fits = facts.dim_of(mask, -2) == 1 and facts.same_dim(mask, -1, rows, -2)
        else:
            fits = facts.dim_of(mask, -1) == 1 and _sums(root, rows, axis)
        is_flag = facts.dtype_of(_origins(mask)[-1]) == ir.DataType.BOOL
        if fits and is_flag and axis > 0 and facts.rank_of(mask) == len(shape):
            return MaskedSum(root, product, gather, axis, mask, hides_where)
    return None


def _operands(product: ir.Node, root: ir.Node) -> Iterator[tuple[ir.Value, ir.Value, bool | None]]:
    """Yield what could be the rows and their mask."""
    match (product.op_type, *product.inputs) if not product.domain else ():
        case "MatMul", ir.Value() as mask, ir.Value() as rows if product is root:
            yield rows, mask, None
        case "Mul", ir.Value() as one, ir.Value() as other:
            yield from ((one, other, None), (other, one, None))
        case "Where", ir.Value() as mask, ir.Value() as one, ir.Value() as other:
            for rows, filler, hides_where in ((other, one, True), (one, other, False)):
                if _number_in(filler) == 0:
                    yield rows, mask, hides_where


def _is_lookup(node: ir.Node) -> bool:
    table = node.inputs[0] if is_op(node, "Gather") and _is_plain(node) else None
    stored = facts.stored_tensor(table) if table else None
    return (
        stored is not None
        and joined.can_join(stored)
        and (len(stored.shape), node.attributes.get_int("axis", 0)) == (2, 0)
        and stored.dtype in _TYPES
    )


def _sums(node: ir.Node, operand: ir.Value, axis: int) -> bool:
    axes = sums.axes_of(node) if is_op(node, "ReduceSum") and _is_plain(node) else None
    return [facts.front_axis(operand, each) for each in axes or ()] == [axis]


def _is_plain(node: ir.Node) -> bool:
    return not any(attribute.is_ref() for attribute in node.attributes.values())


def _is_shaped(value: ir.Value, shape: Shape) -> bool:
    found = facts.shape_of(value)
    return found is not None and len(found) == len(shape) and all(map(symbols.same, found, shape))


def _number_in(value: ir.Value | None) -> Array | None:
    """Give a constant of one element, which adds no axis to a matrix."""
    stored = facts.stored_tensor(value) if value else None
    is_single = stored is not None and stored.size == 1 and len(stored.shape) <= 2
    array = facts.constant_of(value) if is_single else None
    return None if array is None else array.reshape(())


def _before_expand(mask: ir.Value, shape: Shape) -> ir.Value:
    """Look through an Expand to the shape of the rows, which the product would do anyway."""
    value = mask
    while _is_shaped(value, shape) and (node := value.producer()) and is_op(node, "Cast", "Expand"):
        assert node.inputs[0] is not None
        value = node.inputs[0]
        if node.op_type == "Expand":
            return value
    return mask


def _origins(
    value: ir.Value, through: tuple[str, ...] = ("Cast", "Concat", "Not")
) -> list[ir.Value]:
    """Give the value, and those from which it follows element by element, in the same order."""
    values = [value]
    while (node := values[-1].producer()) and node.inputs and (source := node.inputs[0]):
        is_step = is_op(node, *through) and len(node.inputs) == 1
        is_flag = facts.dtype_of(values[-1]) == ir.DataType.BOOL
        # A Cast of a number to a flag is where a mask starts.
        is_test = is_flag and facts.dtype_of(source) != ir.DataType.BOOL
        if is_test or not (is_step or has_trait(node, Trait.RESHAPES)):
            break
        values.append(source)
    return values


def _evaluated(value: ir.Value, known: dict[ir.Value, Array | None], depth: int) -> Array | None:
    """Work out an element of a tensor that follows, element by element, from the known ones."""
    if value not in known:
        known[value], node = _number_in(value), value.producer()
        is_exact = has_trait(node, Trait.BINARY | Trait.LOGICAL) or is_op(node, "Cast", "Not")
        if node and is_exact and depth and _is_plain(node):
            operands = [_evaluated(each, known, depth - 1) for each in node.inputs if each]
            if all(each is not None for each in operands):
                known[value] = compute(ir.serde.serialize_node(node), operands, _OPSET)
    return known[value]
