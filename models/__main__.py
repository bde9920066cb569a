"""Fetch or build the benchmark models into models/cache/."""

from __future__ import annotations

import argparse
import pkgutil
import sys
import tempfile
from pathlib import Path

from models.catalogue import CACHE, MODELS

# By name, so that each model needs only its own libraries.
BUILDERS = {name: f"models.{name}:build" for name in MODELS} | {
    "recommender_elementwise": "models.recommender:build_elementwise"
}


def build(name: str, path: Path) -> None:
    """Write the model whole or not at all, so that an interrupted run leaves no broken file."""
    builder = pkgutil.resolve_name(BUILDERS[name])
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        builder(draft)
        draft.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--force", action="store_true", help="build a model that is there again")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in MODELS]:
        parser.error(f"no model is named {unknown[0]}; choose from {', '.join(MODELS)}")
    for name in args.names or MODELS:
        path = MODELS[name].path
        if args.force or not path.exists():
            print(f"building {name}", file=sys.stderr)
            try:
                build(name, path)
            except ModuleNotFoundError as error:
                cure = f"pip install -r {CACHE.with_name('requirements.txt')}"
                parser.exit(1, f"{name} needs {error.name}: {cure}\n")
        print(path)
    return 0


if __name__ == "__main__":
    sys.exit(main())
