"""Pipelines fitted by scikit-learn and exported by skl2onnx."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn import datasets
from sklearn import preprocessing as p
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.pipelines.data import CENSUS, CLICKS, Subject, by_column, table


def fitted(x: Any, *steps: Any, y: Any = None) -> Subject:
    """A DataFrame gives an input for each column, and an array one for all."""
    pipeline = make_pipeline(*steps)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pipeline.fit(x, np.arange(len(x)) % 2 if y is None else y)
        options = {"zipmap": False} if is_classifier(pipeline) else None
        model = to_onnx(pipeline, x[:1], options=options, target_opset=18)
    return Subject(model, by_column(x) if isinstance(x, pd.DataFrame) else {"X": x})


def one_hot(**settings: Any) -> p.OneHotEncoder:
    return p.OneHotEncoder(**{"handle_unknown": "ignore"} | settings)


def logistic() -> LogisticRegression:
    return LogisticRegression(max_iter=10)


def mixed(data: pd.DataFrame, encoder: Any, last: Any) -> Subject:
    """Numbers are imputed and scaled, and words and codes are encoded."""
    steps = {"n": make_pipeline(SimpleImputer(), p.StandardScaler()), "w": encoder, "c": encoder}
    parts = [(kind, step, [c for c in data if c[0] == kind]) for kind, step in steps.items()]
    return fitted(data, ColumnTransformer([part for part in parts if part[2]]), last)


def each_scaled(x: np.ndarray) -> Subject:
    scalers = p.StandardScaler, p.MinMaxScaler, p.RobustScaler, p.MaxAbsScaler
    lanes = ((make_pipeline(SimpleImputer(), scalers[at % 4]()), [at]) for at in range(x.shape[1]))
    return fitted(x, make_column_transformer(*lanes), logistic())


def binned(x: np.ndarray) -> Subject:
    return fitted(x, p.KBinsDiscretizer(10, encode="onehot-dense"), logistic())


def _bundled(load: Callable[..., Any]) -> np.ndarray:
    return load(return_X_y=True)[0].astype(np.float32)


def _census(encoder: Any, last: Any) -> Subject:
    return mixed(table(6, CENSUS), encoder, last)


def _clicks(encoder: Any, last: Any) -> Subject:
    return mixed(table(10, CLICKS, (4, 12, 31)), encoder, last)


def _digits() -> Subject:
    x, y = datasets.load_digits(return_X_y=True)
    return fitted(x.astype(np.int64), one_hot(), logistic(), y=y)


def _forest() -> RandomForestClassifier:
    return RandomForestClassifier(20, max_depth=6, random_state=0)


BUILDERS: dict[str, Callable[[], Subject]] = {
    "tiny": lambda: mixed(table(2, (3, 2), (3,)), one_hot(), logistic()),
    "onehot": lambda: _census(one_hot(), logistic()),
    "onehot_strict": lambda: _census(one_hot(handle_unknown="error", drop="first"), logistic()),
    "onehot_imputed": lambda: _census(
        make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), one_hot()),
        logistic(),
    ),
    "onehot_forest": lambda: _census(one_hot(), _forest()),
    "onehot_poisson": lambda: _clicks(one_hot(), PoissonRegressor(max_iter=3)),
    "onehot_mlp": lambda: _clicks(one_hot(), MLPClassifier((64,), max_iter=2, random_state=0)),
    "onehot_calibrated": lambda: _clicks(one_hot(), CalibratedClassifierCV(LinearSVC(), cv=3)),
    "onehot_matrix": lambda: fitted(table(words=CLICKS).to_numpy(), one_hot(), logistic()),
    "onehot_digits": _digits,
    "ordinal_forest": lambda: _clicks(p.OrdinalEncoder(), _forest()),
    "target": lambda: _clicks(p.TargetEncoder(target_type="continuous"), Ridge()),
    "scalers": lambda: each_scaled(_bundled(datasets.load_breast_cancer)),
    "bins": lambda: binned(_bundled(datasets.load_breast_cancer)),
    "polynomial": lambda: fitted(
        _bundled(datasets.load_wine), p.StandardScaler(), p.PolynomialFeatures(2), Ridge()
    ),
}
