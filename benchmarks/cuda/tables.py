"""Make the CUDA page's tables from the results of ops/cuda/check_on_gpu.sh.

    python -m benchmarks.cuda.tables build/cuda/results.txt [--page docs/cuda.md]

Imports only the standard library.
"""

import argparse
import csv
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

SHARE_AIM = 0.90
DEEPFM_AIM = 3.0
LARGE_BYTES = 256 << 20  # Several times any card's cache.

_ON_THE_PAGE = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)

Row = dict[str, str]


class Results:
    def __init__(self, text: str) -> None:
        parts = re.split(r"^\[([\w-]+)\]\n", text, flags=re.MULTILINE)[1:]
        self.lines = dict(zip(parts[::2], map(str.splitlines, parts[1::2]), strict=True))

    def rows(self, prefix: str) -> list[Row]:
        """A step that was cut short leaves its whole rows."""
        tables = (lines for name, lines in self.lines.items() if name.startswith(prefix))
        rows = (row for lines in tables for row in csv.DictReader(lines, delimiter="\t"))
        return [row for row in rows if None not in row.values()]


def speed_up(row: Row, before: str, after: str) -> str:
    """A time counts only beside a right answer."""
    if row[after] != "right":
        return row[after]
    if row[before] != "right":
        return f"{row[f'{after}_us']} µs"
    return f"{float(row[f'{before}_us']) / float(row[f'{after}_us']):.2f}"


def _time(row: Row, form: str) -> str:
    return row[f"{form}_us"] if row[form] == "right" else row[form]


def _judged(figure: str, aim: float) -> str:
    is_met = re.fullmatch(r"[\d.]+", figure) and float(figure) >= aim
    return f"{figure}: {'met' if is_met else 'missed'}"


def aims(results: Results) -> Iterator[Sequence[str]]:
    large = [row for row in results.rows("benchmark-split") if int(row["bytes"]) >= LARGE_BYTES]
    outcome = "not measured"
    if large:
        worst = min(large, key=lambda row: float(row["share"]))
        count = sum(float(row["share"]) >= SHARE_AIM for row in large)
        outcome = f"{count} of {len(large)} shapes; {worst['shape']} has the least, "
        outcome += _judged(worst["share"], SHARE_AIM)
    yield f"SplitV at {SHARE_AIM:.2f} of a device copy, on large inputs", outcome
    outcome = "not measured"
    for row in results.rows("against-source"):
        if (row["model"], row["batch"], row["graph"]) == ("deepfm", "64", "no"):
            outcome = _judged(speed_up(row, "source", "custom"), DEEPFM_AIM)
    yield f"DeepFM {DEEPFM_AIM:.0f} times as fast as its source, at batch 64", outcome


def _splits(results: Results) -> Iterator[Sequence[str]]:
    torch = {(row["shape"], row["bytes"]): row for row in results.rows("against-torch")}
    for row in results.rows("benchmark-split"):
        peer = torch.get((row["shape"], row["bytes"]), {}).get("split_with_sizes_copy", "")
        yield row["shape"], f"{int(row['bytes']):,}", row["split_us"], row["share"], peer


def _fused(results: Results) -> Iterator[Sequence[str]]:
    for row in results.rows("benchmark-fused"):
        yield row["case"], row["batch"], row["kernel_us"], row["share"]


def _ops(results: Results) -> Iterator[Sequence[str]]:
    for row in results.rows("against-builtin"):
        yield row["op"], row["case"], _time(row, "builtin"), speed_up(row, "builtin", "ours")


def _models(results: Results) -> Iterator[Sequence[str]]:
    for row in results.rows("against-source"):
        gains = (speed_up(row, "source", target) for target in ("standard", "custom"))
        yield row["model"], row["batch"], row["graph"], _time(row, "source"), *gains


def _table(heads: str, rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    rule = "|---" * (heads.count("|") + 1)
    return f"\n| {heads} |\n{rule}|\n{''.join(lines)}" if lines else ""


def markdown(results: Results) -> str:
    steps = Counter(line.split()[0].lower() for line in results.lines["steps"])
    return (
        f"{', '.join(results.lines['machine']) or 'No card'}. Steps: "
        + ", ".join(f"{steps[kind]} {kind}" for kind in ("passed", "failed", "skipped"))
        + ".\n"
        + _table("Aim | Outcome", aims(results))
        + _table("Model | Batch | Graph | Source, µs | `standard` | `custom`", _models(results))
        + _table("Op | Case | Built-in, µs | Speed-up", _ops(results))
        + _table("SplitV | Bytes | µs | Share of a copy | PyTorch's share", _splits(results))
        + _table("Fused kernel | Batch | µs | Share of a copy", _fused(results))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--page", type=Path, help="put the tables on this page")
    options = parser.parse_args()
    results = Results(options.results.read_text("utf-8"))
    if not {"machine", "steps"} <= results.lines.keys():
        sys.exit(f"error: {options.results} is not what check_on_gpu.sh writes")
    if options.page is None:
        print(markdown(results), end="")
        return
    has_card = any(line.startswith("passed  device") for line in results.lines["steps"])
    if not has_card or "not a GPU" in "".join(results.lines["machine"]):
        sys.exit("error: these results are not from a card")
    page, count = _ON_THE_PAGE.subn(lambda _: markdown(results), options.page.read_text("utf-8"))
    if not count:
        sys.exit(f"error: {options.page} marks no place for results")
    options.page.write_text(page, "utf-8")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"error: {error}")
