"""The results as the Markdown of docs/benchmarks.md."""

import statistics
from collections.abc import Iterable, Iterator, Sequence

from benchmarks.optimizer import peers
from benchmarks.optimizer.measuring import (
    CUSTOM,
    ITSELF,
    NO_SHAPE,
    ORIGINAL,
    STANDARD,
    TWO_THREADS,
    Figure,
    Result,
)

BEST_PEER = "best peer"
_TITLES = {
    NO_SHAPE: "No options",
    STANDARD: "`--shape`",
    CUSTOM: "`custom`",
    TWO_THREADS: "Two threads",
    BEST_PEER: "Best peer",
}
_SUMMARIES = {
    "Geometric mean": statistics.geometric_mean,
    "Median": statistics.median,
    "Worst": min,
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


def speed(figures: dict[str, Figure], contender: str) -> float:
    if contender != BEST_PEER:
        return figures[contender].speed
    right = (figures[name] for name in peers.NAMES if name in figures and not figures[name].wrong)
    return max((figure.speed for figure in right), default=1.0)


def speeds(result: Result, contender: str) -> str:
    return _cell(speed(figures, contender) for figures in result.cases.values())


def _markdown(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (titles, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(titles) - 1), *lines[1:]])


def table(results: Sequence[Result]) -> str:
    """Give the speeds of the models of one group."""
    measured = set(next(iter(results[0].cases.values())))
    measured |= {BEST_PEER} if measured.intersection(peers.NAMES) else set()
    contenders = [name for name in _TITLES if name in measured]
    extra = {
        "Original, ms": [
            _cell((f[ORIGINAL].milliseconds for f in r.cases.values()), ".3g") for r in results
        ],
        "Noise": [f"{max(map(noise, r.cases.values())):.0%}" for r in results],
    }
    if NO_SHAPE in measured:
        extra["`optimize`, s"] = [f"{result.command_seconds:.1f}" for result in results]
    rows = [
        [f"`{result.name}`", *(speeds(result, name) for name in contenders), *others]
        for result, *others in zip(results, *extra.values(), strict=True)
    ]
    if len(results) > 1 and len({len(result.cases) for result in results}) == 1:
        cases = list(zip(*(result.cases.values() for result in results), strict=True))
        for title, summary in _SUMMARIES.items():
            cells = (
                _cell(summary([speed(figures, name) for figures in case]) for case in cases)
                for name in contenders
            )
            rows.append([f"**{title}**", *(f"**{cell}**" for cell in cells), *[""] * len(extra)])
    return _markdown(["Model", *(_TITLES[name] for name in contenders), *extra], rows)


def predictions(results: Sequence[Result]) -> str:
    """Set the cost model's times beside the measured ones, and say how far off its gains are."""
    measured = next(iter(results[0].cases.values()))
    names = [name for name in (ORIGINAL, STANDARD, CUSTOM) if name in measured]
    rows, errors = [], []
    for result in results:
        for case, figures in result.cases.items():
            cells = (_beside(figures[name]) for name in names)
            rows.append([f"`{result.name}`, {case}", *cells])
            errors += [
                abs(figures[ORIGINAL].predicted / figure.predicted / figure.speed - 1)
                for figure in map(figures.get, names[1:])
                if figure.predicted and figures[ORIGINAL].predicted
            ]
    titles = ["Measured ms (predicted)", *(_TITLES.get(name, name) for name in names)]
    text = _markdown(titles, rows)
    if errors:
        median, worst = statistics.median(errors), max(errors)
        text += f"\n\nA predicted gain is off by {median:.0%} in the median, {worst:.0%} at worst."
    return text


def _beside(figure: Figure) -> str:
    predicted = f" ({figure.predicted:.3g})" if figure.predicted else ""
    return f"{figure.milliseconds:.3g}{predicted}"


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
