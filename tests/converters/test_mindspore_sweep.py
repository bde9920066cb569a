"""One round of the seeded sweep: each drawn net equals MindSpore's, or is refused."""

import re

import pytest
from converters.mindspore_sweep import dice, sweeping

DRAWS = dice.rounds(dice.KINDS, 1)
# All that may be refused. Anything else must export.
REFUSALS = (
    "a loop that writes in place to a tensor with two names",
    "a number of pieces that is known only at run time",
    "a stacked, two-way or projected ops.LSTM",
    "half_pixel_centers=True, which a CPU ignores",
    "ArgMaxExt at .* MindSpore recorded",  # Its own inference drops keepdim.
    "SpaceToDepth at .* MindSpore recorded",  # Its own inference is wrong on a dynamic shape.
)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    pytest.importorskip("mindspore")
    folder = tmp_path_factory.mktemp("sweep")
    sweeping.record(DRAWS, folder)
    return folder


@pytest.mark.parametrize("kind", dice.KINDS)
def test_equal_or_refused(kind, cache):
    verdicts = {n: sweeping.judge(kind, n, cache) for name, n in DRAWS if name == kind}
    for number, (outcome, reason) in verdicts.items():
        source = (cache / f"{kind}_{number}" / "net.py").read_text()
        assert outcome != sweeping.DIFFERENT, f"{reason}\n{source}"
        if outcome == sweeping.REFUSED:
            assert re.search("|".join(REFUSALS), reason), source
    assert 2 * sum(outcome == sweeping.EQUAL for outcome, _ in verdicts.values()) >= len(verdicts)
