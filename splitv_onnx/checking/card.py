"""Running a result on a card, once it has been verified on the CPU.

Only sound requests are sent. A card does not check ids, and one fault there spoils every later run.
"""

import functools
from collections.abc import Sequence
from typing import Any

from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.compare.tolerance import Tolerance, for_card
from splitv_onnx.checking.matching import Matcher
from splitv_onnx.checking.trials import Trial
from splitv_onnx.errors import ModelError, VerificationError
from splitv_onnx.runtime import installed, running, sessions
from splitv_onnx.text import counted

_IN_FULL_PRECISION = (sessions.CUDA, {"use_tf32": "0"})


def check(
    source: AnalysedModel,
    result: AnalysedModel,
    trials: Sequence[Trial],
    tolerance: Tolerance,
    provider: sessions.Provider = _IN_FULL_PRECISION,
) -> str:
    """Give a sentence for the verdict. Raise if the result goes wrong where its source does not."""
    matcher = Matcher(source, trials, for_card(source.model, tolerance))

    @functools.cache
    def opened(side: AnalysedModel) -> Any:
        options = installed.quiet_options()
        return sessions.session(
            side.source, [provider], sess_options=options, libraries=side.libraries
        )

    def problem(side: AnalysedModel, trial: Trial) -> str | None:
        try:
            actual = running.run(opened(side), trial.feeds)
        except ModelError as error:
            return str(error)
        if source.is_random:
            return None
        found = matcher.first_difference(trial.feeds, trial.outputs, actual, is_odd=False)
        return (
            found and f"output '{found[0]}' differs at {running.describe(trial.feeds)}: {found[1]}"
        )

    unknown = 0
    for trial in trials:
        if words := problem(result, trial):
            if not problem(source, trial):
                raise VerificationError(
                    f"on the card the source is right, but not the result: {words}"
                )
            unknown += 1
    if unknown:
        return (
            f"The card could not confirm {unknown:,} of {counted(len(trials), 'request')}, since "
            "the source itself behaves otherwise there than on the CPU"
        )
    return f"The result also {'runs' if source.is_random else 'matches'} on the card"
