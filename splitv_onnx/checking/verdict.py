"""Saying what a verification checked, and what it could not."""

from collections.abc import Iterator

from splitv_onnx.checking import cases
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.apart.session import Outcome
from splitv_onnx.checking.inputs import oddities
from splitv_onnx.checking.inputs.oddities import Request
from splitv_onnx.checking.matching import Matcher
from splitv_onnx.checking.trials import Trial
from splitv_onnx.runtime import running
from splitv_onnx.text import counted, some_of

_SHAPES_SHOWN, _BRANCHES_SHOWN = 2, 5
_CHAOTIC = "decided by rounding"
_GIVE_INPUTS = "give real inputs with --input, or inputs= from Python"


class Findings:
    def __init__(
        self,
        source: AnalysedModel,
        chosen: cases.Cases,
        matcher: Matcher,
        unentered: dict[str, bool],
    ) -> None:
        self._source, self._cases, self._matcher = source, chosen, matcher
        self._unentered = unentered
        self._looks = chosen.blind_spots()
        # By identity, as each is sent once for each way to run the result.
        self._kinds: dict[int, str] = {}
        self._refused: set[int] = set()
        self._excused: dict[int, str] = {}

    def note_odd(self, request: Request, expected: Outcome, excuse: str | None) -> None:
        self._kinds[id(request)] = request.kind
        if excuse:
            self._excused[id(request)] = excuse
        if not isinstance(expected, dict):
            self._refused.add(id(request))

    def note_excused(self, trial: Trial, excuse: str) -> None:
        self._excused[id(trial)] = excuse

    @property
    def shows_nothing(self) -> bool:
        blind = [look for look in self._blind_spots.values() if look != cases.UNMOVED]
        return 0 < len(blind) == len(self._source.telling_outputs)

    @property
    def compared(self) -> list[Trial]:
        trials = self._cases.trials
        return [trial for trial in trials if id(trial) not in self._excused] or trials

    def scope(self) -> str:
        """Say how closely the outputs matched, and where."""
        share = self._matcher.margin
        margin = f"to within {100 * share:.3g}%" if share else "bit for bit"
        return f"{margin} {self.places()}"

    def places(self) -> str:
        trials = self.compared
        tried = list(
            {running.shapes_in(t.feeds): running.describe(t.feeds, 3) for t in trials}.values()
        )
        shown = tried[: _SHAPES_SHOWN if len(trials[0].feeds) < 3 else 1]
        more = [counted(len(tried) - len(shown), "other shape")] if shown != tried else []
        lack = " (no second shape ran)" if self._cases.lacks_second_shape else ""
        return f"at {', and at '.join([' and '.join(shown), *more])}{lack}"

    def remarks(self) -> Iterator[str]:
        if alike := self._kinds.keys() - self._excused.keys():
            kinds = [kind for kind in oddities.KINDS if kind in {self._kinds[key] for key in alike}]
            refused = f"; both refuse {n:,} of them" if (n := len(alike & self._refused)) else ""
            yield f"Both treat {counted(len(alike), 'odd request')} alike ({', '.join(kinds)}){refused}"
        if self._excused:
            yield (
                f"They differ on {counted(len(self._excused), 'request')} where that is allowed: "
                + "; ".join(dict.fromkeys(self._excused.values()))
            )
        blind = self._blind_spots
        for look in dict.fromkeys(blind.values()):
            names = _outputs([name for name, own in blind.items() if own == look])
            yield f"{names} came out {look} on the inputs tried, which could hide a difference: {_GIVE_INPUTS}"
        if missed := [name for name, can_run in self._unentered.items() if can_run]:
            yield f"No input reached {some_of(missed, _BRANCHES_SHOWN)}, so that was not tested"
        if dead := [name for name, can_run in self._unentered.items() if not can_run]:
            yield f"A fixed condition rules out {some_of(dead, 1)}, so that needs no test"
        if unsteady := sorted(self._matcher.unsteady - blind.keys()):
            yield (
                f"{_outputs(unsteady)} also differed by more, but only where the "
                "source's own rounding changes as much"
            )
        if pinned := [f"{name} = {length}" for name, length in self._cases.pinned.items()]:
            yield f"The splits' sizes allow only {some_of(pinned)}"

    @property
    def _blind_spots(self) -> dict[str, str]:
        return self._looks | dict.fromkeys(sorted(self._matcher.chaotic), _CHAOTIC)


def _outputs(names: list[str]) -> str:
    return f"Output{'s' * (len(names) > 1)} " + some_of([f"'{name}'" for name in names])
