import pytest
from graphs import ops
from rewrites import END, assert_fires, graph, optimized


def test_it_fires():
    source = graph(
        "t = Tanh(x) z = Slice(t, two, end, one) y = Gather <axis = 1> (t, head)",
        "y z",
        two=[2],
        end=[END],
        one=[1],
        head=[0, 1],
    )
    assert_fires("slices", source, {"Tanh": 1, "Split": 1}, [(2, 4)])


def test_open_ended_slices_stay_since_they_take_a_short_dimension():
    source = graph(
        "y = Slice(x, zero, two, one) z = Slice(x, two, back, one) w = Slice(x, back, end, one)",
        "y z w",
        "float[2, n] x",
        **{"zero": [0], "one": [1], "two": [2], "back": [-3], "end": [END]},
    )
    for target in ("auto", "standard", "custom"):
        assert ops(optimized(source, (2, 1), (2, 4), (2, 9), target=target)[0]) == {"Slice": 3}


def test_scalar_gathers_keep_their_rank():
    body = "t = Tanh(x) " + " ".join(f"{y} = Gather <axis = -1> (t, {y}i)" for y in "yzw")
    source = graph(body, "y z w", "float[2, 3] x", rank=1, yi=0, zi=1, wi=-1)
    assert ops(optimized(source, (2, 3))[0]) == {"Tanh": 1, "Split": 1, "Squeeze": 3}


@pytest.mark.parametrize(("start", "step"), [(3, 1), (1, 1), (2, 2)])
def test_slices_with_gaps_overlaps_or_steps_stay(start, step):
    source = graph(
        "y = Slice(x, zero, two, one) z = Slice(x, start, end, one, step)",
        "y z",
        **{"zero": [0], "one": [1], "two": [2], "start": [start], "end": [END], "step": [step]},
    )
    assert ops(optimized(source, (2, 6))[0]) == {"Slice": 2}
