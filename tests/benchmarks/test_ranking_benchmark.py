"""The ranking benchmark feeds each model its own request, and sums up rightly."""

import sys

import onnx
from graphs import needs_kernel, noise, parse
from shared_data import ROOT

sys.path.append(str(ROOT))
from benchmarks import ranking


@needs_kernel
def test_each_way_is_checked_and_timed(tmp_path):
    text = "g (float[n, 3] user, float[n, 3] item) => (float[n, 3] y) { y = Mul(user, item) }"
    onnx.save(parse(text), tmp_path / "m.onnx")
    feeds = {"user": noise(5, 3), "item": noise(5, 3, seed=1)}
    assert len(ranking.speeds(tmp_path / "m.onnx", feeds, ["u*"], 0)) == len(ranking.WAYS)


def test_the_median_and_the_worst_stand_beside_the_mean():
    results = {str(k): {way: [k, 2] for way in ranking.WAYS} for k in (1, 2, 32)}
    rows = [line.split(" | ")[1] for line in ranking.table(results, [1, 2]).splitlines()]
    assert rows[-3:] == ["4.00 / 2.00", "2.00 / 2.00", "1.00 / 2.00"]
