import pytest
from graphs import TARGETS, ops, sizes_in
from rewrites import GEMM, optimized, reasons, recommender


@pytest.mark.parametrize("target", TARGETS)
def test_small_gemms_are_grouped(target):
    skip = ["batch"] * (target == "custom")  # It would write a SplitMatMul.
    source = recommender(GEMM)
    model, report = optimized(source, (1, 10), (5, 10), atol=1e-5, target=target, skip=skip)
    assert ops(model) == {"Gemm": 1, "Relu": 1}
    assert "NaN" in str(report)


def test_matmuls_of_any_rank_are_grouped_up_to_a_different_activation():
    source = recommender("m# = MatMul(p#, w#) h# = Add(b#, m#)", shape="2, n", rank=3, odd_one=2)
    assert sizes_in(optimized(source, (2, 3, 10), atol=1e-5, skip="batch")[0]) == [(4, 4, 2)]


def test_groups_are_smaller_for_larger_batches():
    source = recommender(GEMM, widths=[8] * 40)
    gemms = [
        ops(optimized(source, (2, 320), atol=1e-5, shapes={"x": (batch, 320)}, skip="batch")[0])[
            "Gemm"
        ]
        for batch in (1, 1024)
    ]
    assert 1 < gemms[0] < gemms[1] < 40


def test_a_scaled_gemm_is_not_grouped():
    source = recommender("h# = Gemm <alpha = 2.0> (p#, w#, b#)")
    assert "scales" in reasons(optimized(source, (2, 10), atol=1e-5)[1], "group-matmuls")
