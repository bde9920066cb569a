"""What the optimizer writes reaches the opsets that toolchains ask for."""

import onnx
import pytest
from fused import random_gather, random_matmul
from graphs import assert_same, stock_session
from random_lanes import RandomLanes
from rewrites import STYLES, batched

import splitv_onnx as sv
from splitv_onnx.domain.split_matmul_body import Activation


def moved(model):
    for opset in (13, 11):
        result = sv.convert(model, "standard", opset)
        onnx.checker.check_model(result, full_check=True)
        yield stock_session(result)


@pytest.mark.parametrize("seed", range(24))
def test_batched_branches(seed):
    grown = RandomLanes(seed)
    source = grown.model()
    model, _ = batched(source, STYLES[seed % len(STYLES)], ("standard", "custom")[seed % 2])
    feeds = grown.feeds(2, 2)
    expected = stock_session(source, optimized=False).run(None, feeds)
    scale = max(1, *(abs(output).max() for output in expected))
    for session in moved(model):
        assert_same(session.run(None, feeds), expected, 2e-5 * scale)


@pytest.mark.parametrize("style", ["lookups", "fixed", "offsets", "ends"])
@pytest.mark.parametrize(
    ("seed", "id_type", "table_type"),
    [(0, "int64", "float32"), (1, "float32", "float16"), (2, "int32", "uint8")],
)
def test_split_gather(style, seed, id_type, table_type):
    case = random_gather(seed, style, id_type, table_type)
    for session in moved(case.model()):
        case.check(*session.run(None, case.feeds))


@pytest.mark.parametrize("activation", Activation)
def test_split_matmul(activation):
    case = random_matmul(0, (2, 3), activation)
    for session in moved(case.model(20)):
        case.check(*session.run(None, case.feeds))
