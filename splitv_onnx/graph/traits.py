"""What kind of op each standard op is. Code that treats a kind alike asks here."""

import enum
import functools

import onnx_ir as ir


class Trait(enum.Flag):
    NONE = 0
    UNARY = enum.auto()
    """Elementwise, of one input."""
    BINARY = enum.auto()
    """Elementwise arithmetic on inputs that broadcast, all of the result's type."""
    PARAMETRIC = enum.auto()
    """Elementwise on its first input, with further inputs as parameters."""
    LOGICAL = enum.auto()
    """Elementwise on inputs that broadcast, of which the result or a condition is a bool."""
    UNEVEN = enum.auto()
    """Elementwise too, with types or a number of operands that only `batch` provides for."""
    COMPARES = enum.auto()
    COMMUTES = enum.auto()
    POOLS = enum.auto()
    """Works on each channel apart, over the axes after it."""
    REDUCES = enum.auto()
    """Reduces the axes that `axes` lists."""
    RESHAPES = enum.auto()
    """Gives the same elements in the same order."""
    COPIES = enum.auto()
    """Only moves data."""
    REARRANGES = enum.auto()
    """Only moves or repeats data too, but is not counted in the bytes that a model copies."""
    SUMS = enum.auto()
    """Sums products, in an order that depends on its shapes."""
    APPROXIMATE = enum.auto()
    """Its vector and scalar code may round differently."""
    DRAWS = enum.auto()
    """Gives random numbers."""

    ELEMENTWISE = UNARY | BINARY | PARAMETRIC
    MOVES_DATA = RESHAPES | COPIES | REARRANGES


_T = Trait
_TABLE = {
    "Abs Ceil Floor LeakyRelu Neg Not Relu Round Sign ThresholdedRelu": _T.UNARY,
    "Celu Cos Elu Erf Exp Gelu HardSigmoid HardSwish Log Mish": _T.UNARY | _T.APPROXIMATE,
    "Acos Acosh Asin Asinh Atan Atanh Cosh Sinh Swish Tan": _T.UNARY | _T.APPROXIMATE,
    "Reciprocal Selu Sigmoid Sin Softplus Softsign Sqrt Tanh": _T.UNARY | _T.APPROXIMATE,
    "Add Mul": _T.BINARY | _T.COMMUTES,
    "Div Max Min Sub": _T.BINARY,
    "Cast IsInf IsNaN Mean Mod PRelu Sum": _T.UNEVEN,
    "BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor": _T.UNEVEN,
    "Clip": _T.PARAMETRIC,
    "Pow": _T.PARAMETRIC | _T.APPROXIMATE,
    "And Or Xor": _T.LOGICAL | _T.COMMUTES,
    "Equal": _T.LOGICAL | _T.COMPARES | _T.COMMUTES,
    "Greater GreaterOrEqual Less LessOrEqual": _T.LOGICAL | _T.COMPARES,
    "Where": _T.LOGICAL,
    "AveragePool GlobalAveragePool GlobalMaxPool MaxPool": _T.POOLS,
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean": _T.REDUCES,
    "ReduceMin ReduceProd ReduceSum ReduceSumSquare": _T.REDUCES,
    "Flatten Identity Reshape Squeeze Unsqueeze": _T.RESHAPES,
    "Concat Gather Slice Transpose": _T.COPIES,
    "Expand Split": _T.REARRANGES,
    "Compress DepthToSpace GatherElements GatherND Pad SpaceToDepth Tile": _T.REARRANGES,
    "ConcatFromSequence SequenceAt SequenceConstruct SequenceInsert SplitToSequence": _T.REARRANGES,
    # onnxruntime adds these, between layouts and between devices.
    "MemcpyFromHost MemcpyToHost ReorderInput ReorderOutput": _T.REARRANGES,
    "Conv Gemm MatMul": _T.SUMS,
    "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike": _T.DRAWS,
}
_TRAITS = {op_type: traits for names, traits in _TABLE.items() for op_type in names.split()}


@functools.cache
def ops_with(traits: Trait) -> frozenset[str]:
    """Give the op types that have any of the traits."""
    return frozenset(op_type for op_type, own in _TRAITS.items() if own & traits)


def has_trait(node: ir.Node | None, traits: Trait) -> bool:
    return node is not None and node.op_type in ops_with(traits) and node.domain == ""
