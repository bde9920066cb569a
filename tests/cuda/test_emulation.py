"""The plan and every thread of the grid, run on the host under sanitizers, against numpy."""

import itertools
import json
import math
import subprocess
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow

SHAPES = json.loads((Path(__file__).parents[2] / "benchmarks" / "shapes.json").read_text())
UNITS = [1, 2, 4, 8, 16]
WIPED = b"\xa5"


@pytest.fixture
def split(programs):
    """Split random bytes in tests/cuda/native/split_pipe.cc, check them, and return the launches."""
    rng = np.random.default_rng(0)
    process = subprocess.Popen(
        [programs / "split_pipe"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )

    def run(rows, widths, input_shift=0, output_shifts=0, unwanted=(), wide_index=False):
        x = np.frombuffer(rng.bytes(rows * sum(widths)), np.uint8).reshape(rows, -1)
        edges = [0, *itertools.accumulate(widths)]
        expected = np.split(x, edges[1:-1], axis=1)
        shifts = np.broadcast_to(output_shifts, len(widths))
        wanted = [i for i in range(len(widths)) if i not in unwanted]
        lines = [f"{rows} {sum(widths)} {input_shift} {wide_index:d} {len(wanted)}\n"]
        lines += [f"{edges[i]} {widths[i]} {shifts[i]}\n" for i in wanted]
        process.stdin.write("".join(lines).encode() + x.tobytes())
        process.stdin.flush()
        launches = process.stdout.readline()
        assert launches.endswith(b"]\n"), f"the emulator stopped on {lines[:20]}"
        for i in wanted:
            allocation = WIPED * shifts[i] + expected[i].tobytes()
            right = process.stdout.read(len(allocation)) == allocation
            assert right, f"piece {i} is wrong in {lines[:20]}"
        return json.loads(launches)

    with process:
        yield run
    assert process.returncode == 0


def vector_stores(launches):
    return sum(launch["vector_stores"] for launch in launches)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("pieces", [1, 2, 8, 9, 64, 65, 512, 513, 1030])
def test_every_table_stores_whole_vectors_up_to_each_pieces_end(split, unit, pieces):
    for first_width, rows, wide_index in [(1, 77, False), (601, 37, False), (601, 37, True)]:
        widths = [first_width * unit] + [unit] * (pieces - 1)
        launches = split(rows, widths, wide_index=wide_index)
        assert [launch["unit"] for launch in launches] == [unit] * math.ceil(pieces / 512)
        assert vector_stores(launches) == sum(rows * width // 16 for width in widths)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("units", [[1, 3, 2, 59], [1, 777, 5]], ids=["narrow", "wide"])
def test_every_row_count_around_a_tile(split, unit, units):
    widths = [count * unit for count in units]
    tile = split(600, widths)[0]["tile_rows"]
    for rows in {*range(1, 35), tile - 1, tile, tile + 1, 2 * tile - 1, 2 * tile + 1}:
        assert vector_stores(split(rows, widths)) == sum(rows * width // 16 for width in widths)


@pytest.mark.parametrize("widths", [[16, 32, 16], [4, 12, 8], [1024, 48]])
def test_every_alignment(split, widths):
    for input_shift, output_shift in itertools.product(range(16), repeat=2):
        [launch] = split(19, widths, input_shift, output_shift)
        assert launch["unit"] == math.gcd(16, input_shift, output_shift, *widths)


def test_an_unaligned_output_leaves_the_others_their_vectors(split):
    assert vector_stores(split(64, [4, 8, 12], output_shifts=[0, 4, 0])) == 64 * (4 + 12) // 16


@pytest.mark.parametrize("unwanted", [{0}, {1}, {3}, {0, 1}, {0, 2, 3}])
@pytest.mark.parametrize("widths", [[3, 16, 1, 32], [16, 1001, 48, 7]])
def test_unwanted_columns_are_skipped(split, widths, unwanted):
    kept = [width for i, width in enumerate(widths) if i not in unwanted]
    assert vector_stores(split(48, widths, unwanted=unwanted)) == 3 * sum(kept)


@pytest.mark.parametrize("seed", range(6))
def test_random_splits(split, seed):
    rng = np.random.default_rng(seed)
    paths = set()
    for _ in range(250):
        unit = rng.choice(UNITS)
        count = rng.integers(1, rng.choice([4, 9, 9, 70, 70, 1200]))
        widths = (unit * rng.integers(1, rng.choice([2, 5, 40, 400]), count)).tolist()
        most_rows = rng.choice([2, 20, 1 << 20])
        launches = split(
            int(rng.integers(1, min(most_rows, 100_000 // sum(widths) + 1) + 1)),
            widths,
            input_shift=rng.choice([0, 0, 0, unit, 1]),
            output_shifts=rng.choice([0, 0, 0, unit, 1]) * rng.integers(0, 2, count),
            unwanted=set(np.flatnonzero(rng.random(count - 1) < rng.choice([0, 0, 0.3]))),
            wide_index=bool(rng.random() < 0.2),
        )
        paths |= {launch["path"] for launch in launches}
    assert paths == {"gather", "staged"}


@pytest.mark.parametrize(
    ("rows", "widths", "input_shift", "path"),
    [
        (16, [4, 508], 0, "staged"),
        (15, [4, 508], 0, "gather"),
        (16, [4, 512], 0, "gather"),
        (16, [16, 496], 0, "gather"),
        (16, [4, 508], 4, "gather"),
    ],
)
def test_the_limits_of_the_staged_path(split, rows, widths, input_shift, path):
    assert [launch["path"] for launch in split(rows, widths, input_shift)] == [path]


def test_the_largest_staged_tile(split):
    [launch] = split(200, [1, 382])
    assert (launch["tile_rows"], launch["blocks"], launch["shared_bytes"]) == (64, 4, 27568)


# Path, unit and rows of a tile.
PLANS = {
    "qkv-decode": ("gather", 16, 1),
    "qkv-prefill": ("gather", 16, 8),
    "gqa-f16": ("gather", 16, 8),
    "swiglu": ("gather", 16, 8),
    "yolo-c2f": ("gather", 16, 1),
    "batch": ("gather", 16, 1),
    "rope": ("gather", 16, 64),
    "yolo-head": ("staged", 4, 64),
    "boxes": ("staged", 4, 1024),
    "rgb": ("staged", 1, 4096),
    "points": ("staged", 4, 512),
    "dlrm": ("gather", 4, 8),
    "features": ("gather", 4, 8),
    "ids": ("staged", 8, 64),
}


@pytest.mark.parametrize("name", PLANS)
def test_a_benchmark_shape_is_one_launch_of_vector_stores(split, name):
    [entry] = [entry for entry in SHAPES if entry["name"] == name]
    shape, axis = entry["shape"], entry["axis"]
    inner = math.prod(shape[axis + 1 :]) * np.dtype(entry["dtype"]).itemsize
    sizes = entry.get("head", []) + entry["sizes"] * entry.get("repeat", 1)
    rows = math.prod(shape[:axis])
    [launch] = split(rows, [size * inner for size in sizes])
    assert (launch["path"], launch["unit"], launch["tile_rows"]) == PLANS[name]
    assert launch["vector_stores"] * 16 == rows * sum(sizes) * inner
