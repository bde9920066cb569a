import numpy as np
from graphs import noise, ops
from promise import spoilt
from ranking_graphs import COUNT, ranked, ranker, request
from rewrites import CAT, reasons

LAYER = f"x = {CAT} (user, item) h = Gemm <transB = 1> (x, w, b) "
NORM = "y = BatchNormalization(h, gain, b, mean, gain)"


def normed(body, gain=None):
    gain = 1 + abs(noise(48)) / 4 if gain is None else gain
    return ranker(COUNT + body, w=noise(48, 64), b=noise(48), mean=noise(48, seed=1), gain=gain)


def test_the_norm_goes_into_the_weights_of_a_whole_or_a_split_layer():
    source = normed(LAYER + NORM)
    assert ops(ranked(source, spoilt(request(source, 3)))[0]) == {"Gemm": 2}
    whole = ops(ranked(source, skip=["split-weights"])[0])
    assert (whole["Gemm"], whole["BatchNormalization"]) == (1, 0)


def test_it_stays_where_the_layer_has_another_reader():
    source = normed(LAYER + NORM.replace("y =", "n =") + " y = Add(n, h)")
    assert "norms" not in ranked(source)[1].fired


def test_it_stays_where_one_gain_would_drown_the_others_in_8_bits():
    source = normed(LAYER + NORM, np.float32([1e4, *[1] * 47]))
    assert "a quantizer" in reasons(ranked(source)[1], "norms")
