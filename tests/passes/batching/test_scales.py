"""Tables of unlike magnitudes share one Gather, and give the rows that they gave."""

import numpy as np
import onnx
import pytest
from graphs import noise, ops, stock_session
from quantizers import error_after
from rewrites import each, graph

import splitv_onnx as sv
from splitv_onnx import cli
from splitv_onnx.passes.patterns import ranges

LANES, ROWS = 24, 300
EVERY_ID = {"x": np.repeat(np.arange(-ROWS, ROWS)[:, None], LANES, 1)}
ONE_ROW = {"x": (1, LANES)}


def tables(*magnitudes, width=4):
    sizes = np.resize(np.float32(magnitudes), LANES)
    return [noise(ROWS + k, width, seed=k) * size for k, size in enumerate(sizes)]


def lookups(arrays, kept=slice(None)):
    lane = "i# = Gather <axis = 1> (x, k#) r# = Gather(t#, i#)"
    body = f"""{each(LANES, lane)} j = Concat <axis = 1> ({each(LANES, "r#", ", ")})
        y = Gather <axis = 1> (j, kept)"""
    weights = {f"t{k}": array for k, array in enumerate(arrays)}
    weights |= {f"k{k}": [k] for k in range(LANES)} | {"kept": list(range(LANES)[kept])}
    return graph(body, inputs=f"int64[n, {LANES}] x", rank=3, **weights)


def assert_same_bits(source, model):
    wanted, found = (stock_session(each).run(None, EVERY_ID)[0] for each in (source, model))
    np.testing.assert_array_equal(found.view(np.uint32), wanted.view(np.uint32))


def table_count(model):
    return sum(t.data_type == 1 and t.dims[:1] >= [ROWS] for t in model.graph.initializer)


@pytest.mark.parametrize("target", ["standard", "portable"])
def test_every_bit_comes_back(target):
    arrays = tables(5, 0.3, 0.002, 0)
    arrays[2][7] = np.nan, -np.inf, -0.0, 1e-44
    source = lookups(arrays)
    model = sv.optimize(source, target, shapes=ONE_ROW)
    assert (table_count(model), ops(model)["Div"]) == (1, 1)
    assert_same_bits(source, model)


def test_one_huge_number_in_a_small_table_does_not_overflow():
    arrays = tables(1, 0.01, width=256)
    arrays[1][ROWS // 3, 17] = 3e38
    source = lookups(arrays)
    assert_same_bits(source, sv.optimize(source, shapes=ONE_ROW))


def test_tables_on_disk_are_scaled_as_they_are_copied(tmp_path):
    source, (before, after) = lookups(tables(5, 0.01)), (tmp_path / "a.onnx", tmp_path / "b.onnx")
    onnx.save(lookups(tables(5, 0.01)), before, save_as_external_data=True, size_threshold=4900)
    assert not cli.main(["optimize", str(before), "-o", str(after), "--shape", f"x=1,{LANES}"])
    model = onnx.load(after)
    assert table_count(model) == 1
    assert_same_bits(source, model)


@pytest.mark.parametrize("tool", ["static", "dynamic", "runtime-float16", "common-float16"])
def test_the_small_tables_keep_their_digits_in_fewer_bits(tool):
    source = lookups(tables(5, 0.01), kept=slice(1, None, 2))
    model, wanted = sv.optimize(source, shapes=ONE_ROW), stock_session(source).run(None, EVERY_ID)
    assert table_count(model) == 1
    before, after = (error_after(tool, each, EVERY_ID, wanted) for each in (source, model))
    assert after < 2 * before + 0.005


def test_tables_too_far_apart_for_a_float16_divisor_stay_apart():
    assert table_count(sv.optimize(lookups(tables(1, 1e-6)), shapes=ONE_ROW)) == 2


@pytest.mark.parametrize(("magnitudes", "target"), [((1, 0.5), "standard"), ((1, 0.01), "custom")])
def test_nothing_is_scaled_without_need(magnitudes, target):
    model = sv.optimize(lookups(tables(*magnitudes)), target, shapes=ONE_ROW)
    assert (table_count(model), ops(model)["Div"]) == (1, 0)


def test_no_lift_passes_the_largest_table():
    assert ranges.lifts([8, 4.1, 4, 1, 0.9, 0]) == [1, 1, 2, 8, 8, 1]
