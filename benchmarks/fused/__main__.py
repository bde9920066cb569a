"""Run as `python -m benchmarks.fused`, from the repository's root."""

import argparse
import importlib.util

from . import cached, large, layers
from .report import Clock, markdown

SUITES = {"cached": cached.suite, "large": large.suite, "layers": layers.suite}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.fused", description="Time SplitGather and SplitMatMul alone."
    )
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7, help="samples of each contestant")
    parser.add_argument("--busy", action="store_true", help="keep the fastest of short samples")
    arguments = parser.parse_args()
    if arguments.rounds < 2 or min(arguments.threads) < 1:
        parser.error("it takes at least two rounds and one thread")
    if "large" in arguments.suites and not importlib.util.find_spec("torch"):
        parser.error("the suite 'large' needs PyTorch: install it, or choose other --suites")
    clocks = [Clock(n, arguments.rounds, arguments.busy) for n in arguments.threads]
    for name in arguments.suites:
        rows = {clock.threads: list(SUITES[name](clock)) for clock in clocks}
        print(f"### {name}\n\n{markdown(rows)}\n", flush=True)


if __name__ == "__main__":
    main()
