"""How pipelines and `optimize` fare as vocabularies and tables grow. Prints Markdown.

Run it as `python -m benchmarks.pipelines.scale`.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

import splitv_onnx as sv
from benchmarks.pipelines import scikit
from benchmarks.pipelines.data import Subject, table
from benchmarks.pipelines.measuring import markdown, seconds_of

BATCH = 256


def _vocabulary(size: int) -> Subject:
    return scikit.mixed(
        table(4, (size,), rows=max(size, BATCH)), scikit.one_hot(), scikit.logistic()
    )


def _words(columns: int) -> Subject:
    data = table(words=(10,) * columns, rows=BATCH)
    return scikit.mixed(data, scikit.one_hot(), scikit.logistic())


def _numbers(build: Callable[[np.ndarray], Subject], columns: int) -> Subject:
    return build(table(columns, rows=BATCH).to_numpy())


def _polynomial(x: np.ndarray) -> Subject:
    return scikit.fitted(x, PolynomialFeatures(2), scikit.logistic())


def cases() -> Iterator[tuple[str, Callable[[], Subject]]]:
    for size in (1_000, 10_000, 100_000):
        yield f"{size:,} categories", partial(_vocabulary, size)
    for size in (200, 2_000):
        yield f"{size:,} one-hot inputs", partial(_words, size)
        yield f"{size:,} scaled columns", partial(_numbers, scikit.each_scaled, size)
    for size in (50, 500):  # skl2onnx takes minutes for more.
        yield f"{size:,} binned columns", partial(_numbers, scikit.binned, size)
    for size in (19, 62):
        yield f"{(size + 1) * (size + 2) // 2:,} products", partial(_numbers, _polynomial, size)


def measured(subject: Subject) -> list[str]:
    start = time.process_time()
    model = sv.optimize(subject.model)
    seconds = time.process_time() - start
    times = np.median(seconds_of([subject.model, model], subject.rows(BATCH), 0.5), axis=1)
    both = subject.model, model
    return [
        f"{seconds:.1f}",
        " to ".join(f"{len(each.graph.node):,}" for each in both),
        " to ".join(f"{each.ByteSize() / 1e3:,.0f}" for each in both),
        " to ".join(f"{1e3 * each:.3g}" for each in times),
    ]


def main() -> None:
    titles = ["Pipeline", "`optimize`, s", "Nodes", "KB", f"Batch {BATCH}, ms"]
    print(markdown(titles, []))
    for label, build in cases():
        print(f"| {' | '.join([label, *measured(build())])} |", flush=True)


if __name__ == "__main__":
    main()
