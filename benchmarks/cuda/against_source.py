"""Check and time optimized models against their sources, with and without graph capture.

python -m benchmarks.cuda.against_source [MODEL ...]
"""

import argparse

from benchmarks.cuda import subjects, trial

TARGETS = ("standard", "custom")


def compare(name: str, options: argparse.Namespace) -> bool:
    subject, is_well = subjects.MODELS[name](), True
    models = {b: [subject.optimized(target, b) for target in TARGETS] for b in options.batches}
    # A fault in a replay spoils the process, so the plain runs all come first.
    for graph in (False, True) if options.device == "cuda" else (False,):
        for batch in options.batches:
            feeds = subject.feeds(batch)
            expected = trial.on_the_cpu(subject.model, feeds)
            source, *ours = (
                trial.attempt(options, model, feeds, expected, graph=graph)
                for model in (subject.model, *models[batch])
            )
            cells = (cell for outcome in (source, *ours) for cell in outcome)
            print(name, batch, "yes" if graph else "no", *cells, sep="\t", flush=True)
            allowed = {trial.RIGHT} | ({source.verdict} & {trial.NO_CAPTURE})
            is_well &= all(outcome.verdict in allowed for outcome in ours)
    return is_well


def main() -> None:
    parser = trial.parser(__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(subjects.MODELS))
    parser.add_argument("--batches", type=int, nargs="+", default=trial.BATCHES)
    options = parser.parse_args()
    for name in set(options.models) - set(subjects.MODELS):
        parser.error(f"no model is named {name}; choose from {', '.join(subjects.MODELS)}")
    if min(options.batches) < 1:
        parser.error("a batch must be positive")
    trial.report(
        "model batch graph source_us source standard_us standard custom_us custom",
        lambda: min(compare(name, options) for name in options.models or subjects.MODELS),
    )


if __name__ == "__main__":
    main()
