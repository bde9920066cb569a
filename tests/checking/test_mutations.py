"""Every small fault that changes a model's outputs on real inputs is caught on made-up ones."""

import os

import numpy as np
import onnx
import pytest
from graphs import assert_equivalent, noise, parse
from mutants import dropped_check, survivors, swapped_words
from shared_data import SHARED, needs_shared

import splitv_onnx as sv

EACH_KIND = int(os.environ.get("SPLITV_ONNX_MUTANTS", "1"))
ROWS = (5, 40, 40, 130, 300, 7)


def recommender(width=12):
    """Float ids and dense values in one input, with a factorization machine and an MLP."""
    fields = range(len(ROWS))
    ids, rows = (", ".join(f"{letter}{k}" for k in fields) for letter in "pe")
    lookups = " ".join(f"i{k} = Cast <to = 7> (p{k}) e{k} = Gather(T{k}, i{k})" for k in fields)
    source = parse(
        f"""g (float[n, {width}] x) => (float[n, 1] y) {{
          {ids}, d0, d1 = Split <axis = 1> (x, sizes) {lookups}
          e = Concat <axis = 1> ({rows}) s = ReduceSum <keepdims = 0> (e, one) q = Mul(s, s)
          flat = Flatten <axis = 1> (e) t = Tanh(d1) all = Concat <axis = 1> (q, flat, d0, t)
          m = MatMul(all, W) h = Relu(m) o = MatMul(h, V) y = Sigmoid(o) }}""",
        sizes=[1] * len(ROWS) + [2, 4],
        one=[1],
        W=noise(48, 16) / 7,
        V=noise(16, 1) / 4,
        **{f"T{k}": noise(ROWS[k], 6, seed=k) / 2 for k in fields},
    )
    ids = np.random.default_rng(0).integers(0, ROWS, (256, len(ROWS)))
    return source, {"x": np.hstack([ids, noise(256, 6)]).astype(np.float32)}


def bands():
    """Pieces of a dynamic axis, of which the last is reached only by long inputs."""
    source = parse(
        """g (float[n, 4, t] x) => (float[n, 4, ?] y) {
          p = AveragePool <kernel_shape = [2], strides = [2]> (x)
          a = Slice(p, zero, cut, two) b = Slice(p, cut, end, two) s = Softmax <axis = 1> (a)
          u, v = Split <axis = 1> (b, sizes) w = Concat <axis = 1> (v, u) m = MatMul(W, w)
          y = Concat <axis = 2> (s, m) }""",
        zero=[0],
        cut=[50],
        end=[2**63 - 1],
        two=[2],
        sizes=[1, 3],
        W=noise(4, 4),
    )
    return source, {"x": noise(2, 4, 300)}


@pytest.mark.parametrize(
    ("build", "target"),
    [(recommender, None), (recommender, "standard"), (recommender, "custom"), (bands, None)],
)
def test_our_own_models(build, target):
    source, feeds = build()
    source = sv.optimize(source, target) if target else source
    tried, missed = survivors(source, feeds, count=6, attempts=30)
    assert (missed, sum(tried.values()) >= 6) == ([], True), tried


@pytest.mark.parametrize("seed", range(12))
def test_a_dropped_check_is_caught(seed):
    source, feeds = recommender(width="w")
    mutant = recommender(width="w")[0]
    dropped_check(mutant, np.random.default_rng(seed))
    assert_equivalent(source, mutant, feeds)
    with pytest.raises(sv.VerificationError, match="where the source refuses"):
        sv.verify(source, mutant)


@needs_shared
@pytest.mark.parametrize(
    "name", ["k_lookup_embed", "sk_matrix_onehot_lr", "sk_strmatrix_onehot_lr"]
)
def test_real_vocabularies(name):
    path = SHARED / f"models/pipelines/{name}.onnx"
    arrays = np.load(path.with_suffix(".npz")).items()
    feeds = {n: a.astype(object) if a.dtype.kind == "U" else np.nan_to_num(a) for n, a in arrays}
    tried, missed = survivors(onnx.load(path), feeds, EACH_KIND, 8 * EACH_KIND, [swapped_words])
    assert (missed, len(tried)) == ([], 1)


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("models/*.onnx")), ids=lambda path: path.stem)
def test_real_models(path):
    feeds = dict(np.load(path.with_suffix(".npz")))
    tried, missed = survivors(onnx.load(path), feeds, EACH_KIND, attempts=4 * EACH_KIND)
    assert (missed, len(tried) >= 2) == ([], True), tried
