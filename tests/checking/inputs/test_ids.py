"""Made-up ids and offsets, as a user meets them: through `verify` and `run`."""

import numpy as np
import onnx
import pytest
from graphs import noise, ops, parse, stock_session
from shared_data import SHARED, needs_shared

import splitv_onnx as sv
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.inputs import values

TABLES = {"A": noise(7, 2), "B": noise(300, 2)}
LOOKUPS = "a = Gather(A, i) b = Gather(B, j) y = Concat <axis = -1> (a, b)"
CASTS = "i = Cast <to = 7> (p) j = Cast <to = 7> (q)"
SPLIT = "p, d, q = Split <axis = 1, num_outputs = 3> (x)"
NUMBERS = {"zero": [0], "one": [1], "two": [2], "three": [3], "first": 0, "last": 2}


def made_up(model, batch=400, **shapes):
    maker = AnalysedModel(model).feed_maker(None, shapes or {"x": (batch, 3)})
    feeds = maker.fill(next(maker.ladder()), values.WILD)
    stock_session(model).run(None, feeds)
    return feeds


def fields(body, dtype="float", functions="", **weights):
    text = f"g ({dtype}[n, 3] x) => (float y) {{ {body} }} {functions}"
    model = parse(text, imports=', "l" : 1', **TABLES, **NUMBERS, **weights)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


WAYS = {
    "split": fields(f"{SPLIT} {CASTS} {LOOKUPS}"),
    "float16": fields(f"{SPLIT} {CASTS} {LOOKUPS}", "float16"),
    "int32": fields(f"{SPLIT} {CASTS} {LOOKUPS}", "int32"),
    "our split": sv.convert(fields(f"{SPLIT} {CASTS} {LOOKUPS}"), "custom"),
    "slices": fields(
        f"p = Slice(x, zero, one, one) q = Slice(x, two, three, one) {CASTS} {LOOKUPS}"
    ),
    "columns": fields(
        f"t = Transpose(x) p = Gather(t, first) q = Gather(t, last) {CASTS} {LOOKUPS}"
    ),
    "wrapped": fields(
        f"""{SPLIT} k = Cast <to = 7> (p) j = Cast <to = 7> (q)
        below = Less(k, first) up = Add(k, seven) i = Where(below, up, k) {LOOKUPS}""",
        seven=7,
    ),
    "in a function": fields(
        f"{SPLIT} a = l.Row(A, p) b = l.Row(B, q) y = Concat <axis = -1> (a, b)",
        functions="""<domain: "l", opset_import: ["" : 18]>
        Row (t, v) => (r) { k = Cast <to = 7> (v) r = Gather(t, k) }""",
    ),
    "in a branch": fields(
        f"""{SPLIT} y = If (yes) <
        then_branch = t () => (float[?, ?, ?] z) {{ {CASTS} {LOOKUPS.replace("y =", "z =")} }},
        else_branch = e () => (float[?, ?, ?] z) {{ z = Unsqueeze(d, two) }}>""",
        yes=True,
    ),
    "joined after a range check": fields(
        """c = Gather <axis = 1> (x, columns) k = Cast <to = 7> (c)
        fits = Less(k, rows) moved = Add(k, starts) i = Where(fits, moved, far) y = Gather(J, i)""",
        J=np.concatenate(list(TABLES.values())),
        columns=[0, 2],
        rows=[7, 300],
        starts=[0, 7],
        far=2**40,
    ),
    "8-bit tables": fields(
        f"""{SPLIT} {CASTS} r = Gather(Q, i) a = DequantizeLinear(r, scale)
        b = Gather(B, j) y = Concat <axis = -1> (a, b)""",
        Q=np.arange(14, dtype=np.int8).reshape(7, 2),
        scale=np.float32(0.1),
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_ids_reach_every_row_of_their_own_table_and_no_other(way):
    x = made_up(WAYS[way])["x"]
    assert set(x[:, 0].tolist()) == set(range(7))
    assert set(x[:, 2].tolist()) == set(range(300))


def test_columns_that_are_no_ids_stay_dense():
    dense = made_up(WAYS["split"])["x"][:, 1]
    assert (len(set(dense)), bool(np.abs(dense).max() <= 1)) == (400, True)


def test_an_id_that_feeds_two_tables_fits_the_smaller():
    both = fields(f"{SPLIT} i = Cast <to = 7> (p) j = Identity(i) {LOOKUPS}")
    assert set(made_up(both)["x"][:, 0]) == set(range(7))


def test_ids_that_count_from_one_are_shifted():
    shifted = fields(f"{SPLIT} k = Cast <to = 7> (p) i = Sub(k, one) y = Gather(A, i)")
    assert set(made_up(shifted)["x"][:, 0]) == set(range(1, 8))


def test_a_cross_of_two_ids_stays_inside_its_table():
    cross = fields(f"{SPLIT} {CASTS} k = Mul(i, n) c = Add(k, j) y = Gather(B, c)", n=17)
    x = made_up(cross)["x"]
    assert set(x[:, 0]) == set(x[:, 2]) == set(range(17))


@pytest.mark.parametrize("way", ["split", "in a function"])
def test_two_swapped_fields_are_caught(way):
    source, swapped = WAYS[way], sv.convert(WAYS[way])
    split = next(node for node in swapped.graph.node if node.op_type == "Split")
    split.output[:2] = split.output[1::-1]
    with pytest.raises(sv.VerificationError, match="differ"):
        sv.verify(source, swapped)


BAGS = parse(
    """g (int64[count] ids, int64[n] offsets) => (float[?, 2] y) {
      total = Shape(ids) ends = Concat <axis = 0> (offsets, total) bags = Size(offsets)
      y = Loop (bags, yes) <body = b (int64 k, bool go) => (bool on, float[2] sum) {
        at = Unsqueeze(k, zero) next = Add(at, one) from = Gather(ends, at) to = Gather(ends, next)
        bag = Slice(ids, from, to) rows = Gather(B, bag)
        sum = ReduceSum <keepdims = 0> (rows, zero) on = Identity(go) }> }""",
    B=TABLES["B"],
    yes=True,
    zero=[0],
    one=[1],
)


def test_offsets_ascend_from_zero_through_the_whole_list():
    feeds = made_up(BAGS, ids=(300,), offsets=(100,))
    offsets, sizes = feeds["offsets"], np.diff(feeds["offsets"])
    assert (offsets[0], sizes.min(), sizes.max() > 1, 250 < offsets[-1] <= 300) == (0, 0, 1, 1)
    assert set(feeds["ids"]) == set(range(300))


@pytest.mark.parametrize("target", ["standard", "custom"])
def test_ids_of_an_optimized_model_stay_inside_each_fields_own_rows(cli, target):
    rows, names = [5, 40, 130, 300] * 3, range(12)
    source = parse(
        f"""g (float[n, 12] x) => (float[n, 12, 2] y) {{
          {", ".join(f"p{k}" for k in names)} = Split <axis = 1, num_outputs = 12> (x)
          {" ".join(f"i{k} = Cast <to = 7> (p{k}) e{k} = Gather(T{k}, i{k})" for k in names)}
          y = Concat <axis = 1> ({", ".join(f"e{k}" for k in names)}) }}""",
        **{f"T{k}": noise(rows[k], 2, seed=k) for k in names},
    )
    fast = sv.optimize(source, target, shapes={"x": (1, 12)})
    assert ops(fast)["Gather"] < 4
    x = made_up(fast, x=(400, 12))["x"]
    assert [set(column) for column in x.T] == [set(range(count)) for count in rows]
    onnx.save(fast, "m.onnx")
    assert [cli(*words, "m.onnx")[0] for words in (["run"], ["bench", "--seconds=0"])] == [0, 0]


@pytest.mark.parametrize("target", ["standard", "custom"])
@needs_shared
def test_offsets_ascend_for_optimized_bags_too(target):
    fast = sv.optimize(SHARED / "models/bags.onnx", target)
    feeds = made_up(fast, ids=(26, 300), offsets=(26, 100), dense=(100, 13))
    offsets = feeds["offsets"]
    assert "Loop" not in ops(fast)
    assert (offsets[:, 0].max(), np.diff(offsets).min(), 290 < offsets.max() <= 300) == (0, 0, True)
