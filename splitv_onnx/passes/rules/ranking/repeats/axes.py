"""The table of ops: along which axes each one treats every position alike, and apart.

An entry labels such axes as an Einsum does. Axes with one label run side by side, and None marks
an axis that the op mixes or picks from. An op with no entry needs its inputs in full.
"""

import dataclasses
from collections.abc import Callable, Collection, Hashable, Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts, guards
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.graph.walking import is_op, producer_of
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.shapes.einsum import read_equation

Labels = Sequence[Hashable]

_ML = "ai.onnx.ml"
_SOFTMAX_BY_AXIS_OPSET = 13
_OPEN_END = 2**31 - 1
RECURRENT = ("GRU", "LSTM")


@dataclasses.dataclass(frozen=True)
class Axes:
    inputs: Sequence[Labels]
    """Inputs after these have no such axes."""
    outputs: Sequence[Labels]
    broadcasts: Collection[int] = ()
    """The inputs in which a length of 1 stands for any."""


def axes_of(node: ir.Node, context: Context) -> Axes | None:
    if any(value and facts.rank_of(value) is None for value in node.inputs):
        return None
    if any(value.name and facts.rank_of(value) is None for value in node.outputs):
        return None
    if split := context.split(node):
        return _all_but(node, [split.axis])
    if node.domain == _ML and node.op_type in ("CategoryMapper", "LabelEncoder"):
        return _all_but(node, [])
    entry = None if node.domain else _TABLE.get(node.op_type)
    return entry(node, context.opset(node)) if entry else None


def _rank(value: ir.Value | None) -> int:
    return (value and facts.rank_of(value)) or 0


def listed(node: ir.Node, name: str, position: int) -> list[int] | None:
    """Read axes from the attribute or the input, whichever this opset has."""
    if not node.inputs[position:] or node.inputs[position] is None:
        return list(node.attributes.get_ints(name, ()))
    numbers = constant_integers(node.inputs[position])
    return None if numbers is None else list(numbers.flat)


def _without(rank: int, axes: Collection[int]) -> list[int | None]:
    return [None if axis in axes or axis - rank in axes else axis for axis in range(rank)]


def _all_but(node: ir.Node, axes: Collection[int] | None) -> Axes | None:
    """For an op whose outputs have its first input's axes, or those that it does not work on."""
    if axes is None:
        return None
    labels = _without(_rank(node.inputs[0]), axes)
    left = [label for label in labels if label is not None]
    return Axes([labels], [labels if _rank(v) == len(labels) else left for v in node.outputs])


def _elementwise(node: ir.Node, _: int) -> Axes | None:
    # An empty tensor has no element to fail on, where its one row might.
    dtype = facts.dtype_of(node.inputs[0] or ir.Value())
    if dtype is None or (is_op(node, "Cast") and dtype.is_string()):
        return None
    if is_op(node, "Div", "Mod") and not dtype.is_floating_point():
        divisors = constant_integers(node.inputs[1])
        if divisors is None or not divisors.all():
            return None
    inputs, outputs = ([range(-_rank(v), 0) for v in each] for each in (node.inputs, node.outputs))
    return Axes(inputs, outputs, range(is_op(node, "PRelu"), len(inputs)))


def _dequantize(node: ir.Node, _: int) -> Axes | None:
    """Only after a lookup: elsewhere a runtime fuses it with the next node."""
    is_plain = is_op(producer_of(node.inputs[0]), "Gather") and not _rank(node.inputs[1])
    return _all_but(node, []) if is_plain else None


def _reduce(node: ir.Node, _: int) -> Axes | None:
    return _all_but(node, listed(node, "axes", 1) or None)


def _on_axis(default: int) -> Callable[[ir.Node, int], Axes | None]:
    return lambda node, _: _all_but(node, [node.attributes.get_int("axis", default)])


def _from_axis(node: ir.Node, axis: int) -> Axes | None:
    rank = _rank(node.inputs[0])
    first = axis + rank * (axis < 0)
    is_plain = all(_rank(value) <= rank - first for value in node.inputs[1:])
    return _all_but(node, range(first, rank)) if is_plain else None


def _softmax(node: ir.Node, opset: int) -> Axes | None:
    if opset < _SOFTMAX_BY_AXIS_OPSET:
        return _from_axis(node, node.attributes.get_int("axis", 1))
    return _on_axis(-1)(node, opset)


def _by_row(node: ir.Node, _: int) -> Axes | None:
    """Further outputs are statistics of the batch, or places in it."""
    is_plain = len(node.outputs) == 1 and not node.attributes.get_int("training_mode")
    return _all_but(node, range(1, _rank(node.inputs[0]))) if is_plain else None


def _unsqueeze(node: ir.Node, _: int) -> Axes | None:
    if not (axes := listed(node, "axes", 1)):
        return None
    labels = _without(_rank(node.outputs[0]), axes)
    return Axes([[label for label in labels if label is not None]], [labels])


def _transpose(node: ir.Node, _: int) -> Axes:
    labels = range(_rank(node.inputs[0]))
    return Axes([labels], [node.attributes.get_ints("perm") or labels[::-1]])


def _slice(node: ir.Node, _: int) -> Axes | None:
    """TensorFlow also lists the axes that it takes whole."""
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = (listed(node, name, at) for at, name in enumerate(names, 1))
    axes = list(range(len(starts))) if axes == [] and starts else axes
    if axes and starts and ends and steps is not None:
        bounds = zip(axes, starts, ends, steps or [1] * len(axes), strict=False)
        return _all_but(node, [a for a, *b in bounds if b[0] or b[1] < _OPEN_END or b[2] != 1])
    return _all_but(node, axes or None)


def _concat(node: ir.Node, _: int) -> Axes:
    labels = _without(_rank(node.outputs[0]), [node.attributes.get_int("axis", 1)])
    return Axes([labels] * len(node.inputs), [labels])


def _gather(node: ir.Node, _: int) -> Axes | None:
    data, ids = node.inputs
    if data is None or not _rank(data):
        return None
    axis = node.attributes.get_int("axis", 0) % _rank(data)
    own, rows = _without(_rank(data), [axis]), facts.dim_of(data, axis)
    # With no candidates the ids become 0, which the table must have.
    picked = [("ids", at) if isinstance(rows, int) and rows else None for at in range(_rank(ids))]
    return Axes([own, picked], [[*own[:axis], *picked, *own[axis + 1 :]]])


def _one_hot(node: ir.Node, _: int) -> Axes:
    labels = _without(_rank(node.outputs[0]), [node.attributes.get_int("axis", -1)])
    return Axes([[label for label in labels if label is not None]], [labels])


def _matmul(node: ir.Node, _: int) -> Axes | None:
    left, right = (range(2 - _rank(value), 0) for value in node.inputs)
    ranks = list(map(_rank, node.inputs))
    if ranks[0] < 2 or ranks[1] < 1:
        return None
    columns = ["columns"] * (ranks[1] > 1)
    inputs: list[Labels] = [[*left, "rows", None], [*right, None, *columns]]
    return Axes(inputs, [[*max(left, right, key=len), "rows", *columns]], (1,))


def _gemm(node: ir.Node, _: int) -> Axes:
    left = [None, 0] if node.attributes.get_int("transA") else [0, None]
    return Axes(
        [left, (), *([0, None][2 - _rank(v) :] for v in node.inputs[2:])], [[0, None]], (2,)
    )


def _einsum(node: ir.Node, _: int) -> Axes | None:
    try:
        ranks = list(map(_rank, node.inputs))
        operands, result = read_equation(node.attributes.get_string("equation", ""), ranks)
    except ValueError:
        return None
    if any(len(set(labels)) < len(labels) for labels in operands):
        return None
    return Axes([[x if x in result else None for x in labels] for labels in operands], [result])


def _recurrent(node: ir.Node, _: int) -> Axes | None:
    if node.attributes.get_int("layout"):
        return None
    state = [None, 0, None]
    inputs: list[Labels] = [state, (), (), (), [0], state, state]
    return Axes(inputs, [[None, *state], state, state])


def _guard(node: ir.Node, _: int) -> Axes | None:
    return _all_but(node, []) if guards.is_guard(node) else None


def _cumulative(node: ir.Node, _: int) -> Axes | None:
    return _all_but(node, listed(node, "axis", 1))


_TABLE: dict[str, Callable[[ir.Node, int], Axes | None]] = {
    **dict.fromkeys(ops_with(Trait.ELEMENTWISE | Trait.LOGICAL | Trait.UNEVEN), _elementwise),
    **dict.fromkeys((*ops_with(Trait.REDUCES), "Squeeze"), _reduce),
    **dict.fromkeys((*ops_with(Trait.POOLS), "Conv", "ConvTranspose"), _by_row),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _by_row),
    **dict.fromkeys(("ArgMax", "ArgMin"), _on_axis(0)),
    **dict.fromkeys(("LpNormalization", "TopK"), _on_axis(-1)),
    **dict.fromkeys(("LogSoftmax", "Softmax"), _softmax),
    **dict.fromkeys(
        ("LayerNormalization", "RMSNormalization"),
        lambda node, _: _from_axis(node, node.attributes.get_int("axis", -1)),
    ),
    **dict.fromkeys(RECURRENT, _recurrent),
    "Concat": _concat,
    "CumSum": _cumulative,
    "DequantizeLinear": _dequantize,
    "Einsum": _einsum,
    "Gather": _gather,
    "Gemm": _gemm,
    "Identity": _elementwise,
    "MatMul": _matmul,
    "OneHot": _one_hot,
    "Reshape": _guard,
    "Slice": _slice,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
