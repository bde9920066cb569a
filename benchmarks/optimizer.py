"""End-to-end time of real models: as exported, after each peer optimizer, and after ours.

Build the models first (`python -m models`), then run `python -m benchmarks.optimizer`.
"""

import argparse
import importlib
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import splitv_onnx as sv
from models.catalogue import MODELS, Feeds
from splitv_onnx import files
from splitv_onnx.checking import timing
from splitv_onnx.checking.comparison import difference
from splitv_onnx.runtime import running
from splitv_onnx.shapes import workload

PEERS: dict[str, Callable[[Any, onnx.ModelProto], onnx.ModelProto]] = {
    "onnxslim": lambda module, model: module.slim(model),
    "onnxsim": lambda module, model: module.simplify(model)[0],
    "onnxscript.optimizer": lambda module, model: module.optimize(model),
}
OURS = {"ours": "auto", "ours + kernel": "custom"}


def peer_models(path: Path) -> dict[str, onnx.ModelProto]:
    return {
        name.partition(".")[0]: optimize(importlib.import_module(name), onnx.load(path))
        for name, optimize in PEERS.items()
    }


def bytes_copied(model: onnx.ModelProto, shapes: dict[str, tuple[int, ...]]) -> int:
    loaded = files.load(model)
    workload.infer_with_hints(loaded, shapes)
    return workload.bytes_copied(loaded)


def compare(
    path: Path, peers: dict[str, onnx.ModelProto], feeds: Feeds, threads: int, seconds: float
) -> dict[str, dict[str, float]]:
    shapes = {name: array.shape for name, array in feeds.items()}
    original = onnx.load(path)
    models = {"original": original, "original again": original, **peers}
    models |= {name: sv.optimize(original, target, shapes=shapes) for name, target in OURS.items()}
    if any(dim.dim_param for dim in original.graph.input[0].type.tensor_type.shape.dim):
        models["ours, no --shape"] = sv.optimize(original)
    sessions = [
        timing.timed_session(model, threads=threads, with_library="kernel" in name)
        for name, model in models.items()
    ]
    expected, *others = (list(running.run(session, feeds).values()) for session in sessions)
    for name, outputs in zip(list(models)[1:], others, strict=True):
        if problem := difference(expected, outputs, 1e-3):
            raise SystemExit(f"{path.stem}: {name} gives other outputs: {problem}")
    samples = dict(zip(models, timing.interleave(sessions, feeds, seconds), strict=True))
    best_peer = min(peers, key=lambda name: float(np.median(samples[name] / samples["original"])))
    return {
        name: {
            "milliseconds": 1e3 * float(np.median(samples[name])),
            "over_original": float(np.median(samples["original"] / samples[name])),
            "over_best_peer": float(np.median(samples[best_peer] / samples[name])),
            "bytes_copied": bytes_copied(model, shapes),
        }
        for name, model in models.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=20, help="for each case")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    warnings.simplefilter("ignore", sv.SplitVWarning)
    results = {}
    print("| Model | Contender | ms | Speed, to the original | To the best peer | Bytes copied |")
    print("|---|---|--:|--:|--:|--:|")
    for model in (MODELS[name] for name in options.names):
        peers = peer_models(model.path)
        for case in model.cases:
            label = f"{model.name}, {case}"
            rows = compare(model.path, peers, model.feeds(case), options.threads, options.seconds)
            results[label] = rows
            for name, row in rows.items():
                figures = "{:.4g} | {:.3f} | {:.3f} | {:,}".format(*row.values())
                print(f"| {label} | {name} | {figures} |", flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
