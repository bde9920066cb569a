"""SplitGather's CPU kernels against numpy."""

import concurrent.futures
import re

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from fused import ID_TYPES, TABLE_TYPES, Gather, build, kernel_session, random_gather
from graphs import stock_session

import splitv_onnx as sv
from splitv_onnx.domain import split_gather
from splitv_onnx.domain.op import Op
from splitv_onnx.domain.split_gather import Lookup

WIDTHS = [*range(1, 11), 15, 16, 17, 24, 31, 32, 33, 70]
TABLE = np.arange(20, dtype=np.float32)
TWO_TABLES = [Lookup(1, 0, 4, 2), Lookup(0, 8, 6, 2)]


def run(case, library):
    return kernel_session(case.model(function=False), library).run(None, case.feeds)[0]


@pytest.mark.parametrize("style", ["lookups", "fixed", "offsets", "ends"])
@pytest.mark.parametrize("table_type", TABLE_TYPES)
def test_every_type_and_width(library, isa, style, table_type):
    for seed, (id_type, batch) in enumerate(zip(ID_TYPES, (7, 1, 3), strict=True)):
        case = random_gather(seed + len(table_type), style, id_type, table_type, WIDTHS, batch)
        case.check(run(case, library))


@pytest.mark.parametrize("style", ["lookups", "fixed", "offsets", "ends"])
@pytest.mark.parametrize("batch", [0, 700])
def test_no_rows_and_rows_enough_for_threads(library, style, batch):
    case = random_gather(3, style, widths=[64, 3, 40, 64], batch=batch)
    case.check(run(case, library))


def test_every_float16_is_widened_exactly(library, isa):
    table = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for width in 1, 4, 8:
        case = Gather(
            np.arange(2**16 // width)[:, None], table, [Lookup(0, 0, 2**16 // width, width)]
        )
        actual, is_number = run(case, library).ravel(), ~np.isnan(table)
        assert actual[is_number].tobytes() == table[is_number].astype(np.float32).tobytes()
        assert np.isnan(actual[~is_number]).all()


@pytest.mark.parametrize("length", [1, 2])
@pytest.mark.parametrize(
    ("dtype", "value", "shown"),
    [
        ("int64", 6, "6"),
        ("int32", -7, "-7"),
        ("int64", -(2**63), str(-(2**63))),
        ("int64", 2**32, str(2**32)),
        ("float32", 6.5, "6.5"),
        ("float32", np.nan, "NaN"),
        ("float32", -np.inf, "-inf"),
        ("float32", 2.0**64, "1.84467441e+19"),
    ],
)
def test_a_bad_id_is_named(library, length, dtype, value, shown):
    ids = np.zeros((3, 2), dtype)
    ids[2, 0] = value
    message = f"field 1: ids[2, 0] is {shown}, outside [-6, 5]: its table has 6 rows"
    with pytest.raises(Exception, match=re.escape(message)):
        run(Gather(ids, TABLE, [TWO_TABLES[0], Lookup(0, 8, 6, 2, length)]), library)


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([-1, 2], "offsets[0, 0] is -1, outside [0, 4]"),
        ([3, 2], "offsets[0, 1] is 2, outside [3, 4]"),
        ([0, 5], "offsets[0, 1] is 5, outside [0, 4]"),
    ],
)
@pytest.mark.parametrize("has_end", [False, True])
def test_bad_offsets_are_named(library, offsets, message, has_end):
    case = Gather(np.zeros((4, 2), int), TABLE, TWO_TABLES, np.array(offsets)[:, None], 0, has_end)
    with pytest.raises(Exception, match=re.escape(f"field 0: {message}")):
        run(case, library)


@pytest.mark.parametrize(
    ("ids", "table", "fields", "message"),
    [
        (np.zeros((1, 1), int), TABLE, TWO_TABLES, "read 2 columns of ids, but its axis 1 has 1"),
        (np.zeros(2, int), TABLE, TWO_TABLES, "ids must have rank 2, got rank 1"),
        (np.zeros((1, 2)), TABLE, TWO_TABLES, "ids must be int32, int64 or float32"),
        (np.zeros((1, 2), int), np.zeros(20), TWO_TABLES, "table must be float32, float16,"),
        (np.zeros((1, 2), int), TABLE, [Lookup(0, 0, 1, 1, scale=2)], "field 0 has a scale"),
    ],
)
def test_wrong_inputs_are_refused(library, monkeypatch, ids, table, fields, message):
    monkeypatch.setattr(Op, "problem", lambda *_: None)  # Or the writer would refuse them first.
    with pytest.raises(Exception, match=message):
        run(Gather(ids, table, fields), library)


def test_concurrent_runs_share_a_session(library):
    case = random_gather(0, "fixed", widths=WIDTHS, batch=200)
    session = kernel_session(case.model(function=False), library)
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for (actual,) in pool.map(lambda _: session.run(None, case.feeds), range(9)):
            case.check(actual)


def test_the_output_has_its_shape_at_load(library):
    model = Gather(np.zeros((1, 2), int), TABLE, TWO_TABLES).model(function=False)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert kernel_session(model, library).get_outputs()[0].shape == ["ids_0", 4]


@pytest.mark.parametrize("length", [1, 2])
def test_a_mapped_table_of_over_2_to_the_32_elements(library, tmp_path, length):
    size, last_row = 2**32 + 32, list(range(1, 17))
    with (tmp_path / "table").open("wb") as file:  # Sparse, so that it takes no room.
        file.seek(size - 16)
        file.write(bytes(last_row))
    fields = [Lookup(0, 0, size // 16, 16, length), Lookup(2, size - 32, 2, 16)]
    table = ir.ExternalTensor(
        "table", 0, size, ir.DataType.UINT8, shape=ir.Shape([size]), name="t", base_dir=tmp_path
    )
    feeds = {"ids": np.array([[size // 16 - 1, 0, 1], [-1, 2**27, -1]] * 5)}
    model = build(feeds, lambda b, ids: [split_gather.write(b, ids, b.stored(table), fields)])
    onnx.save(model, tmp_path / "model.onnx")
    for session in sv.session(tmp_path / "model.onnx"), stock_session(tmp_path / "model.onnx"):
        assert session.run(None, feeds)[0].tolist() == [last_row * 2] * 10


def test_a_table_large_enough_for_huge_pages_and_prefetching(library):
    rng = np.random.default_rng(0)
    ids, table = rng.integers(-(2**18), 2**18, (99, 3)), rng.random(2**22, np.float32)
    case = Gather(ids, table, [Lookup(0, 0, 2**18, 16), Lookup(1, 0, 2**18, 16, length=2)])
    case.check(run(case, library))
