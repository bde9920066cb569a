"""One node as a shape rule sees it, and the ways in which shapes combine."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.elements import Element, as_dim
from splitv_onnx.graph.facts import TensorType
from splitv_onnx.graph.folding import Folder
from splitv_onnx.spec import Dim, Shape

NOTHING: TensorType = (None, None)
_LARGEST_RANK = 64


class Unproven(Exception):
    """Nothing follows for the outputs' shapes, or the node would fail."""


class Operands:
    def __init__(
        self, node: ir.Node, opset: int, attributes: Mapping[str, ir.Attr], folder: Folder
    ) -> None:
        self.node = node
        self.opset = opset
        self.attributes = attributes
        """The node's own, with those of a function's caller filled in."""
        self.folder = folder
        self.types = [NOTHING if value is None else facts.type_of(value) for value in node.inputs]

    def get(self, name: str, default: Any = None) -> Any:
        attribute = self.attributes.get(name)
        return default if attribute is None else attribute.value

    def has(self, position: int) -> bool:
        return position < len(self.types) and self.node.inputs[position] is not None

    def shape(self, position: int = 0) -> Shape:
        shape = self.types[position][1]
        if shape is None:
            raise Unproven
        return shape

    def elements(self, position: int, attribute: str = "") -> list[Element] | None:
        """Give what is known of each element of an argument, or None if it is left out."""
        if attribute in self.attributes:
            return list(self.get(attribute))
        if not self.has(position):
            return None
        folded = self.folder.fold(self.node.inputs[position])
        if folded is None:
            raise Unproven
        return list(folded.elements.flat)

    def integers(self, position: int, attribute: str = "") -> list[int] | None:
        elements = self.elements(position, attribute)
        numbers = [element for element in elements or () if isinstance(element, int)]
        if len(numbers) != len(elements or ()):
            raise Unproven
        return None if elements is None else numbers

    def dims(self, position: int) -> Shape:
        """Read an argument that is a shape."""
        elements = self.elements(position)
        if elements is None or len(elements) > _LARGEST_RANK:
            raise Unproven
        return tuple(map(as_dim, elements))


def front(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Unproven
    return axis % rank


def broadcast(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(broadcast_dim(dims) for dims in zip(*padded, strict=True))


def broadcast_dim(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        if dim == 1 or symbols.same(dim, result):
            continue
        if isinstance(dim, int) and isinstance(result, int) and result != 1:
            raise Unproven
        if result == 1 or isinstance(dim, int):
            result = dim
        elif not isinstance(result, int):
            # Either may be 1, so this is a length of its own. It can keep a name that both have.
            result = str(dim) if dim is not None and dim == result else None
    return result


def common(types: Sequence[TensorType]) -> TensorType:
    """Give what holds of a value that may have any of these types."""
    dtype, shape = types[0]
    for other_dtype, other in types[1:]:
        dtype = dtype if dtype == other_dtype else None
        if shape is None or other is None or len(shape) != len(other):
            shape = None
        else:
            pairs = zip(shape, other, strict=True)
            shape = tuple(one if symbols.same(one, two) else None for one, two in pairs)
    return dtype, shape


def rank_only(shape: Shape | None) -> Shape | None:
    return shape and (None,) * len(shape)
