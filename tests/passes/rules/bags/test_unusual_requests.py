"""What a source answers although PyTorch would not, and what it refuses."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from bag_loops import (
    WIDTH,
    assert_alike,
    counted_loop,
    fixed,
    jagged,
    model,
    rewritten,
    stacked,
    while_loop,
)
from graphs import noise, ops, parse
from onnx import numpy_helper

LOOPS = [counted_loop, while_loop]
targets = pytest.mark.parametrize("target", ["standard", "custom", "portable"])


def answered(source, target, *requests, **settings):
    result = rewritten(source, target=target, **settings)[0]
    assert not ops(result)["Loop"]
    return assert_alike(source, result, requests)


def lists(**numbers):
    return {name: np.array(each, np.int64) for name, each in numbers.items()}


@targets
@pytest.mark.parametrize("loop", LOOPS)
def test_a_bad_id_that_no_bag_holds_is_refused_only_where_the_source_looks_it_up(loop, target):
    requests = [
        lists(ids_0=[0, 1, 2, 999], offsets_0=[0, 1, 2, 3]),
        lists(ids_0=[999, 1, 2, 3], offsets_0=[1, 2, 4]),
    ]
    assert answered(jagged([loop(has_end=True)]), target, *requests) == [loop is counted_loop] * 2


@targets
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_offsets_that_fall_or_lie_outside_are_read_as_slice_reads_them(mode, target):
    ids = np.arange(12).reshape(2, 6) % 5
    offsets = [[[4, 1, 5], [0, 6, 2]], [[0, 9, -2], [-9, -4, -7]]]
    requests = [lists(ids=ids, offsets=each) for each in offsets]
    if mode == "max" and onnxruntime.__version__.startswith("1.20"):
        requests = [lists(ids=ids, offsets=[[-6, -4, 5], [-9, 1, 3]])]
    assert all(answered(stacked([while_loop(mode)] * 2), target, *requests))


@pytest.mark.parametrize(
    ("loop", "expected"),
    [(counted_loop, [False, True, True, True]), (while_loop, [True, False, True, False])],
)
def test_weights_of_another_length(loop, expected):
    given = lists(ids_0=[1, 2, 3, 4], offsets_0=[0, 2])
    requests = [given | {"weights_0": noise(count)} for count in (1, 3, 4, 5)]
    assert answered(jagged([loop(weighted=True)]), "standard", *requests) == expected


@targets
@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("count", [1, 4])
def test_an_empty_batch_is_refused_only_by_a_sequence_of_no_rows(count, loop, target):
    matrices = {f"matrix_{k}": np.zeros((0, 3), np.int64) for k in range(count)}
    nothing = dict.fromkeys(["ids", "offsets"], np.zeros((count, 0), np.int64))
    for layout, feeds in ((fixed, matrices), (stacked, nothing)):
        assert answered(layout([loop()] * count), target, feeds) == [loop is counted_loop]


@targets
def test_one_empty_table_among_others_is_refused(target):
    feeds = lists(ids_0=[1], offsets_0=[], ids_1=[1, 2], offsets_1=[0, 1])
    assert answered(jagged([while_loop()] * 2), target, feeds) == [False]


@targets
@pytest.mark.parametrize("count", [1, 4])
def test_bags_counted_on_another_input_must_be_as_many(count, target):
    before = """n# = Shape(items) batch# = Gather(n#, zero) numel# = Mul(batch#, three)
        offsets# = Range(zero, numel#, three) ids# = Reshape(matrix#, flat) """
    inputs = ["int64[batch, 3] matrix#", "float[batch] items"]
    source = model([counted_loop()] * count, inputs, before, three=3)
    result = rewritten(source, target=target)[0]
    assert not {"Loop", "If"} & set(ops(result))
    feeds = {f"matrix_{k}": np.full((2, 3), k) for k in range(count)} | {"items": noise(2)}
    assert assert_alike(source, result, [feeds]) == [True]
    for rows in (0, 1, 3):
        odd = feeds | {f"matrix_{count - 1}": np.ones((rows, 3), np.int64)}
        assert assert_alike(result, result, [odd]) == [False]


@targets
@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("name", ["ids", "offsets"])
def test_a_reshape_before_the_loop_keeps_its_check(name, loop, target):
    inputs = [f"int64[?] {'given' if each == name else each}#" for each in ("ids", "offsets")]
    source = model([loop()], inputs, f"{name}# = Reshape(given#, three) ", three=[3])
    other = "offsets_0" if name == "ids" else "ids_0"
    requests = [lists(given_0=range(count), **{other: [0, 1, 2]}) for count in (3, 4)]
    assert answered(source, target, *requests) == [True, False]


def test_a_mean_in_float16_does_not_overflow():
    table = np.full((5, WIDTH), 30, np.float16)
    source = jagged([counted_loop("mean")], dtype="float16", table_0=table)
    assert answered(source, "standard", lists(ids_0=[0] * 3000, offsets_0=[0, 1, 2])) == [True]


def test_a_long_body_is_left_alone():
    chain = " ".join(f"h{k + 1} = Tanh(h{k})" for k in range(400))
    source = parse(
        f"""g (float[4] x) => (float[4] y) {{
        y = Loop(n, yes, x) <body = b (int64 i, bool c, float[4] h0) => (bool go, float[4] h400) {{
            {chain} s = ReduceMax <keepdims = 0> (h400) go = Greater(s, least) }}> }}""",
        n=3,
        yes=True,
        least=np.float32(0),
    )
    assert ops(rewritten(source)[0]) == ops(source)


@pytest.mark.parametrize("target", ["standard", "custom"])
def test_maxima_hold_no_infinity_and_load_without_a_warning(target, capfd):
    result = rewritten(stacked([while_loop("max")] * 3), target=target)[0]
    assert all(np.isfinite(numpy_helper.to_array(t)).all() for t in result.graph.initializer)
    onnxruntime.InferenceSession(result.SerializeToString())
    assert not capfd.readouterr().err


_PEAK = """import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
onnxruntime.InferenceSession(sys.argv[1], options).run(None, dict(numpy.load(sys.argv[2])))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads Linux's peak")
def test_memory_follows_the_request_whatever_was_tuned_for(tmp_path):
    """The rows of all these ids take 250 MB, and padded alike 20 GB."""
    source = jagged([counted_loop()], table_0=noise(5, 64))
    lengths = np.append(np.full(4000, 240), 20_000)
    ids, starts = np.zeros(lengths.sum(), np.int64), lengths.cumsum() - lengths
    np.savez(tmp_path / "feeds.npz", ids_0=ids, offsets_0=starts)
    shapes = {"ids_0": (12,), "offsets_0": (4,)}
    results = [rewritten(source, target=each, shapes=shapes)[0] for each in ("standard", "custom")]
    peaks = []
    for each in (source, *results):
        onnx.save(each, tmp_path / "model.onnx")
        command = [sys.executable, "-c", _PEAK, tmp_path / "model.onnx", tmp_path / "feeds.npz"]
        peaks.append(int(subprocess.run(command, capture_output=True, check=True).stdout))
    assert max(peaks) < 3 * peaks[0]
