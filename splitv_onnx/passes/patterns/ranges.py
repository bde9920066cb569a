"""What a quantizer that runs after us would give one scale, and so must stay apart.

onnxruntime's gives each tensor 8 bits for its whole range. It takes the weights of products and
lookups, and every float that goes into or comes out of an Add, a Mul, a Concat or a Split. It
leaves alone what passes through a Slice, a Gather, a Sub or a Div.
"""

from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.ml import EXTRACTOR, is_ml_op
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.graph.walking import is_op

MOST_RATIO = 6
"""Of the largest magnitudes of two tensors that share a scale. The smaller loses under 3 bits."""
MOST_LIFT = 2**13
"""Of the divisors that undo `lifts`. A float16 converter cuts numbers off at 10,000."""
_MOST_STEPS = 16
_KEEP_RANGES = (
    *ops_with(Trait.RESHAPES),
    *("Abs", "Cast", "Gather", "Neg", "Relu", "Slice", "Sub", "Transpose"),
)


def is_raw(value: ir.Value, past_concat: bool = False) -> bool:
    """Tell whether these are an input's own floats, whose columns may be ids, ages and incomes."""
    for _ in range(_MOST_STEPS):
        dtype, node = facts.dtype_of(value), value.producer()
        if dtype is None or not dtype.is_floating_point() or facts.stored_tensor(value) is not None:
            return False
        if node is None:
            return True
        if past_concat and is_op(node, "Concat"):
            return all(map(is_raw, filter(None, node.inputs)))
        keeps_range = is_op(node, *_KEEP_RANGES) or is_ml_op(node, EXTRACTOR, "Imputer")
        if not (keeps_range and node.inputs and node.inputs[0]):
            return False
        value = node.inputs[0]
    return True


def classes(peaks: Sequence[float], most_ratio: float = MOST_RATIO) -> list[int]:
    """Number the tensors that may share a scale, from the largest down. Zeros fit any."""
    numbers, number, top = {0.0: 0}, 0, max(peaks, default=0)
    for peak in sorted(set(peaks) - {0}, reverse=True):
        if peak * most_ratio < top:
            number, top = number + 1, peak
        numbers[peak] = number
    return [numbers[peak] for peak in peaks]


def lifts(peaks: Sequence[float]) -> list[int]:
    """Give the powers of two that let tensors share a scale, all 1 if they can as they are.

    None is lifted past the largest, so nothing overflows, and a Div gives every bit back.
    """
    top = max(peaks) if any(classes(peaks)) else 0
    return [1 << (int(top // peak).bit_length() - 1) if top and peak else 1 for peak in peaks]
