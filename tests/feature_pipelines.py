"""Seeded scikit-learn pipelines, fitted and exported by the real packages, and odd requests."""

import warnings

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn import linear_model, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier

WORDS = ["", "a", "A", "a ", "nan", "žluťoučký", "東京", "🙂", "?", *(f"w{k}" for k in range(30))]
STRANGERS = {"O": ["", "never seen", "東京", "A", "?"], "i": [-1, 0, 7, 2**40, -(2**63)]}
ROWS = 80


class Drawn:
    """Columns of numbers, words and codes, from an input each or from one matrix."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.layout = self.pick("columns", "columns", "columns", "numbers", "words", "doubles")
        kinds = {"columns": "fOi", "words": "O", "doubles": "f"}.get(self.layout, "fi")
        self.names = {k: [f"{k}{at}" for at in range(self.random.integers(3, 9))] for k in kinds}
        self.data = pd.DataFrame({n: self._column(k) for k in kinds for n in self.names[k]})
        if self.layout != "columns":
            dtype = {"numbers": np.float32, "doubles": np.float64}.get(self.layout, object)
            self.data = self.data.astype(dtype)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def _column(self, kind):
        if kind == "f":
            return self.random.normal(1, 2, ROWS).astype(np.float32)
        pool = np.array(WORDS, object) if kind == "O" else np.arange(-5, 40) * 7
        vocabulary = self.random.choice(pool, self.pick(1, 2, 3, 8, 25), replace=False)
        return pd.Series(self.random.choice(vocabulary, ROWS), dtype=pool.dtype)

    def _numeric(self):
        p = preprocessing
        takes_all = self.layout != "doubles"  # With doubles, skl2onnx or onnxruntime refuses some.
        steps = [SimpleImputer()] * (takes_all and self.pick(0, 1))
        scaler = self.pick(p.StandardScaler(), p.MinMaxScaler(clip=self.pick(True, False)), None)
        last = self.pick(
            p.Binarizer(threshold=self.pick(0.0, 0.3, 1.0)),
            p.Normalizer(self.pick("l1", "l2", "max" if takes_all else "l2")),
            p.KBinsDiscretizer(self.pick(2, 5, 40), encode=self.pick("ordinal", "onehot-dense")),
            p.PolynomialFeatures(self.pick(2, 3), include_bias=self.pick(takes_all, False)),
            make_union(p.RobustScaler(), p.MaxAbsScaler()),
            p.StandardScaler(),
        )
        if not takes_all and isinstance(last, p.KBinsDiscretizer):
            last = p.StandardScaler()
        return make_pipeline(*steps, *filter(None, [scaler]), last)

    def _categorical(self, kind):
        p, unknown = preprocessing, self.pick("ignore", "ignore", "error")
        steps = [SimpleImputer(missing_values="?", strategy="constant", fill_value="a")]
        one_hot = p.OneHotEncoder(
            handle_unknown=unknown, drop=self.pick(None, "if_binary"), sparse_output=False
        )
        ordinal = p.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=self.pick(-1, np.nan)
        )
        choices = [[one_hot], [one_hot], [one_hot, p.StandardScaler()]]
        choices += [[ordinal], [ordinal, p.StandardScaler()]]
        choices += [[p.TargetEncoder(target_type="continuous")]]
        takes_imputer = kind == "O" and self.layout == "words"
        return make_pipeline(*steps * (takes_imputer and self.pick(0, 1)), *self.pick(*choices))

    def _transformers(self):
        for kind, names in self.names.items():
            size = self.pick(1, 2, 3, len(names), len(names))
            for start in range(0, len(names), size):
                own = names[start : start + size]
                columns = own if self.layout == "columns" else self.data.columns.get_indexer(own)
                step = self._numeric() if kind == "f" else self._categorical(kind)
                yield own[0], step, np.asarray(columns).tolist()

    def model(self):
        classes = self.pick(2, 2, 3, 6)
        last = self.pick(
            linear_model.LogisticRegression(max_iter=3),
            linear_model.LogisticRegression(max_iter=3),
            linear_model.Ridge(),
            MLPRegressor(hidden_layer_sizes=self.pick(3, 12), max_iter=1, random_state=0),
            None if self.layout == "doubles" else DecisionTreeClassifier(random_state=0),
            None,
        )
        pipeline = make_pipeline(
            ColumnTransformer(list(self._transformers())), *[last] * (last is not None)
        )
        x = self.data if self.layout == "columns" else self.data.to_numpy()
        options = (
            {id(last): {"zipmap": False}} if "Class" in repr(last) or "Log" in repr(last) else {}
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pipeline.fit(x, self.random.integers(classes, size=ROWS))
            return to_onnx(pipeline, x[:1], options=options, target_opset=self.pick(13, 15, 18))

    def feeds(self, rows):
        data = self.data.iloc[self.random.integers(ROWS, size=rows)]
        if self.layout != "columns":
            return {"X": data.to_numpy().copy()}
        return {name: data[[name]].to_numpy().copy() for name in data}

    def spoilt(self):
        """Yield requests with one value each that the pipeline never saw, and then with many."""
        for count in (1, 1, 1, 1, 1, 1, 30):
            feeds = self.feeds(12)
            for _ in range(count):
                array = self.pick(*feeds.values())
                strangers = STRANGERS.get(array.dtype.kind, [np.nan, np.inf, -np.inf, 0.5, -0.0])
                array.flat[self.random.integers(array.size)] = self.pick(*strangers)
            yield feeds
