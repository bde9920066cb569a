"""Add PyTorch's share of a device copy to the table that the C++ benchmark writes.

    python -m benchmarks.cuda.against_torch < benchmark.tsv

It times as tests/cuda/native/benchmark.cc does, against a copy of its own, and needs only torch.
"""

import csv
import itertools
import statistics
import sys
from collections.abc import Callable

import torch

from benchmarks.cuda.cases import Case, load_cases

WARM_UP_CALLS = 3
CALLS = 31


def median_time(call: Callable[[], object]) -> float:
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(CALLS + 1)]
    for _ in range(WARM_UP_CALLS):
        call()
    for mark in marks:
        call()
        mark.record()
    torch.cuda.synchronize()
    return float(statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(marks)))


def shares_of_a_copy(case: Case) -> list[str]:
    """Give the shares of split_with_sizes_copy and of one copy for each piece."""
    x = torch.randint(100, case.shape, dtype=getattr(torch, case.dtype), device="cuda")
    target = torch.empty_like(x)
    views = x.split(case.sizes, case.axis)
    pieces = [x.new_zeros(view.shape) for view in views]

    def at_once() -> None:
        torch.split_with_sizes_copy(x, case.sizes, case.axis, out=pieces)

    def one_by_one() -> None:
        for piece, view in zip(pieces, views, strict=True):
            piece.copy_(view)

    copy_time = median_time(lambda: target.copy_(x))
    try:
        fused = f"{copy_time / median_time(at_once):.2f}"
        if not all(map(torch.equal, pieces, views)):
            fused = "wrong"
    except RuntimeError as error:  # With many rows, its grid is more than a device can launch.
        print(f"{case.name}: split_with_sizes_copy: {error}".splitlines()[0], file=sys.stderr)
        fused = "fails"
    return [fused, f"{copy_time / median_time(one_by_one):.2f}"]


def main() -> None:
    cases = load_cases()
    print("shape\tbytes\tsplitv\tsplit_with_sizes_copy\tcopy_per_piece")
    for row in csv.DictReader(sys.stdin, delimiter="\t"):
        case = cases[row["shape"]].grown(int(row["factor"]))
        if case.bytes != int(row["bytes"]):
            sys.exit(f"error: {case.name} was measured at another size: run the benchmark again")
        print(case.name, case.bytes, row["share"], *shares_of_a_copy(case), sep="\t", flush=True)


if __name__ == "__main__":
    main()
