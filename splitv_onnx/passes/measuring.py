"""`--measure`: keep a rule that can lose only if it makes this model faster on this machine."""

import dataclasses
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.checking import trials
from splitv_onnx.checking.inputs.feeds import FeedMaker
from splitv_onnx.passes.rewrite.sweep import Recipe
from splitv_onnx.runtime import running
from splitv_onnx.runtime.other_libraries import Libraries
from splitv_onnx.timing import stopwatch

_SECONDS_EACH = 1.5
_LEAST_GAIN = 0.01
_LEAST_WINS = 0.65

Build = Callable[[Recipe], tuple[ir.Model, object]]
"""Gives the model that a recipe yields, and something equal for equal results."""


def choose(
    recipe: Recipe,
    build: Build,
    maker: FeedMaker,
    provider: str,
    notes: list[str],
    libraries: Libraries = (),
) -> Recipe:
    """Start without the rules that can lose, and let each in if a variant of it clearly wins."""
    doubtful = {n: rule for rule in recipe.rules if rule.can_lose for n in recipe.names_of(rule)}
    best = dataclasses.replace(recipe, skipped=recipe.skipped.union(doubtful))
    for name, rule in doubtful.items():
        allowed = dataclasses.replace(best, skipped=best.skipped - {name})
        settings = [best.variants, *({**best.variants, rule.name: v} for v in rule.variants)]
        variants = [dataclasses.replace(allowed, variants=each) for each in settings]
        distinct: dict[object, tuple[Recipe, ir.Model]] = {}
        for variant in (best, *variants):
            model, outline = build(variant)
            distinct.setdefault(outline, (variant, model))
        if len(distinct) == 1:
            continue
        candidates = list(distinct.values())
        opened = [
            stopwatch.timed_session(files.to_proto(model), [provider], libraries=libraries)
            for _, model in candidates
        ]
        feeds = trials.first_working(opened[0], maker)[0]
        samples = stopwatch.interleave(opened, feeds, _SECONDS_EACH * len(opened))
        ratios = samples[1:] / samples[0]
        winner = int(np.median(ratios, axis=1).argmin())
        ratio, wins = np.median(ratios[winner]), np.mean(ratios[winner] < 1)
        is_kept = ratio <= 1 - _LEAST_GAIN and wins >= _LEAST_WINS
        if is_kept:
            best = candidates[1 + winner][0]
        effect = _in_words(ratio, wins, is_kept)
        notes.append(f"measured {name} at {running.describe(feeds, 2)}: {effect}")
    return best


def _in_words(ratio: float, wins: float, is_kept: bool) -> str:
    if is_kept:
        return f"it saves {1 - ratio:.0%} of the time, so it is kept"
    if ratio <= 1 - _LEAST_GAIN:
        return f"it is faster in only {wins:.0%} of the runs, which may be noise, so it is left out"
    effect = f"adds {ratio - 1:.0%} to the time" if ratio >= 1 + _LEAST_GAIN else "gains nothing"
    return f"it {effect}, so it is left out"
