"""Every thread of SplitGather and SplitMatMul, run on the host under sanitizers, against numpy."""

import dataclasses
import itertools
import json
import subprocess

import numpy as np
import pytest
from fused import ID_TYPES, TABLE_TYPES, Gather, MatMul, random_gather, random_matmul
from onnx import helper, numpy_helper

from splitv_onnx.domain.split_gather import Lookup
from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.domain.split_matmul import Layer
from splitv_onnx.domain.split_matmul_body import Activation

pytestmark = pytest.mark.slow

STYLES = ["lookups", "fixed", "offsets", "ends"]
WIPED = np.frombuffer(b"\xa5" * 4, np.float32)[0]
# In the order of each op's Attributes, and of the enums in ops/gather/layout.h.
ATTRIBUTES = {
    "SplitGather": "axis bags kinds columns lengths offset_columns starts rows widths zero_points"
    " scales",
    "SplitMatMul": "starts depths widths activation alpha",
}
IDS, TABLES = ["int32", "int64", "float32"], ["float32", "float16", "uint8", "int8"]


def encode(array, kind=0, shift=0):
    header = [kind, shift * array.itemsize, array.nbytes, array.ndim, *array.shape]
    return f"{' '.join(map(str, header))}\n".encode() + array.tobytes()


def request(case, shifts):
    """Give the op's name and its arguments. A shift moves an input by so many elements."""
    graph = case.model(function=False).graph
    [node] = graph.node
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    parts = [
        encode(np.array(attributes[name], "f4" if name in ("scales", "alpha") else "i8"))
        for name in ATTRIBUTES[node.op_type].split()
    ]
    values = {each.name: numpy_helper.to_array(each) for each in graph.initializer} | case.feeds
    for name, types, shift in zip(node.input, [IDS, TABLES, IDS], shifts, strict=True):
        parts.append(encode(values[name], types.index(values[name].dtype.name), shift))
    return node.op_type, b"".join(parts)


@pytest.fixture
def run(programs):
    """Run a case in tests/cuda/native/fused_pipe.cc, and give its output and its launches."""
    process = subprocess.Popen(
        [programs / "fused_pipe"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )

    def run(case, shifts=(0, 0, 0), output_shift=0, row_step=0, units=0):
        op, arguments = request(case, shifts)
        process.stdin.write(f"{op} {4 * output_shift} {row_step} {units}\n".encode() + arguments)
        process.stdin.flush()
        line = process.stdout.readline()
        assert line.endswith(b"}\n"), "the emulator stopped"
        reply = json.loads(line)
        allocation = np.frombuffer(process.stdout.read(reply["bytes"]), np.float32)
        assert (allocation[:output_shift] == WIPED).all()
        leading = case.x.shape[:-1] if op == "SplitMatMul" else (reply["rows"],)
        return allocation[output_shift:].reshape(*leading, -1), reply["launches"]

    with process:
        yield run
    assert process.returncode == 0


@pytest.fixture
def check(run):
    def check(case, **options):
        """Compare with numpy, and give each launch's unit."""
        output, launches = run(case, **options)
        case.check(output)
        return [launch["unit"] for launch in launches]

    return check


def layers_of(shapes, seed=0):
    """Give a case whose layers of these (depth, width) read the input from left to right."""
    rng = np.random.default_rng(seed)
    starts = [0, *itertools.accumulate(depth for depth, _ in shapes)]
    layers = [
        Layer(start, rng.standard_normal(shape, "f4"), rng.standard_normal(shape[1], "f4"))
        for start, shape in zip(starts, shapes, strict=False)
    ]
    return MatMul(rng.standard_normal((11, starts[-1]), "f4"), layers)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("table_type", TABLE_TYPES)
def test_every_type_and_kind_of_lookup(check, style, table_type):
    units = set()
    for seed, id_type in itertools.product(range(12), ID_TYPES):
        case = random_gather(seed, style, id_type, table_type, batch=1 + seed)
        units.update(check(case, row_step=[0, 1, 2, 1][seed % 4]))
    assert units == {1, 4}


@pytest.mark.parametrize("activation", Activation, ids=lambda each: each.name)
def test_every_activation_at_every_rank(check, activation):
    for seed, leading in enumerate([(), (1,), (5,), (2, 9), (3, 1, 4), (33,)] * 2):
        check(random_matmul(seed, leading, activation), row_step=seed % 2)


@pytest.mark.parametrize(("count", "launches"), [(64, 1), (65, 1), (640, 1), (641, 2), (1300, 3)])
@pytest.mark.parametrize("unit", [1, 4])
def test_every_table_of_pieces(check, count, launches, unit):
    widths = [unit * (1 + i % 3) for i in range(count)]
    assert check(random_gather(1, "offsets", widths=widths, batch=3)) == [unit] * launches
    assert check(layers_of([(width, width) for width in widths])) == [unit] * launches


@pytest.mark.parametrize("shift", range(1, 5))
def test_vectors_are_used_only_at_their_alignment(check, shift):
    """The sanitizer stops at a load that a device would fault on."""
    unit = 4 if shift == 4 else 1
    for table_type in TABLE_TYPES:
        case = random_gather(2, "ends", "int32", table_type, [4, 8], 5)
        assert check(case, shifts=(shift, 0, shift)) == [4]
        assert check(case, shifts=(0, shift, 0)) == check(case, output_shift=shift) == [unit]
        moved = [dataclasses.replace(field, start=field.start + shift) for field in case.fields]
        table = np.pad(case.table, (shift, 0))
        assert check(dataclasses.replace(case, table=table, fields=moved)) == [unit]
    case = layers_of([(8, 4), (4, 8)])
    assert check(case, shifts=(shift, 0, 0)) == [4]
    assert check(case, shifts=(0, shift, 0)) == check(case, shifts=(0, 0, shift)) == [unit]
    assert check(case, output_shift=shift) == [unit]
    assert check(dataclasses.replace(case, x=np.pad(case.x, [(0, 0), (0, shift)]))) == [4]
    moved = [dataclasses.replace(layer, start=layer.start + shift) for layer in case.layers]
    assert check(MatMul(np.pad(case.x, [(0, 0), (shift, 4 - shift)]), moved)) == [4]
    assert check(layers_of([(shift, 4), (8 - shift, 4)])) == [4]


@pytest.mark.parametrize("unit", [1, 4])
def test_the_first_warp_stores_the_first_bytes(run, unit):
    """Across pieces, and in the next rows too where rows are short."""
    for widths, units, row_step in [([3, 20, 40], 32, 1), ([1, 3], 4, 8)]:
        widths = [unit * width for width in widths]
        lookups = random_gather(1, "offsets", widths=widths, batch=row_step)
        layers = layers_of([(2, width) for width in widths])
        for case in lookups, dataclasses.replace(layers, x=layers.x[:row_step]):
            output, _ = run(case, row_step=row_step, units=units)
            assert np.flatnonzero(output != WIPED).tolist() == list(range(32 * unit))


def test_threads_share_rows_only_once_they_fill_a_card(run):
    table = np.zeros(1024, np.float16)
    for batch, length, row_step in [(500, 1, 500), (900, 1, 512), (2100, 1, 525), (900, 2, 900)]:
        case = Gather(np.zeros((batch, 2), int), table, [Lookup(0, 0, 1, 1024, length)])
        output, [launch] = run(case)
        assert (launch["row_step"], output.any()) == (row_step, False)


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_plain_lookup_keeps_every_value(run, width, dtype):
    table = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(dtype)
    rows = len(table) // width
    output, _ = run(Gather(np.arange(rows)[:, None], table, [Lookup(0, 0, rows, width)]))
    is_number = ~np.isnan(table)
    assert output.ravel()[is_number].tobytes() == table[is_number].astype("f4").tobytes()
    assert np.isnan(output.ravel()[~is_number]).all()


@pytest.mark.parametrize("table_type", TABLE_TYPES)
@pytest.mark.parametrize("width", [3, 4])
def test_an_id_out_of_range_is_a_row_of_zeros(run, table_type, width):
    faults = {
        "int32": [2, -3, 2**31 - 1, -(2**31)],
        "int64": [2, -3, 2**32, -(2**32), 2**63 - 1, -(2**63)],
        "float32": [2, -3, np.nan, np.inf, -np.inf, 2.0**32, 2.0**63, -(2.0**63), 2.0**64],
    }
    # Each field has two rows of -6, between its neighbours'.
    stored, zero_point = (1, 7) if "int" in table_type else (-6, 0)
    pools = [(1, Kind.SUM), (2, Kind.SUM), (2, Kind.MEAN), (2, Kind.MAX)]
    fields = [
        Lookup(0, 2 * width * i, 2, width, *pool, zero_point=zero_point)
        for i, pool in enumerate(pools)
    ]
    for id_type, values in faults.items():
        ids = np.array([[value, 1] for value in values], id_type)
        output, _ = run(Gather(ids, np.full(8 * width, stored, table_type), fields))
        assert output.tolist() == [np.repeat([0, -6, -3, 0], width).tolist()] * len(values)


@pytest.mark.parametrize("has_end", [False, True])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("count", [0, 5])
def test_bad_offsets_are_cut_to_the_ids(run, has_end, dtype, count):
    limits = np.iinfo(dtype)
    offsets = [-1, 2, 1, 6, limits.min, limits.max, 3, limits.max // 2 + 2, 4]
    table, ids = 2.0 ** np.arange(5, dtype="f4"), np.arange(count)[:, None]
    case = Gather(ids, table, [Lookup(0, 0, 5, 1)], np.array(offsets, dtype)[:, None], 0, has_end)
    bounds = np.clip(offsets + [count] * (not has_end), 0, count)
    expected = [table[first:end].sum() for first, end in itertools.pairwise(bounds)]
    assert run(case)[0].ravel().tolist() == expected


@pytest.mark.parametrize("activation", Activation, ids=lambda each: each.name)
@pytest.mark.parametrize("unit", [1, 4])
def test_a_nan_stays_in_its_row_and_layer_and_large_sums_make_none(run, activation, unit):
    case = layers_of([(unit, unit), (2 * unit, 3 * unit), (unit, unit)])
    case.activation = activation
    case.x[0, unit], case.x[1] = np.nan, 1e15
    output, _ = run(case, row_step=1)
    assert np.flatnonzero(np.isnan(output)).tolist() == list(range(unit, 4 * unit))
    case.check(output)
