"""Which requests a node may refuse, beyond what the shapes of its inputs already prove.

Only the inputs' facts may be asked: those of a node's outputs assume that it has run.
"""

import itertools
from collections.abc import Callable, Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.folding import Folder
from splitv_onnx.graph.guards import Condition, Equal
from splitv_onnx.graph.integers import constant_integers, dims_in
from splitv_onnx.graph.ml import EXTRACTOR, is_ml_op
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.graph.walking import is_op
from splitv_onnx.spec import Dim, Shape

Operands = Sequence[ir.Value]


def conditions_of(node: ir.Node) -> list[Condition] | None:
    """Give what must hold for a node to run, or None if that cannot be put so."""
    operands = list(filter(None, node.inputs))
    if is_ml_op(node, EXTRACTOR):
        return [] if _extract(operands) else None
    if node.domain or any(attribute.is_ref() for attribute in node.attributes.values()):
        return None
    if is_op(node, "Concat"):
        return equal_beside(operands, node.attributes.get_int("axis", 1))
    always_runs = _ALWAYS_RUNS.get(node.op_type)
    return [] if always_runs and always_runs(node, operands) else None


def equal_beside(values: Operands, axis: int) -> list[Condition] | None:
    """Give what must hold for the values to have one shape, but for that axis."""
    ranks = set(map(facts.rank_of, values))
    if len(values) < 2 or len(ranks) > 1 or not (rank := ranks.pop()):
        return [] if len(values) < 2 else None
    conditions: list[Condition] = []
    for at in (at for at in range(rank) if at != axis % rank):
        first, *others = {Length(v, at).as_sum(): Length(v, at) for v in values}.values()
        conditions += [Equal(first, other) for other in others]
    return conditions


def _broadcast(shapes: Sequence[Shape | None]) -> bool:
    if None in shapes:
        return sum(shape != () for shape in shapes) <= 1
    backwards = (reversed(shape or ()) for shape in shapes)
    for dims in itertools.zip_longest(*backwards, fillvalue=1):
        first, *others = [dim for dim in dims if dim != 1] or [1]
        if not all(symbols.same(first, other) for other in others):
            return False
    return True


def _elementwise(node: ir.Node, operands: Operands) -> bool:
    dtype = facts.dtype_of(operands[0])
    if is_op(node, "Div", "Mod") and not (dtype and dtype.is_floating_point()):
        divisors = constant_integers(operands[-1])
        if divisors is None or not divisors.all():
            return False
    if is_op(node, "Clip") and any(facts.shape_of(v) not in ((), (1,)) for v in operands[1:]):
        return False
    return _broadcast(list(map(facts.shape_of, operands)))


def _cast(node: ir.Node, operands: Operands) -> bool:
    """Text may not spell a number."""
    return facts.dtype_of(operands[0]) not in (None, ir.DataType.STRING)


def _has_constant_arguments(node: ir.Node, operands: Operands) -> bool:
    return all(constant_integers(value) is not None for value in operands[1:])


def _squeeze(node: ir.Node, operands: Operands) -> bool:
    axes = dims_in(operands[1]) if operands[1:] else node.attributes.get_ints("axes", ())
    return axes is not None and all(
        isinstance(axis, int) and facts.dim_of(operands[0], axis) == 1 for axis in axes
    )


def _reshape(node: ir.Node, operands: Operands) -> bool:
    source, target = facts.shape_of(operands[0]), dims_in(operands[-1])
    if source is None or target is None or len(operands) < 2:
        return False
    copies = not node.attributes.get_int("allowzero")
    lengths: list[Dim] = []
    for axis, dim in enumerate(target):
        if dim == 0 and copies:
            lengths.append(source[axis] if axis < len(source) else None)
        elif dim != -1:
            lengths.append(dim)
    size, given = symbols.multiply(source), symbols.multiply(lengths)
    return symbols.divide(size, given) is not None if -1 in target else symbols.same(size, given)


def is_shape(value: ir.Value) -> bool:
    dims = dims_in(value)
    return dims is not None and all(isinstance(d, str) or (d is not None and d >= 0) for d in dims)


def _expand(node: ir.Node, operands: Operands) -> bool:
    return is_shape(operands[1]) and _broadcast([facts.shape_of(operands[0]), dims_in(operands[1])])


def _gather(node: ir.Node, operands: Operands) -> bool:
    length = facts.dim_of(operands[0], node.attributes.get_int("axis", 0))
    ids = constant_integers(operands[1])
    return (
        isinstance(length, int) and ids is not None and all(-length <= k < length for k in ids.flat)
    )


def _extract(operands: Operands) -> bool:
    length, ids = facts.dim_of(operands[0], -1), constant_integers(operands[-1])
    if not isinstance(length, int) or ids is None or not ids.size:
        return False
    return all(0 <= k < length for k in ids.flat)


def _slice(node: ir.Node, operands: Operands) -> bool:
    """Any bounds are clamped."""
    bounds, others = operands[1:3], operands[3:]
    are_listed = all(Folder().fold(value) is not None for value in bounds)
    return are_listed and all(constant_integers(value) is not None for value in others)


def _range(node: ir.Node, operands: Operands) -> bool:
    step = constant_integers(operands[2])
    return step is not None and bool(step.all())


def _one_hot(node: ir.Node, operands: Operands) -> bool:
    depth = constant_integers(operands[1])
    is_deep = depth is not None and depth.size == 1 and depth.item() > 0
    return is_deep and facts.shape_of(operands[2]) == (2,)


def _product(node: ir.Node, operands: Operands) -> bool:
    left, right, *bias = map(facts.shape_of, operands)
    if not left or not right:
        return False
    inner = left[-1 - node.attributes.get_int("transA", 0)]
    is_flipped = node.attributes.get_int("transB", 0)
    across = right[-1 if len(right) == 1 or is_flipped else -2]
    has_plain_bias = all(each is not None and _is_static(each) and len(each) < 2 for each in bias)
    return symbols.same(inner, across) and has_plain_bias and _broadcast([left[:-2], right[:-2]])


def _layer(node: ir.Node, operands: Operands) -> bool:
    """With only its batch dynamic, a layer that runs once runs always."""
    data, *weights = map(facts.shape_of, operands)
    return bool(data) and all(map(_is_static, [(data or ())[1:], *weights]))


def _is_static(shape: Shape | None) -> bool:
    return shape is not None and all(isinstance(dim, int) for dim in shape)


_BROADCASTS = ops_with(Trait.ELEMENTWISE | Trait.LOGICAL | Trait.UNEVEN)
_ALWAYS_RUNS: dict[str, Callable[[ir.Node, Operands], bool]] = {
    **dict.fromkeys(_BROADCASTS, _elementwise),
    **dict.fromkeys(("Cast", "CastLike"), _cast),
    **dict.fromkeys(("Constant", "Flatten", "Identity", "Shape", "Size"), lambda *_: True),
    **dict.fromkeys(("LogSoftmax", "Softmax", "Transpose"), lambda *_: True),
    **dict.fromkeys((*ops_with(Trait.REDUCES), "Tile", "Unsqueeze"), _has_constant_arguments),
    **dict.fromkeys((*ops_with(Trait.POOLS), "BatchNormalization", "Conv"), _layer),
    **dict.fromkeys(("Gemm", "MatMul"), _product),
    "ConstantOfShape": lambda _, operands: is_shape(operands[0]),
    "Expand": _expand,
    "Gather": _gather,
    "LayerNormalization": _layer,
    "OneHot": _one_hot,
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": _squeeze,
}
"""Tells whether a node runs on all that its inputs can be. An op that is absent may refuse."""
