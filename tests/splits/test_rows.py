import pytest
from graphs import parse

import splitv_onnx as sv

END = 2**63 - 1


def listed(length, cuts, source="x"):
    """A pair is a Slice, and a number or a list a Gather."""
    weights, nodes = {"axis": [-1]}, []
    for k, cut in enumerate(cuts):
        if isinstance(cut, tuple):
            weights |= {f"s{k}": cut[:1], f"e{k}": cut[1:]}
            nodes.append(f"y{k} = Slice({source}, s{k}, e{k}, axis)")
        else:
            weights[f"i{k}"] = cut
            nodes.append(f"y{k} = Gather <axis = -1> ({source}, i{k})")
    text = f"g (float[b, {length}] x) => (int64[2] h) {{ h = Shape(x) {' '.join(nodes)} }}"
    report = sv.inspect(parse(text, **weights))
    assert report.ok
    return [(split.spelling, split.axis, split.sizes, split.note) for split in report.splits]


@pytest.mark.parametrize(
    ("length", "cuts", "spelling", "sizes", "note"),
    [
        (6, [(2, END), (0, 2), (0, 2)], "Slices", (2, 4), "2 nodes"),
        ("n", [(0, 2), (2, -3), (-3, END)], "Slices", (2, -1, 3), "3 nodes"),
        (3, [0, -1, 1], "Gathers", (1, 1, 1), "3 nodes"),
        (6, [0, [1, 2], (3, 6)], "Slices and Gathers", (1, 2, 3), "3 nodes"),
        (6, [0, 1, (3, 5)], "Slices and Gathers", (1, 1, 1, 2, 1), "3 nodes, with 2 pieces unread"),
    ],
)
def test_a_row_is_listed(length, cuts, spelling, sizes, note):
    assert listed(length, cuts) == [(spelling, 1, sizes, f"a row of {note}")]


@pytest.mark.parametrize(
    ("length", "cuts", "source"),
    [
        (6, [(0, 5)], "x"),
        (6, [(0, 5), (1, 6)], "x"),
        (9, [0, -1], "x"),
        ("n", [0, 1, 2], "x"),
        (6, [0, 1], "h"),
    ],
)
def test_what_is_no_split_is_not(length, cuts, source):
    assert listed(length, cuts, source) == []


@pytest.mark.parametrize("target", ["portable", "standard"])
@pytest.mark.parametrize("opset", [9, 11, 13])
def test_our_own_slices_are_listed_once(opset, target):
    model = sv.SplitV([2, 0, -1, 3], 0, 4).to_model(["n"], target=target, opset=opset)
    assert [split.sizes for split in sv.inspect(model).splits] == [(2, 0, -1, 3)]
