import numpy as np
import pytest
from graphs import OPSETS, assert_equivalent, noise, ops, parse
from rewrites import STYLES, batched, each, reasons

pytestmark = pytest.mark.skipif(23 not in OPSETS, reason="RMSNormalization came with opset 23")


def heads(scale, result="float"):
    body = f"""{each(8, "p#", ", ")} = Split <axis = 1, num_outputs = 8> (x)
        {each(8, "r# = RMSNormalization(p#, w#)")} y = Concat <axis = 1> ({each(8, "r#", ", ")})"""
    scales = {f"w{k}": scale(k) for k in range(8)}
    return parse(f"g (float[n, 32] x) => ({result}[n, 32] y) {{ {body} }}", 23, 11, **scales)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("is_shared", [False, True])
def test_heads_are_normalized_at_once(is_shared, style):
    source = heads(lambda k: noise(4, seed=0 if is_shared else k))
    model, _ = batched(source, style)
    assert (ops(model)["RMSNormalization"], ops(model)["Mul"]) == (1, not is_shared)
    assert_equivalent(source, model, {"x": noise(1, 32)}, {"x": noise(5, 32)}, atol=1e-6)


def test_a_scale_of_another_type_stops_the_lanes():
    _, report = batched(heads(lambda k: noise(4, seed=k).astype(np.float64), "double"))
    assert "8 branches stop at RMSNormalization" in reasons(report, "batch")
