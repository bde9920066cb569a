"""The exporters' check, with numpy as the framework."""

import warnings

import numpy as np
import pytest
from graphs import noise, parse

import splitv_onnx as sv
from splitv_onnx.converters._checking import check

pytestmark = pytest.mark.filterwarnings("error::splitv_onnx.SplitVWarning")
NUMBERS = {"zero": [0], "one": [1], "step": [4], "less": [-2], "end": [2**63 - 1]}


def export(body, inputs="float[n, t] x", **weights):
    model = parse(f"g ({inputs}) => (float y) {{ {body} }}", **NUMBERS, **weights)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def numpy_net(function):
    def run(feeds):
        with warnings.catch_warnings(action="ignore"):
            return [function(*feeds.values())]

    return run


def pooled_middle(op):
    middle = "s = Slice(x, zero, end, one, step) m = Slice(s, one, less, one)"
    return export(f"{middle} y = {op}(m, one)")


@pytest.mark.parametrize("example", [{}, {"x": noise(2, 12)}, {"x": noise(2, 40)}])
def test_a_pooled_piece_is_checked_where_it_holds_something(example):
    net = numpy_net(lambda x: x[:, ::4][:, 1:-2].mean(1, keepdims=True))
    check(pooled_middle("ReduceMean"), example, net, "numpy")
    with pytest.raises(sv.VerificationError, match="differs from numpy"):
        check(pooled_middle("ReduceSum"), example, net, "numpy")


def test_a_fault_at_a_length_of_one_is_caught():
    model = export("y = Squeeze(x, one)", "float[n, 1, 4] x")
    with pytest.raises(sv.VerificationError, match=r"shape \[1, 1, 4\].*length of 1"):
        check(model, {"x": noise(3, 1, 4)}, numpy_net(np.squeeze), "numpy")


def test_float_ids_come_from_all_over_their_table():
    table, example = noise(50, 2), {"x": np.zeros(20, np.float32)}
    net = numpy_net(lambda x: table[x.astype(int)])
    body = "i = Cast <to = 7> (x) y = Gather(T, i)"
    check(export(body, "float[n] x", T=table), example, net, "numpy")
    with pytest.raises(sv.VerificationError, match="differs from numpy"):
        check(
            export(body, "float[n] x", T=np.vstack([table[:1], -table[1:]])), example, net, "numpy"
        )


def test_outputs_that_are_all_nan_get_other_values_and_then_a_warning():
    def shifted(by):
        return export("s = Sub(x, k) y = Log(s)", k=np.float32(by))

    with pytest.raises(sv.VerificationError, match="differs from numpy"):
        check(shifted(20), {}, numpy_net(lambda x: np.log(x - 30)), "numpy")
    with pytest.warns(sv.SplitVWarning, match="'y' were not checked.*example"):
        check(shifted(1e6), {}, numpy_net(lambda x: np.log(x - np.float32(1e6))), "numpy")


@pytest.mark.parametrize(
    "message",
    [
        'in user code:\n\n    File "net.py", line 17, in call  *\n        y = f(x)\n\n    Too short',
        'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    f()\n    ^^^\nToo short',
        'Defined at (most recent call last):\n  File "a.py", line 1\n\n  File "b.py", line 2\n\nToo short.',
    ],
)
def test_a_frameworks_refusal_is_quoted_without_its_call_stack(message):
    def refuse(feeds):
        raise ValueError(message)

    with pytest.warns(sv.SplitVWarning, match="numpy cannot run it: Too short$"):
        check(export("y = Relu(x)"), {"x": noise(2, 3)}, refuse, "numpy")
