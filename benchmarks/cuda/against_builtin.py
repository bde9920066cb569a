"""Time SplitV against onnxruntime's own Split, both on the CUDA provider with bound buffers.

python -m benchmarks.cuda.against_builtin
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import onnxruntime as ort

import splitv_onnx as sv
from benchmarks.cuda.cases import Case, load_cases

PROVIDERS = {"cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}
WARM_UP_CALLS = 3


def bound_run(session: ort.InferenceSession, values: list[ort.OrtValue]) -> Callable[[], object]:
    binding = session.io_binding()
    binding.bind_ortvalue_input(session.get_inputs()[0].name, values[0])
    for output, value in zip(session.get_outputs(), values[1:], strict=True):
        binding.bind_ortvalue_output(output.name, value)
    return lambda: session.run_with_iobinding(binding)


def median_times(case: Case, device: str, calls: int) -> tuple[float, float]:
    """Give the seconds of Split and of SplitV, taking turns so that both meet the same machine."""
    op = sv.SplitV(case.sizes, case.axis, len(case.sizes))
    sessions = [
        sv.session(op.to_model(case.shape, case.dtype, target), providers=[PROVIDERS[device]])
        for target in ("standard", "custom")
    ]
    x = np.ones(case.shape, case.dtype)
    values = [ort.OrtValue.ortvalue_from_numpy(a.copy(), device, 0) for a in [x, *op(x)]]
    runs = [bound_run(session, values) for session in sessions]
    seconds: list[list[float]] = [[], []]
    for _ in range(WARM_UP_CALLS + calls):
        for run, times in zip(runs, seconds, strict=True):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    builtin, ours = (statistics.median(times[WARM_UP_CALLS:]) for times in seconds)
    return builtin, ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=512, help="the size to grow each shape to")
    parser.add_argument("--calls", type=int, default=101)
    parser.add_argument("--device", choices=PROVIDERS, default="cuda", help="cpu tries this script")
    args = parser.parse_args()
    if args.calls < 1:
        parser.error("--calls must be positive")
    print("shape\tbytes\tsplit_us\tsplitv_us\tspeed_up")
    for original in load_cases().values():
        for factor in sorted({1, max(1, (args.megabytes << 20) // original.bytes)}):
            case = original.grown(factor)
            builtin, ours = median_times(case, args.device, args.calls)
            figures = f"{builtin * 1e6:.1f}\t{ours * 1e6:.1f}\t{builtin / ours:.2f}"
            print(case.name, case.bytes, figures, sep="\t", flush=True)


if __name__ == "__main__":
    try:
        main()
    except sv.SplitVError as error:
        sys.exit(f"error: {error}")
