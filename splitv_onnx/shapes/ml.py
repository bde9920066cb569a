"""The ops of `ai.onnx.ml` as onnxruntime runs them. onnx gives most of them no shape."""

from collections.abc import Callable

import onnx_ir as ir

from splitv_onnx.graph import symbols
from splitv_onnx.graph.facts import TensorType
from splitv_onnx.graph.ml import EXTRACTOR
from splitv_onnx.shapes.operands import Operands
from splitv_onnx.spec import Dim

_FLOAT, _INT64, _STRING = ir.DataType.FLOAT, ir.DataType.INT64, ir.DataType.STRING
_LISTED_VALUES = {"values_strings": _STRING, "values_int64s": _INT64, "values_floats": _FLOAT}


def infer_ml(o: Operands) -> list[TensorType]:
    """The ops that are absent read or give maps, which are no tensors."""
    rule = _RULES.get(o.node.op_type)
    return rule(o) if rule else []


def _rows(o: Operands) -> Dim:
    """A vector is one row."""
    shape = o.types[0][1]
    return None if not shape else shape[0] if len(shape) > 1 else 1


def _mapped(o: Operands) -> list[TensorType]:
    dtype, shape = o.types[0]
    if "values_tensor" in o.attributes:
        return [(o.get("values_tensor").dtype, shape)]
    listed = [each for name, each in _LISTED_VALUES.items() if name in o.attributes]
    if o.node.op_type == "LabelEncoder" and o.opset > 1:
        return [(listed[0] if len(listed) == 1 else None, shape)]
    return [(dtype and (_INT64 if dtype == _STRING else _STRING), shape)]


def _extracted(o: Operands) -> list[TensorType]:
    (dtype, shape), picks = o.types[0], o.types[1][1]
    count = None if picks is None else symbols.multiply(picks)
    return [(dtype, (*(shape[:-1] or (1,)), count) if shape else None)]


def _one_hot(o: Operands) -> list[TensorType]:
    shape, count = o.types[0][1], len(o.get("cats_int64s") or o.get("cats_strings"))
    return [(_FLOAT, None if shape is None else (*shape, count))]


def _classified(o: Operands) -> list[TensorType]:
    words = o.get("classlabels_strings")
    labels = words or o.get("classlabels_ints") or o.get("classlabels_int64s") or ()
    scores: Dim = None  # An SVM's depend on its kind.
    if o.node.op_type == "LinearClassifier":
        classes = len(o.get("intercepts", ()))
        scores = 2 if (classes, len(labels)) == (1, 2) else classes or None
    elif o.node.op_type == "TreeEnsembleClassifier":
        scores = len(labels) or None
    return [(_STRING if words else _INT64, (_rows(o),)), (_FLOAT, (_rows(o), scores))]


_RULES: dict[str, Callable[[Operands], list[TensorType]]] = {
    **dict.fromkeys(("Binarizer", "Imputer"), lambda o: [o.types[0]]),
    **dict.fromkeys(("Normalizer", "Scaler"), lambda o: [(_FLOAT, o.types[0][1])]),
    **dict.fromkeys(("CategoryMapper", "LabelEncoder"), _mapped),
    **dict.fromkeys(("LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier"), _classified),
    EXTRACTOR: _extracted,
    "FeatureVectorizer": lambda o: [(_FLOAT, (_rows(o), sum(o.get("inputdimensions"))))],
    "LinearRegressor": lambda o: [(_FLOAT, (_rows(o), o.get("targets", 1)))],
    "OneHotEncoder": _one_hot,
    "SVMRegressor": lambda o: [(_FLOAT, (_rows(o), 1))],
    "TreeEnsemble": lambda o: [(o.types[0][0], (_rows(o), o.get("n_targets")))],
    "TreeEnsembleRegressor": lambda o: [(_FLOAT, (_rows(o), o.get("n_targets")))],
}
