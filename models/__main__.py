"""Fetch or build the benchmark models into models/cache/, each with valid inputs beside it."""

from __future__ import annotations

import argparse
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from models.catalogue import CACHE, GROUPS, MODELS, Model, chosen


def build(model: Model) -> None:
    """Write the model whole or not at all, so that an interrupted run leaves no broken file."""
    builder = pkgutil.resolve_name(f"models.{model.builder}")
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        draft = Path(scratch, model.path.name)
        builder(draft, **model.options)
        example = model.feeds("batch 64" if "batch 64" in model.cases else None)
        np.savez(draft.with_suffix(".npz"), **example)
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file == draft):
            file.replace(CACHE / file.name)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m models", description=__doc__)
    choices = f"a group ({', '.join(GROUPS)}) or a model ({', '.join(MODELS)})"
    parser.add_argument("names", nargs="*", default=list(GROUPS), metavar="NAME", help=choices)
    parser.add_argument("--force", action="store_true", help="build a model that is there again")
    args = parser.parse_args()
    try:
        models = [model for name in args.names for model in chosen(name)]
    except ValueError as error:
        parser.error(str(error))
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    for model in models:
        if args.force or not model.path.exists():
            print(f"building {model.name}", file=sys.stderr)
            try:
                build(model)
            except ModuleNotFoundError as error:
                whole, parts = (CACHE.with_name(f"requirements{x}.txt") for x in ("", "-no-deps"))
                cure = f"pip install -r {whole} && pip install --no-deps -r {parts}"
                parser.exit(1, f"{model.name} lacks a package ({error}): {cure}\n")
        print(model.path)
    return 0


if __name__ == "__main__":
    sys.exit(main())
