"""The shapes of `ai.onnx.ml`, at each of its versions, are those that onnxruntime gives."""

import numpy as np
import pytest
from graphs import stock_session
from pipeline_graphs import pipeline

import splitv_onnx as sv
from splitv_onnx import files
from splitv_onnx.graph import facts
from splitv_onnx.shapes.inference import infer

TREE = """nodes_treeids = [0], nodes_nodeids = [0], nodes_featureids = [0], nodes_modes = ["LEAF"],
  nodes_values = [0.], nodes_truenodeids = [0], nodes_falsenodeids = [0]"""
ALL = (1, 2, 3, 4, 5)
NODES = {
    "r = ml.ArrayFeatureExtractor(x, scalar)": ALL,
    "r = ml.ArrayFeatureExtractor(s, square)": ALL,
    "r = ml.Binarizer(x)": ALL,
    'r = ml.CategoryMapper <cats_strings = ["a"], cats_int64s = [1]> (i)': ALL,
    "r = ml.FeatureVectorizer <inputdimensions = [4, 1]> (x, x)": ALL,
    "r = ml.Imputer <imputed_value_int64s = [1]> (i)": ALL,
    'r = ml.LabelEncoder <classes_strings = ["a"]> (s)': (1,),
    'r = ml.LabelEncoder <keys_strings = ["a"], values_floats = [1.]> (s)': ALL[1:],
    "r = ml.LabelEncoder <keys_int64s = [1], values_tensor = double[1] {2}, default_tensor = double[1] {0}> (i)": (
        4,
        5,
    ),
    """q, r = ml.LinearClassifier <coefficients = [1., 2., 3.], intercepts = [0.],
      classlabels_strings = ["a", "b"]> (x)""": ALL,
    "r = ml.LinearRegressor <coefficients = [1., 2., 3., 4., 5., 6.], targets = 2> (x)": ALL,
    'r = ml.Normalizer <norm = "L1"> (i)': ALL,
    'r = ml.OneHotEncoder <cats_strings = ["a", "b"]> (s)': ALL,
    "r = ml.Scaler <offset = [1.], scale = [1.]> (i)": ALL,
    "r = ml.SVMRegressor <coefficients = [1., 2., 3.], rho = [0.], kernel_params = [0., 0., 0.]> (x)": ALL,
    f"""q, r = ml.TreeEnsembleClassifier <{TREE}, class_treeids = [0], class_nodeids = [0],
      class_ids = [0], class_weights = [1.], classlabels_int64s = [4, 5, 6]> (x)""": ALL[:4],
    f"""r = ml.TreeEnsembleRegressor <{TREE}, target_treeids = [0], target_nodeids = [0],
      target_ids = [0], target_weights = [1.], n_targets = 2> (x)""": ALL[:4],
}
FEEDS = {"x": np.ones((7, 3), "f4"), "i": np.ones((7, 3), "i8"), "s": np.full((7, 3), "a", object)}


@pytest.mark.parametrize("node", NODES, ids=lambda node: node.split("ml.")[1][:22])
def test_against_the_runtime(node):
    inputs = "float[n, 3] x, int64[n, 3] i, string[n, 3] s"
    for version in NODES[node]:
        source = pipeline(inputs, node, "", version, scalar=1, square=[[0, 1], [2, 2]])
        for name in source.graph.node[0].output:
            source.graph.output.add(name=name)
        model = files.load(source)
        infer(model)
        arrays = stock_session(source, optimized=False).run(None, FEEDS)
        for value, array in zip(model.graph.outputs, arrays, strict=True):
            dtype, shape = facts.type_of(value)
            assert (dtype.numpy(), shape[1:]) == (array.dtype, array.shape[1:])
            assert any(facts.same_dim(value, 0, each, 0) for each in model.graph.inputs)


def test_a_row_of_extractors_is_listed_as_a_split():
    body = """s = ml.Scaler <offset = [1.], scale = [2.]> (x) a = ml.ArrayFeatureExtractor(s, first)
      b = ml.ArrayFeatureExtractor(s, rest) y = Concat <axis = 1> (b, a)"""
    (split,) = sv.inspect(pipeline("float[n, 4] x", body, first=0, rest=[1, 2, 3])).splits
    assert (split.spelling, split.axis, split.sizes) == ("ArrayFeatureExtractors", 1, (1, 3))
