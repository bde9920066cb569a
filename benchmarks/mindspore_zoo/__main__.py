"""Run `python -m benchmarks.mindspore_zoo CACHE`. docs/mindspore.md says what to install first.

What MindSpore gives for a model is kept in CACHE, so a run can be stopped and continued, and a
change to the converter costs no second compilation. The exit status is 1 if a model that MindSpore
compiles is refused, wrong, or loses its dynamic batch.
"""

import argparse
import collections
import fnmatch
import gc
import json
import multiprocessing
import os
import shutil
import sys
from pathlib import Path

from benchmarks.mindspore_zoo import catalogue, judging, recording

ZOOS = ["mindyolo", "mindocr", "mindcv"]
COLUMNS = ["Tried", "Run", "Compile", "Ours", "Its own"]
COLUMNS += ["Compile, any batch", "Ours, any batch", "Its own, any batch", "Too slow"]
TIMED_OUT = "timed out"


def record_in_child(entry: catalogue.Entry, folder: Path) -> None:
    os.chdir(folder)  # MindSpore drops files into the working folder.
    with Path("log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    recording.record(entry, folder)


def record(entry: catalogue.Entry, folder: Path, minutes: float) -> None:
    """Use a process for each model, since MindSpore keeps its memory, and may crash or hang."""
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    (partial / judging.FACTS).write_text(json.dumps({"does not run": "it crashed"}))
    context = multiprocessing.get_context("fork")
    child = context.Process(target=record_in_child, args=(entry, partial), daemon=True)
    child.start()
    child.join(minutes * 60)
    if child.is_alive():
        child.kill()
        child.join()
        (partial / TIMED_OUT).touch()
    partial.rename(folder)


def report(entry: catalogue.Entry, folder: Path, options: argparse.Namespace) -> list[str]:
    """Print one model's line, and give the columns in which it counts."""
    facts = json.loads((folder / judging.FACTS).read_text())
    if (folder / TIMED_OUT).exists() and facts.get("compiles", "no") == "no":
        print(f"{entry.zoo}/{entry.name}: MindSpore took too long.", flush=True)
        return ["Tried", "Too slow"]
    if "does not run" in facts:
        print(f"{entry.zoo}/{entry.name}: does not run: {facts['does not run']}", flush=True)
        return ["Tried"]
    converts = not options.record_only and facts["compiles"] != "no"
    ours = judging.judge(folder) if converts else ("-", "")
    if options.discard and ours[0] == facts["compiles"]:
        judging.discard(folder, ours[0])
    outcomes = {"Compile": facts["compiles"], "Ours": ours[0], "Its own": facts["peer"][0]}
    line = ", ".join(f"{column.lower()} {outcome}" for column, outcome in outcomes.items())
    print(f"{entry.zoo}/{entry.name}: {line}. {ours[1]}", flush=True)
    working = [column for column, outcome in outcomes.items() if outcome in ("static", "dynamic")]
    dynamic = [f"{column}, any batch" for column in working if outcomes[column] == "dynamic"]
    return ["Tried", "Run", *working, *dynamic]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--zoos", nargs="+", choices=ZOOS, default=ZOOS)
    parser.add_argument("--models", nargs="+", default=["*"], help="names, or patterns with *")
    parser.add_argument("--yolo-configs", type=Path, help="the configs folder of mindyolo")
    parser.add_argument(
        "--discard", action="store_true", help="of a model that agrees, keep only that fact"
    )
    parser.add_argument("--minutes", type=float, default=15, help="MindSpore's time for a model")
    half = parser.add_mutually_exclusive_group()
    half.add_argument("--record-only", action="store_true", help="convert nothing")
    half.add_argument("--cached-only", action="store_true", help="compile nothing")
    options = parser.parse_args()
    entries = catalogue.entries(
        options.zoos, options.yolo_configs and options.yolo_configs.resolve()
    )
    gc.freeze()  # MindSpore collects garbage before every compilation.
    counts = collections.defaultdict(collections.Counter)
    for entry in entries:
        folder = options.cache.resolve() / entry.zoo / entry.name
        if not any(fnmatch.fnmatch(entry.name, pattern) for pattern in options.models):
            continue
        if not folder.exists() and not options.cached_only:
            record(entry, folder, options.minutes)
        if folder.exists():
            counts[entry.zoo].update(report(entry, folder, options))
    total = sum(counts.values(), collections.Counter())
    print(f"\n| Zoo | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for zoo, count in (*counts.items(), ("All", total)):
        print(f"| {zoo} | {' | '.join(str(count[column]) for column in COLUMNS)} |")
    is_short = any(total[f"Ours{end}"] < total[f"Compile{end}"] for end in ("", ", any batch"))
    return int(not total["Compile"] or (is_short and not options.record_only))


if __name__ == "__main__":
    sys.exit(main())
