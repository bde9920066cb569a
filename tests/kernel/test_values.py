"""The kernel's outputs against numpy's."""

import ctypes
import mmap
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
import pytest
from onnx import TensorProto
from packaging.version import Version

NUMBERS = [
    "bool",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "float16",
    "uint32",
    "int32",
    "float32",
    "uint64",
    "int64",
    "float64",
]


def noise(shape, dtype, seed=0):
    """Random bits, so floats include every kind of NaN."""
    count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    bits = np.frombuffer(np.random.default_rng(seed).bytes(count), np.uint8)
    return (bits & 1 if dtype == "bool" else bits).view(dtype).reshape(shape)


def cut(x, sizes, axis):
    rest = x.shape[axis] - sum(size for size in sizes if size != -1)
    return np.split(x, np.cumsum([rest if size == -1 else size for size in sizes])[:-1], axis)


def assert_same_bits(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        same = got.tobytes() == wanted.tobytes()  # apart, or pytest would diff megabytes
        assert same


def test_random_splits(node, isa):
    rng = np.random.default_rng(1)
    for seed in range(60):
        rank, count, dtype = rng.integers(1, 5), int(rng.integers(1, 20)), NUMBERS[seed % 12]
        axis = int(rng.integers(-rank, rank))
        split = node(dtype, axis, count)
        for _ in range(4):
            sizes = rng.integers(0, rng.choice([2, 4, 40]), count).tolist()
            shape = rng.choice([0, 1, 2, 3, 7, 33], rank, p=[0.02, 0.3, 0.2, 0.2, 0.2, 0.08])
            shape[axis] = sum(sizes)
            if rng.random() < 0.5:
                sizes[rng.integers(count)] = -1
            x = noise(shape, dtype, seed)
            assert_same_bits(split(x, sizes), cut(x, sizes, axis))


@pytest.mark.parametrize(
    ("rows", "sizes"),
    [
        (300_001, [1, 1, 1]),
        (30_001, [12, 12, 4]),
        (3_001, [8, 8, 4, 320]),
        (1_001, [4] * 256),
        (701, [700, 130, 65]),
        (1, [700_001, 5, 400_000]),
        (1_001, [4, 12, 16, 32] * 125),
        (750_001, [3] * 8),  # these three are past the cache
        (12_001, [1, 100, 900, 1024]),
        (2, [8_000_001, 1, 1_000_000]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_tensors_that_threads_share(node, isa, rows, sizes):
    x = noise((rows, sum(sizes)), "uint8")
    assert_same_bits(node("uint8", 1, len(sizes), threads=3)(x, sizes), cut(x, sizes, 1))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("rows", "sizes"), [(1, [400_000, 300_001]), (6, [3, 0, 100_000])])
def test_long_runs_before_and_after_a_node_learns_of_its_threads(node, threads, rows, sizes):
    split = node("uint8", 1, len(sizes), threads=threads)
    for seed in range(35):
        x = noise((rows, sum(sizes)), "uint8", seed)
        assert_same_bits(split(x, sizes), cut(x, sizes, 1))


def before_a_faulting_page(size):
    pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, pages + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + pages)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return memory[pages - size : pages]


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize(
    "sizes", [[1, 1, 1], [1] * 19, [3] * 7, [5, 2, 2, 9, 33], [65, 1031]], ids=str
)
def test_unaligned_buffers_that_end_at_a_page(node, isa, sizes):
    split = node("uint8", 1, len(sizes))
    for rows in [1, 5, 63, 64, 65, 127, 1001]:
        x = before_a_faulting_page(rows * sum(sizes)).reshape(rows, -1)
        x[...] = noise(x.shape, "uint8")
        pieces = [before_a_faulting_page(rows * size).reshape(rows, size) for size in sizes]
        split.run_on_memory(x, x.shape, sizes, pieces, [piece.shape for piece in pieces])
        assert_same_bits(pieces, cut(x, sizes, 1))


@pytest.mark.parametrize(
    ("name", "carrier"),
    [("BFLOAT16", "uint16")]
    + [(f"FLOAT8{kind}", "uint8") for kind in ["E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ"]],
)
def test_types_that_numpy_lacks(node, name, carrier):
    x = noise((70, 9), carrier)
    expected = cut(x, [2, -1, 3], 1)
    pieces = [np.zeros(piece.shape, carrier) for piece in expected]
    split = node(getattr(TensorProto, name), 1, 3)
    split.run_on_memory(x, x.shape, [2, -1, 3], pieces, [piece.shape for piece in pieces])
    assert_same_bits(pieces, expected)


def pack(nibbles):
    flat = np.append(nibbles.ravel(), np.zeros(nibbles.size % 2, np.uint8))
    return flat[::2] | flat[1::2] << 4


@pytest.mark.parametrize(
    ("name", "since"), [("UINT4", "1.21"), ("INT4", "1.21"), ("FLOAT4E2M1", "1.24")]
)
@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        ((70, 12), [2, 6, 4]),
        ((5, 7), [1, 3, 3]),
        ((3, 8), [3, 2, 3]),
        ((3, 3, 2), [1, 2]),
        ((1, 3), [2, 1]),
    ],
    ids=str,
)
def test_packed_types_are_cut_at_any_element(node, name, since, shape, sizes):
    if Version(ort.__version__) < Version(since):
        pytest.skip(f"this onnxruntime hands no {name} to a custom op")
    x = noise(shape, "uint8") & 15
    expected = cut(x, sizes, 1)
    pieces = [np.full_like(pack(piece), 255) for piece in expected]
    split = node(getattr(TensorProto, name), 1, len(sizes))
    split.run_on_memory(pack(x), shape, sizes, pieces, [piece.shape for piece in expected])
    assert_same_bits(pieces, [pack(piece) for piece in expected])


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_strings(node, axis):
    words = ["", "a", "nul\0inside", "žluťoučký 🐎", "long " * 500]
    x = np.array([f"{words[i % 5]}{i or ''}" for i in range(64)], object).reshape(4, 4, 4)
    pieces = node(TensorProto.STRING, axis, 4)(x, [1, 0, -1, 1])
    assert [piece.tolist() for piece in pieces] == [p.tolist() for p in cut(x, [1, 0, 2, 1], axis)]


@pytest.mark.parametrize("dtype", ["int32", "object"])
@pytest.mark.parametrize("outputs", [["", "b", "c"], ["a", "", "c"], ["a", "", ""]], ids=str)
def test_unnamed_outputs_are_skipped(node, dtype, outputs):
    x = np.arange(600).reshape(100, 6).astype("str" if dtype == "object" else dtype).astype(dtype)
    expected = [piece for piece, name in zip(cut(x, [2, 2, 2], 1), outputs, strict=True) if name]
    pieces = node(dtype, 1, outputs)(x, [2, 2, 2])
    assert [piece.tolist() for piece in pieces] == [piece.tolist() for piece in expected]


def test_an_empty_tensor_may_have_huge_dimensions(node):
    pieces = node("uint8", 1, 2)(np.empty((0, 2**40, 2**20), np.uint8), [-1, 2**33])
    assert [piece.shape for piece in pieces] == [(0, 2**40 - 2**33, 2**20), (0, 2**33, 2**20)]


def test_thousands_of_outputs(node):
    sizes = [1, 0, 2, 1] * 1250
    x = noise((70, sum(sizes)), "float32")
    assert_same_bits(node("float32", 1, len(sizes))(x, sizes), cut(x, sizes, 1))


def test_concurrent_runs_with_different_sizes(node):
    split = node("float32", 1, 3, threads=3)

    def work(seed):
        sizes = [1 + seed % 3, -1, 1 + seed % 5]
        x = noise((20_000 + seed, 9 + seed), "float32", seed)
        for _ in range(5):
            assert_same_bits(split(x, sizes), cut(x, sizes, 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(12)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "sizes"),
    [(2**30 + 1, [1, 1]), (2**28 + 1, [1] * 6 + [11]), (1, [2**32 + 1, 77])],
    ids=str,
)
def test_more_elements_than_32_bits_count(node, rows, sizes):
    # A prime period, so that an index that wraps finds another value.
    x = np.resize(noise(1_000_003, "uint8"), (rows, sum(sizes)))
    for piece, wanted in zip(node("uint8", 1, len(sizes))(x, sizes), cut(x, sizes, 1), strict=True):
        assert piece.shape == wanted.shape
        assert all(
            map(np.array_equal, *(np.array_split(a, 64, int(rows == 1)) for a in (piece, wanted)))
        )
