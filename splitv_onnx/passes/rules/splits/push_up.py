"""A split of a layer's output features is a split of its weights.

split(Relu(Conv(x, W, B)))  =>  Relu(Conv(x, W[:k], B[:k])), Relu(Conv(x, W[k:], B[k:]))

That saves the copy, but reads the input once for each piece, with less efficient kernels.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.integers import dims_in, evaluate
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, is_unused, sole_reader
from splitv_onnx.passes.patterns.activations import Activation, activations_after, replay_all
from splitv_onnx.passes.patterns.cutting import fixed_sizes, value_shaped_as
from splitv_onnx.passes.patterns.fusions import check_fusions
from splitv_onnx.passes.patterns.linear import read_linear, write_linear
from splitv_onnx.passes.patterns.weights import own_weights
from splitv_onnx.passes.rewrite.context import ALWAYS, Context, SoundSplit
from splitv_onnx.passes.rewrite.rule import SPLITS, Decline, Plan, Rule

_MAX_STEPS = 8
# These thresholds are read from `python -m benchmarks.rules`.
_MOST_PIECES = 4
_CHANNEL_BLOCK = 16
"""onnxruntime convolves channels in blocks, and pads a piece that does not fill them."""
_FILTER_SET = 64
"""It computes this many at once, so smaller pieces pay only where the input is thin."""
_NARROWEST_MATRIX = 128
_FEWEST_ROWS = 16
_SMALLEST_PIECE = 8192

_WritePart = Callable[[Builder, slice, ir.Value], None]


def _find(node: ir.Node, context: Context) -> Plan | None:
    split = context.split(node)
    if split is None:
        return None
    reshape = _regrouping_of_rows(split)
    features = split.data if reshape is None else reshape.inputs[0]
    layer = None if features is None else _layer_above(features)
    if features is None or layer is None:
        return None
    is_conv = layer.op_type == "Conv"
    if is_conv and reshape:
        return None
    if split.axis != (1 if is_conv else facts.front_axis(split.data, -1)):
        return None
    result, write_part = _read_conv(layer) if is_conv else _read_matmul(layer)
    chain = activations_after(result, context.opset(node))
    if (chain[-1].output if chain else result) is not features or not (
        sole_reader(features) and sole_reader(split.data)
    ):
        raise Decline("the layer's output has other readers, or more than activations follow it")
    sizes = fixed_sizes(split)
    _check_worth(split, layer, sizes, context)
    return _PushUp(split, sizes, write_part, chain, features, reshape)


@dataclasses.dataclass(frozen=True)
class _PushUp(Plan):
    split: SoundSplit
    sizes: tuple[int, ...]
    write_part: _WritePart
    chain: list[Activation]
    features: ir.Value
    reshape: ir.Node | None

    def apply(self, editor: Editor) -> None:
        b, reshape = editor.builder(self.split.node), self.reshape
        leading = b.value("leading")
        if reshape and reshape.inputs[1]:
            b.slice(reshape.inputs[1], 0, 0, -1, leading)
        edges = itertools.pairwise(itertools.accumulate(self.sizes, initial=0))
        for piece, (start, end) in zip(self.split.outputs, edges, strict=True):
            if is_unused(piece):
                continue
            rows = (
                value_shaped_as(b, self.features, {-1: end - start}, "rows") if reshape else piece
            )
            part = value_shaped_as(b, rows, {}, "part") if self.chain else rows
            self.write_part(b, slice(start, end), part)
            replay_all(b, self.chain, part, rows)
            if reshape:
                shape = b.op("Concat", leading, b.integers([end - start]), axis=0)
                b.node("Reshape", [rows, shape], [piece]).attributes.update(reshape.attributes)
        editor.replace([self.split.node], b)


def _regrouping_of_rows(split: SoundSplit) -> ir.Node | None:
    """Give the Reshape before the split if it keeps the last axis, as one after a Gemm does."""
    node, width = split.data.producer(), facts.dim_of(split.data, -1)
    if node is None or not is_op(node, "Reshape") or node.inputs[0] is None:
        return None
    if not isinstance(width, int) or facts.dim_of(node.inputs[0], -1) != width:
        return None
    if not isinstance((dims_in(node.inputs[-1]) or [None])[-1], int):
        return None  # It checks the width against another tensor's.
    # A 0 at the features' old position would copy each piece's own width.
    target, features = evaluate(node.inputs[-1]), (facts.rank_of(node.inputs[0]) or 0) - 1
    if features < (facts.rank_of(split.data) or 0) - 1 and (
        target is None or target[features] == 0
    ):
        return None
    return node


def _layer_above(value: ir.Value) -> ir.Node | None:
    """Follow the value up through what may be a bias and activations."""
    node = value.producer()
    for _ in range(_MAX_STEPS):
        if node is None or has_trait(node, Trait.SUMS):
            return node
        if not has_trait(node, Trait.ELEMENTWISE):
            return None
        computed = (v for v in node.inputs if v is not None and facts.stored_tensor(v) is None)
        node = next((v.producer() for v in computed), None)
    return None


def _read_conv(conv: ir.Node) -> tuple[ir.Value, _WritePart]:
    group = conv.attributes.get("group")
    if group is not None and group.value != 1:
        raise Decline("the convolution is grouped")
    arrays = [own_weights(value) for value in conv.inputs[1:] if value is not None]

    def write_part(b: Builder, features: slice, output: ir.Value) -> None:
        weights = [b.constant(array[features], "weights") for array in arrays]
        b.node("Conv", [conv.inputs[0], *weights], [output]).attributes.update(conv.attributes)

    return conv.outputs[0], write_part


def _read_matmul(layer: ir.Node) -> tuple[ir.Value, _WritePart]:
    linear = read_linear(layer)

    def write_part(b: Builder, features: slice, output: ir.Value) -> None:
        bias = None if linear.bias is None else linear.bias[features]
        is_gemm = layer.op_type == "Gemm"
        write_linear(b, linear.input, linear.matrix[:, features], bias, output, is_gemm)

    return linear.output, write_part


def _check_worth(
    split: SoundSplit, layer: ir.Node, sizes: tuple[int, ...], context: Context
) -> None:
    readers = {sole_reader(piece) for piece in split.outputs}
    if len(readers) == 1 and is_op(readers.pop(), "Concat"):
        raise Decline("the pieces only go back into one Concat")
    if 0 in sizes:
        raise Decline("a piece is empty")
    check_fusions(split.data, split.outputs, context.opset(split.node))
    if context.variant == ALWAYS:
        return
    if context.is_on_card:
        raise Decline("on a card, each further layer is a further launch; try --measure")
    used = [size for size, piece in zip(sizes, split.outputs, strict=True) if not is_unused(piece)]
    if facts.dtype_of(split.data) != ir.DataType.FLOAT:
        raise Decline("it is known to pay only for float32; try --measure")
    if len(used) > _MOST_PIECES:
        raise Decline("many small layers are slower than one layer and a split")
    if layer.op_type == "Conv":
        _, inputs, *window = own_weights(layer.inputs[1]).shape
        if not all(_conv_pays(size, inputs, math.prod(window)) for size in used):
            raise Decline("convolutions into this many channels each are no faster")
        return
    narrowest, rows = min(used, default=0), context.typical_rows(split.data) or 0
    if narrowest < _NARROWEST_MATRIX:
        raise Decline("narrow matrices are slower than one wide one and a split")
    if rows < _FEWEST_ROWS or rows * narrowest < _SMALLEST_PIECE:
        raise Decline("it does not pay for few rows; --shape says how many there are")


def _conv_pays(outputs: int, inputs: int, window: int) -> bool:
    if outputs % _FILTER_SET == 0:
        return window == 1 or inputs <= outputs
    return window == 1 and outputs % _CHANNEL_BLOCK == 0 and inputs <= 2 * outputs


RULE = Rule("push-up", SPLITS, _find, regroups=True, can_lose=True, variants=(ALWAYS,))
