"""The long sweep: `PYTHONPATH=tests python -m converters.mindspore_sweep CACHE --rounds 10`.

A round draws each variant of each kind once. What MindSpore gave is kept in CACHE, so a run can be
continued, and a change to the converter costs no second compilation. Each net's source is there.
"""

import argparse
import collections
import sys
from pathlib import Path

from converters.mindspore_sweep import dice, sweeping


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--kinds", nargs="+", choices=dice.KINDS, default=list(dice.KINDS))
    half = parser.add_mutually_exclusive_group()
    half.add_argument("--record-only", action="store_true", help="convert nothing")
    half.add_argument("--cached-only", action="store_true", help="compile nothing")
    options = parser.parse_args()
    cache, draws = options.cache.resolve(), dice.rounds(options.kinds, options.rounds)
    if not options.cached_only:
        sweeping.record(draws, cache)
    counts = collections.Counter()
    for name, number in [] if options.record_only else sorted(draws):
        if (cache / f"{name}_{number}" / "facts.json").exists():
            outcome, reason = sweeping.judge(name, number, cache)
            counts[outcome] += 1
            if outcome != sweeping.EQUAL:
                print(f"{name}_{number}: {outcome}: {' '.join(reason.split())}", flush=True)
    print(dict(counts))
    return int(counts[sweeping.DIFFERENT] > 0)


if __name__ == "__main__":
    sys.exit(main())
