"""The results as the Markdown of docs/benchmarks.md."""

import statistics
from collections.abc import Iterable, Iterator, Sequence

from benchmarks.optimizer import peers
from benchmarks.optimizer.measuring import (
    CUSTOM,
    ITSELF,
    NO_SHAPE,
    ORIGINAL,
    OURS,
    STANDARD,
    TWO_THREADS,
    Figure,
    Result,
)

_TITLES = {
    STANDARD: "`standard`",
    NO_SHAPE: "`standard`, no `--shape`",
    CUSTOM: "`custom`",
    TWO_THREADS: "`custom`, two threads",
}
_RIVALS = {
    STANDARD: (ORIGINAL, *peers.NAMES),
    NO_SHAPE: (ORIGINAL, *peers.NAMES),
    CUSTOM: (ORIGINAL, STANDARD),
}
_LEAST_NOISE = 0.02


def noise(figures: dict[str, Figure]) -> float:
    """Give how far the original's second session is from its first, plus the doubt in that."""
    return abs(figures[ITSELF].speed - 1) + figures[ITSELF].noise


def _cell(numbers: Iterable[float], form: str = "") -> str:
    return " / ".join(format(n, form or (".2f" if n < 10 else ".1f")) for n in numbers)


def speeds(result: Result, contender: str) -> str:
    return _cell(figures[contender].speed for figures in result.cases.values())


def _means(results: Sequence[Result], contender: str) -> str:
    by_case = zip(*(result.cases.values() for result in results), strict=True)
    return _cell(statistics.geometric_mean(f[contender].speed for f in case) for case in by_case)


def _table(results: Sequence[Result], contenders: list[str], extra: dict[str, list[str]]) -> str:
    titles = ["Model", *(_TITLES.get(name, name) for name in contenders), *extra]
    rows = [
        [f"`{result.name}`", *(speeds(result, name) for name in contenders), *others]
        for result, *others in zip(results, *extra.values(), strict=True)
    ]
    if len(results) > 1 and len({len(result.cases) for result in results}) == 1:
        means = [f"**{_means(results, name)}**" for name in contenders]
        rows.append(["**Geometric mean**", *means, *[""] * len(extra)])
    lines = [f"| {' | '.join(row)} |" for row in (titles, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(titles) - 1), *lines[1:]])


def tables(results: Sequence[Result]) -> Iterator[str]:
    """Give a table of our variants and one of the peers, for the models of one group."""
    measured = next(iter(results[0].cases.values()))
    about = {
        "Original, ms": [
            _cell((f[ORIGINAL].milliseconds for f in r.cases.values()), ".3g") for r in results
        ],
        "Noise": [f"{max(map(noise, r.cases.values())):.0%}" for r in results],
    }
    if NO_SHAPE in measured:
        about["`optimize`, s"] = [f"{result.command_seconds:.1f}" for result in results]
    yield _table(results, [name for name in OURS if name in measured], about)
    if others := [name for name in peers.NAMES if name in measured]:
        yield _table(results, others, {})


def losses(result: Result) -> Iterator[str]:
    """Name each case in which a variant of ours is behind its best rival by more than noise."""
    for case, figures in result.cases.items():
        for name in (name for name in _RIVALS if name in figures):
            rivals = [r for r in _RIVALS[name] if r in figures and not figures[r].wrong]
            best = max(rivals, key=lambda rival: figures[rival].speed)
            ratio = figures[name].speed / figures[best].speed
            doubt = max(_LEAST_NOISE, noise(figures), figures[name].noise + figures[best].noise)
            if ratio < 1 - doubt:
                yield f"`{result.name}`, {case}: {name} has {ratio:.2f} of the speed of {best}"


def wrong_outputs(result: Result) -> Iterator[tuple[str, str]]:
    for case, figures in result.cases.items():
        for name, figure in figures.items():
            if figure.wrong:
                yield name, f"`{result.name}`, {case}: {name} gives other outputs: {figure.wrong}"
