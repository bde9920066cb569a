"""Numeric lanes, bins and polynomials take a few nodes, and keep their bits."""

import numpy as np
import pytest
from graphs import assert_equivalent, noise, ops
from pipeline_graphs import assert_every_form_keeps_promise, pipeline, report_of
from rewrites import each

ODD = (np.nan, np.inf, -np.inf, -0.0, 2.0)
SCALER = "ml.Scaler <offset = [#.5], scale = [1.#]>"
LANES = {
    "scaler": f"r# = {SCALER} (p#)",
    "imputer": f"i# = ml.Imputer <imputed_value_floats = [#.], replaced_value_float = 2.> (p#) r# = {SCALER} (i#)",
    "binarizer": "r# = ml.Binarizer <threshold = 0.#> (p#)",
    "normalizer": f'n# = ml.Normalizer <norm = "L2"> (p#) r# = {SCALER} (n#)',
}


def columns(lane, layout, dtype="float", count=24, width=2, join="Concat <axis = 1>"):
    """Give the model and a request. Each lane is `width` columns wide."""
    x = noise(7, count * width).astype({"float": "f4", "double": "f8"}[dtype])
    body = each(count, lane) + f" y = {join} ({each(count, 'r#', ', ')})"
    if layout == "inputs":
        feeds = {f"p{at}": part.copy() for at, part in enumerate(np.split(x, count, 1))}
        return pipeline(each(count, f"{dtype}[?, {width}] p#", ", "), body), feeds
    picks = {f"k{at}": np.arange(width) + width * (at * 5 % count) for at in range(count)}
    body = each(count, "p# = ml.ArrayFeatureExtractor(x, k#) ") + body
    return pipeline(f"{dtype}[?, {count * width}] x", body, **picks), {"x": x}


@pytest.mark.parametrize("layout", ["matrix", "inputs"])
@pytest.mark.parametrize(
    ("lane", "dtype"),
    [*((lane, "float") for lane in LANES), ("scaler", "double"), ("normalizer", "double")],
)
def test_lanes_become_one(lane, dtype, layout):
    source, feeds = columns(LANES[lane], layout, dtype)
    model, report = report_of(source, shapes={name: a.shape for name, a in feeds.items()})
    assert len(model.graph.node) <= 10
    assert report.is_exact
    assert_equivalent(source, model, feeds)
    source, feeds = columns(LANES[lane], layout, dtype, count=3)
    refused = assert_every_form_keeps_promise(source, feeds, [([*feeds][-1], x) for x in ODD])
    assert refused == (lane == "binarizer")


def test_a_vectorizer_is_a_concat():
    join = f"ml.FeatureVectorizer <inputdimensions = {[2] * 24}>"
    source, feeds = columns(LANES["scaler"], "matrix", join=join)
    model, _ = report_of(source)
    assert len(model.graph.node) <= 4
    assert_equivalent(source, model, feeds)


@pytest.mark.parametrize(
    "lane",
    [
        """u# = Unsqueeze(p#, last) v# = Concat <axis = 1> (u#, u#)
        s# = ml.Scaler <offset = [1., 2.], scale = [3., 4.]> (v#) r# = Flatten(s#)""",
        "r# = ml.Imputer <imputed_value_floats = [1., 5., 7.], replaced_value_float = 2.> (p#)",
        "r# = ml.FeatureVectorizer <inputdimensions = [3]> (p#)",
        "b# = ml.Binarizer(p#) r# = ml.ArrayFeatureExtractor(b#, first)",
    ],
    ids=["a Scaler on rank 3", "an Imputer's odd list", "filling up", "a dropped NaN"],
)
def test_the_runtime_s_own_ways(lane):
    source, feeds = columns(lane, "matrix", count=3)
    source.graph.initializer.extend(pipeline("", "", last=[1], first=0).graph.initializer)
    assert_every_form_keeps_promise(source, feeds, [("x", value) for value in ODD])


def bins(count, opset=18):
    """As skl2onnx writes them: the last test of each is `column0 * 0 + 1`."""
    lane = """p# = ml.ArrayFeatureExtractor(x, k#) l# = Less(p#, e#) c# = Cast <to = 1> (l#)
        j# = Concat <axis = 1> (c#, ones) a# = ArgMax <axis = 1> (j#) r# = Cast <to = 1> (a#)"""
    body = "f = ml.ArrayFeatureExtractor(x, k0) z = Mul(f, zero) ones = Add(z, one) "
    body += each(count, lane) + f" y = Concat <axis = 1> ({each(count, 'r#', ', ')})"
    constants = {"zero": np.float32([0]), "one": np.float32([1])}
    for at in range(count):
        constants |= {f"k{at}": [at], f"e{at}": np.sort(noise(1 + at % 9, seed=at))}
    return pipeline(f"float[?, {count}] x", body, opset=opset, **constants)


@pytest.mark.parametrize("opset", [9, 10, 18])
def test_bins_at_their_edges_and_beside_an_infinity(opset):
    x = noise(6, 4)
    x[1:4, 0], x[4, 3] = (np.inf, np.nan, -np.inf), noise(4, seed=3)[0]
    assert assert_every_form_keeps_promise(bins(4, opset), {"x": x}, [("x", v) for v in ODD]) == 0


def polynomial(count):
    pairs = [[i, j] for i in range(count) for j in range(i, count)] + [[0, 1, 1], [2]]
    lane = "p# = ml.ArrayFeatureExtractor(x, k#) r# = ReduceProd <axes = [1]> (p#)"
    body = each(len(pairs), lane) + f" y = Concat <axis = 1> ({each(len(pairs), 'r#', ', ')})"
    picks = {f"k{at}": pair for at, pair in enumerate(pairs)}
    return pipeline(f"float[?, {count}] x", body, opset=13, **picks)


def test_products_of_infinities():
    odd = [("x", value) for value in ODD]
    assert assert_every_form_keeps_promise(polynomial(3), {"x": noise(5, 3)}, odd) == 0


@pytest.mark.parametrize(("build", "few", "many"), [(bins, 12, 60), (polynomial, 5, 16)])
def test_the_nodes_do_not_grow_with_the_columns(build, few, many):
    source = build(many)
    small, large = report_of(build(few))[0], report_of(source)[0]
    assert ops(large) == ops(small)
    assert ops(large).total() <= 18
    assert_equivalent(source, large, {"x": noise(40, many)}, atol=1e-6)
