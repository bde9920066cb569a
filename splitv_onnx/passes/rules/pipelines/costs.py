"""What a node of a pipeline costs onnxruntime, on one thread. The rates were timed node by node."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from splitv_onnx.domain import split_gather
from splitv_onnx.graph.ml import EXTRACTOR
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.patterns.weights import Array

A_CALL, AN_INPUT, A_WORD = 8000, 1500, 65
"""The nanoseconds that Python takes for a run, for each of its inputs, and for each string."""
LAYERS = ("Gemm", "LinearClassifier", "LinearRegressor", "MatMul")


class Size(NamedTuple):
    elements: int
    """In each row, or in the whole of a constant."""
    is_constant: bool = False
    is_text: bool = False


class _Rates(NamedTuple):
    """In nanoseconds."""

    call: float = 400
    read: float = 0
    """For each element of the first input that is no constant."""
    written: float = 0
    run: float = 0
    """For each row of each input or output, whichever are more."""
    word: float = 10
    """For each string that it hashes or copies."""


_ELEMENTWISE = _Rates(450, written=0.3)
_RATES = {
    **dict.fromkeys(ops_with(Trait.RESHAPES), _Rates(300, word=0)),
    **dict.fromkeys((*ops_with(Trait.REDUCES), "ArgMax"), _Rates(650, read=0.6, run=8)),
    **dict.fromkeys(("LayerNormalization", "LogSoftmax", "Softmax"), _Rates(700, 2, run=30)),
    **dict.fromkeys(("Slice", "Split", "SplitV"), _Rates(550, written=0.2, run=4, word=16)),
    "Binarizer": _Rates(350, written=1),
    "Cast": _Rates(350, written=0.4),
    "CategoryMapper": _Rates(450, read=5, word=15),
    "Concat": _Rates(350, written=0.15, run=3.2, word=14),
    EXTRACTOR: _Rates(400, written=0.85, run=2),
    "FeatureVectorizer": _Rates(500, written=0.6, run=6),
    "Gather": _Rates(500, written=7, word=14),
    "GatherElements": _Rates(450, written=0.9, run=4),
    "Imputer": _Rates(350, written=0.8),
    "LabelEncoder": _Rates(450, read=3.4, word=5),
    "MatMulInteger": _Rates(900, read=0.1, written=0.5),
    "Normalizer": _Rates(350, written=3, run=5),
    "OneHot": _Rates(600, read=5, written=2),
    "OneHotEncoder": _Rates(600, read=14, written=0.15, word=22),
    "Scaler": _Rates(400, written=5),
    "Transpose": _Rates(400, written=0.4),
    "Where": _Rates(1200, written=1.5, word=40),
    split_gather.NAME: _Rates(1800, read=2, written=0.15),
}
_LOOKUP = _Rates(500, read=8, written=0.25)
_BROADCAST_ROW, _PORT = 22, 80


def cost_of(op_type: str, inputs: Sequence[Size], outputs: Sequence[Size]) -> Array:
    """Give the nanoseconds for a call, and for each row."""
    given = [size for size in inputs if not size.is_constant]
    if not given:
        return np.array([_ELEMENTWISE.call * bool(inputs), 0.0])
    read, written = given[0].elements, sum(size.elements for size in outputs)
    if op_type in LAYERS:
        weights = read if inputs[0].is_constant else read * outputs[-1].elements
        return np.array([600 + 0.045 * weights, 0.2 * read + 0.012 * weights])
    is_lookup = op_type == "Gather" and inputs[0].is_constant
    rates = _LOOKUP if is_lookup else _RATES.get(op_type, _ELEMENTWISE)
    ports = max(len(given), len(outputs))
    row = rates.read * read + rates.written * written + rates.run * ports
    row += rates.word * (written if outputs[0].is_text else read * given[0].is_text)
    if rates is _ELEMENTWISE and _goes_row_by_row(inputs, written):
        row += _BROADCAST_ROW
    return np.array([rates.call + _PORT * (ports - 1), row])


def _goes_row_by_row(inputs: Sequence[Size], width: int) -> bool:
    """onnxruntime does that to broadcast, unless it is one number over several columns."""
    if width == 1:
        return any(size.is_constant for size in inputs)
    return any(size.elements != (1 if size.is_constant else width) for size in inputs)
