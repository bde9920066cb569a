import numpy as np
from graphs import ops
from rewrites import cut, graph, optimized, reasons

import splitv_onnx as sv


def test_the_kernel_stays_out_of_a_quantised_group():
    source = graph(
        """q = QuantizeLinear(x, k) d = DequantizeLinear(q, k) """
        + cut("a, b", data="d")
        + "p = QuantizeLinear(a, k) r = QuantizeLinear(b, k) y = DequantizeLinear(p, k) z = DequantizeLinear(r, k) "
        + cut("v, w"),
        "y z v w",
        k=np.float32(0.1),
        s=[2, 4],
    )
    model, report = optimized(source, (2, 6), target="custom")
    assert (ops(model)["Split"], ops(model)["SplitV"]) == (1, 1)
    assert "QDQ" in reasons(report, "kernel")
    assert ops(sv.optimize(source, "custom", skip=["kernel"]))["SplitV"] == 0


def test_the_kernel_stays_out_from_between_transposes():
    source = graph(
        "t = Transpose(x) " + cut("a, b", data="t", axis=0) + "y = Transpose(a) z = Transpose(b)",
        "y z",
        s=[2, 4],
    )
    assert "Transposes" in reasons(optimized(source, (2, 6), target="custom")[1], "kernel")


def test_wide_pieces_of_a_small_tensor_stay_with_split():
    source = graph(cut("y, z"), "y z", "float[n, 96] x", s=[32, 64])
    chosen = [
        set(ops(optimized(source, (2, 96), target="custom", shapes=shapes)[0]))
        for shapes in ({"x": (8, 96)}, {"x": (1024, 96)}, {})
    ]
    assert chosen == [{"Split"}, {"SplitV"}, {"SplitV"}]
