"""`--measure`: keep a rule that can lose only if it makes this model faster on this machine."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.checking import trials
from splitv_onnx.checking.inputs.feeds import FeedMaker
from splitv_onnx.passes.rewrite.sweep import Recipe
from splitv_onnx.runtime import running
from splitv_onnx.runtime.other_libraries import Libraries
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.timing import stopwatch

_SECONDS_EACH = 1.5
_LEAST_GAIN, _LEAST_LOSS = 0.01, 0.03
_LEAST_WINS = 0.65
_LARGE_BATCH, _SLOW_MODELS_BATCH, _LONGEST_QUICK_RUN = 1024, 32, 2e-3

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
        requests = _requests(opened[0], maker, is_given=bool(recipe.shapes))
        seconds = _SECONDS_EACH * len(opened) / len(requests)
        samples = [stopwatch.interleave(opened, feeds, seconds) for feeds in requests]
        effects = [
            [Effect.of(rows[index] / rows[0]) for rows in samples]
            for index in range(1, len(opened))
        ]
        winner = pick(effects)
        if is_kept := is_worth_keeping(effects[winner]):
            best = candidates[1 + winner][0]
        found = (
            f"at {running.describe(feeds, 2)} it {effect}"
            for feeds, effect in zip(requests, effects[winner], strict=True)
        )
        outcome = "kept" if is_kept else "left out"
        notes.append(f"measured {name}: {', and '.join(found)}, so it is {outcome}")
    return best


@dataclasses.dataclass(frozen=True)
class Effect:
    """What a rule does to the time of one request."""

    ratio: float
    wins: float
    noise: float

    @classmethod
    def of(cls, ratios: np.ndarray) -> "Effect":
        return cls(float(np.median(ratios)), float(np.mean(ratios < 1)), stopwatch.noise_of(ratios))

    @property
    def is_gain(self) -> bool:
        return self.ratio <= 1 - _LEAST_GAIN and self.wins >= _LEAST_WINS

    @property
    def is_loss(self) -> bool:
        return self.ratio > 1 + max(_LEAST_LOSS, self.noise)

    def __str__(self) -> str:
        if self.is_gain:
            return f"saves {1 - self.ratio:.0%} of the time"
        return f"adds {self.ratio - 1:.0%} to the time" if self.is_loss else "makes no clear change"


def is_worth_keeping(effects: Sequence[Effect]) -> bool:
    return any(each.is_gain for each in effects) and not any(each.is_loss for each in effects)


def pick(variants: Sequence[Sequence[Effect]]) -> int:
    """Give the place of the fastest variant, among those worth keeping if there are any."""
    ranks = [(not is_worth_keeping(v), math.prod(each.ratio for each in v)) for v in variants]
    return ranks.index(min(ranks))


def _requests(session: Any, maker: FeedMaker, is_given: bool) -> list[Feeds]:
    """With no shapes given, a gain on a small batch must not cost a large one."""
    feeds = trials.first_working(session, maker)[0]
    if is_given:
        return [feeds]
    runs = trials.Trials(session, maker)
    first, start = runs.first(), time.perf_counter()
    running.run(session, first.feeds)
    is_quick = time.perf_counter() - start < _LONGEST_QUICK_RUN
    shapes = maker.lengths.at_batch(first.shapes, _LARGE_BATCH if is_quick else _SLOW_MODELS_BATCH)
    large = runs.on(shapes, first.style) if shapes != first.shapes else None
    return [first.feeds, large.feeds] if large else [first.feeds]
