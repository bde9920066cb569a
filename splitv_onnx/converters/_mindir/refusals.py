"""Collect all that stops a net from exporting, and say it at once."""

from __future__ import annotations

import collections

from splitv_onnx.converters._mindir.tensors import NotStaticError, UnsupportedError
from splitv_onnx.errors import ModelError

# The Python behind the primitives that are not simply `ops.<their name>`.
_CONSTRUCTS = {
    "Assign AssignAdd AssignSub ScatterNdUpdate ScatterUpdate": "an assignment to a Parameter",
    "Custom": "ops.Custom",
    "CumProd": "cumprod",
    "CTCGreedyDecoder": "ctc_greedy_decoder",
    "DeformableOffsets": "deformable_conv2d",
    "Col2Im Col2ImExt": "fold",
    "GridSampler3D": "grid_sample on a volume",
    "RepeatInterleaveTensor": "repeat_interleave with a tensor of counts",
    "SequenceCount SequenceIndex": "`count` or `index` of a list of lengths",
    "Cummax Cummin": "cummax or cummin",
    "Dropout Dropout2D Dropout3D DropoutExt DropoutGenMask DropoutDoMask FuncDropoutExt": (
        "dropout in training mode; call set_train(False) before saving"
    ),
    "FFT FFT2 FFTN IFFT RFFT IRFFT FFTWithSize": "a Fourier transform",
    "Cholesky CholeskyTrsm DetTriangle": "a determinant, an inverse or a decomposition",
    "Lgamma": "lgamma",
    "ListInsert ListPop ListInplaceAppend ListInplacePop": "a change to a list in place",
    "MatrixInverse MatrixInverseExt": "inverse",
    "Median MedianDim MedianExt": "median",
    "NMSWithMask NonMaxSuppressionV3": "non-maximum suppression",
    "PyExecute PyInterpret": "Python that MindSpore did not compile, such as numpy or asnumpy",
    "StandardNormal UniformReal UniformInt Randn RandExt RandInt Multinomial Generator": (
        "random numbers"
    ),
    "Unique Unique2 UniqueDim UniqueConsecutive": "unique",
}
_CONSTRUCT_OF = {name: text for names, text in _CONSTRUCTS.items() for name in names.split()}
_LIST = "The operators that export are listed in docs/mindspore.md"
CALL = "the call"
_NO_RULE = "this operator"
# MindSpore computes these while it compiles, unless a shape that they read is dynamic.
_OF_SHAPES = ("Dynamic", "List", "Normalize", "Scalar", "Sequence", "Tuple", "list_", "tuple_")


def no_rule(op_type: str) -> UnsupportedError:
    return (NotStaticError if op_type.startswith(_OF_SHAPES) else UnsupportedError)(_NO_RULE)


class RefusedError(ModelError):
    """`would_static_do` is None where that cannot be told without trying."""

    would_static_do: bool | None = None


class Refusals:
    def __init__(self) -> None:
        self._places: dict[tuple[str, str], dict[str, None]] = collections.defaultdict(dict)
        self._verdicts: set[bool | None] = set()

    def __bool__(self) -> bool:
        return bool(self._places)

    def add(self, op_type: str, place: str, error: UnsupportedError) -> None:
        self._places[op_type, str(error)][place] = None
        if isinstance(error, NotStaticError):
            self._verdicts.add(True)
        else:  # An `if` or a loop may vanish once the lengths that it tests are known.
            self._verdicts.add(None if op_type == CALL else False)

    def error(self) -> RefusedError:
        lines = [_line(*key, list(places)) for key, places in self._places.items()]
        count = f"{len(lines)} things stop the export. " if len(lines) > 1 else ""
        error = RefusedError(f"{count}{'. '.join(lines)}. {_LIST}")
        error.would_static_do = next(x for x in (False, None, True) if x in self._verdicts)
        return error


def _line(op_type: str, cause: str, places: list[str]) -> str:
    others = f" and {len(places) - 1} more" if len(places) > 1 else ""
    construct = _CONSTRUCT_OF.get(op_type) if cause == _NO_RULE else None
    origin = f", which comes from {construct}" if construct else ""
    return f"{op_type} at {places[0]!r}{others}: cannot export {cause}{origin}"
