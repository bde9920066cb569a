import numpy as np
import pytest
from bag_loops import assert_alike, rewritten
from graphs import noise, ops, parse
from rewrites import reasons

IS_REAL = "is_padding# = Equal(ids#, zero) is_real# = Not(is_padding#) "
COLUMN = "flags# = Unsqueeze(is_real#, last) mask# = Cast <to = 1> (flags#) "
SUM = "s# = ReduceSum <keepdims = 0> (masked#, one) "
PRODUCT = "masked# = Mul(rows#, mask#) " + SUM
FORMS = {
    "product": IS_REAL + COLUMN + PRODUCT,
    "fill": """is_padding# = Equal(ids#, zero) hidden# = Unsqueeze(is_padding#, last)
        masked# = Where(hidden#, nothing, rows#) """
    + SUM,
    "matmul": IS_REAL
    + """flags# = Unsqueeze(is_real#, one) mask# = Cast <to = 1> (flags#)
        m# = MatMul(mask#, rows#) s# = Squeeze(m#, one) """,
    "expanded": IS_REAL
    + COLUMN
    + "shape# = Shape(rows#) wide# = Expand(mask#, shape#) masked# = Mul(wide#, rows#) "
    + SUM,
    "mean": IS_REAL
    + COLUMN
    + PRODUCT.replace("s# =", "t# =")
    + "n# = ReduceSum <keepdims = 0> (mask#, one) s# = Div(t#, n#) ",
    "positive": "is_real# = Greater(ids#, zero) " + COLUMN + PRODUCT,
}
IDS = np.array([[3, 0, 0], [0, 0, 0], [-5, -1, 4], [1, 2, 0]])


def masked(text, first_row=1.0, inputs="int64[batch, 3] ids#", before=""):
    def for_each(text, separator=" "):
        return separator.join(text.replace("#", f"_{k}") for k in range(2))

    tables = {f"table_{k}": noise(5, 4, seed=k) for k in range(2)}
    for table in tables.values():
        table[0] *= first_row
    body = for_each(f"{before} rows# = Gather(table#, ids#) {text}")
    numbers = {"zero": 0, "one": [1], "last": [-1], "nothing": np.float32(0), "five": 5}
    header = f"g ({for_each(inputs, ', ')}) => (float[?, ?] y)"
    used = {name: number for name, number in numbers.items() if name in body}
    return parse(f"{header} {{ {body} y = Concat <axis = 1> (s_0, s_1) }}", **tables, **used)


def requests(*all_ids, name="ids"):
    return [{f"{name}_0": ids, f"{name}_1": ids[::-1].copy()} for ids in all_ids]


@pytest.mark.parametrize("first_row", [0, 1])
@pytest.mark.parametrize("form", FORMS)
def test_masked_sums_become_pooled_lookups(form, first_row):
    """-5 names the padding row, and no mask but `ids > 0` hides it."""
    source = masked(FORMS[form], first_row)
    for target in ("standard", "custom"):
        result, report = rewritten(source, target=target)
        can_drop = not first_row and form != "positive"
        assert ("masks" in report.fired) == (can_drop or target == "custom")
        answers = assert_alike(source, result, requests(IDS, IDS + 1, IDS - 1, IDS[:1]))
        assert answers == [True, False, False, True]


def test_a_mask_that_hides_a_row_of_zeros_goes():
    result = rewritten(masked(FORMS["product"], 0), skip=["batch"])[0]
    assert ops(result) == {"Gather": 2, "ReduceSum": 2, "Concat": 1}


@pytest.mark.parametrize("first_row", [0, 1])
def test_ids_that_are_cast_and_wrapped_first_as_keras_writes_them(first_row):
    before = """whole# = Cast <to = 7> (x#) below# = Less(whole#, zero) up# = Add(whole#, five)
        ids# = Where(below#, up#, whole#)"""
    text = FORMS["mean"].replace("Equal(ids#, zero)", "Equal(x#, nothing)")
    source = masked(text, first_row, "float[batch, 3] x#", before)
    result, report = rewritten(source, target="custom")
    assert "masks" in report.fired
    x = np.float32([[0.5, 0, 2], [-5, -10, 0], [0, 0, 0]])
    assert assert_alike(source, result, requests(x, x + 3, name="x")) == [True, False]


def test_a_mask_that_is_an_input_broadcasts_and_is_refused_as_before():
    source = masked(COLUMN + PRODUCT, 0, "int64[?, ?] ids#, bool[?, ?] is_real#")
    result, report = rewritten(source, target="custom")
    assert "masks" in report.fired
    pairs = [(IDS, IDS > 1), (IDS, IDS[2:3] > 1), (IDS[:, :1], IDS > 1), (IDS[:0], IDS[:0] > 1)]
    pairs += [(IDS[:, :0], IDS[:, :0] > 1), (IDS, IDS[:2] > 1), (IDS + 9, IDS > 9)]
    given = [requests(ids)[0] | requests(mask, name="is_real")[0] for ids, mask in pairs]
    assert assert_alike(source, result, given) == [True] * 5 + [False] * 2


@pytest.mark.parametrize("form", ["product", "fill"])
def test_a_hidden_infinity_spoils_only_a_product(form):
    source = masked(FORMS[form], np.inf)
    result, report = rewritten(source, target="custom", skip=["batch"])
    assert ("not finite" in reasons(report, "masks")) == (form == "product")
    assert assert_alike(source, result, requests(IDS)) == [True]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Not(is_padding#)", "Identity(is_padding#)"),
        ("Equal(ids#, zero)", "Equal(ids#, one)"),
        ("Equal(ids#, zero)", "Equal(ids#, five)"),
        ("Equal(ids#, zero)", "Equal(ids_0, zero)"),
        ("Unsqueeze(is_real#, last)", "Unsqueeze(ids#, last)"),
        ("(masked#, one)", "(masked#, last)"),
    ],
)
def test_what_only_looks_alike_keeps_its_answers(right, wrong):
    assert right in FORMS["product"]
    source = masked(FORMS["product"].replace(right, wrong), 0)
    for target in ("standard", "custom"):
        assert assert_alike(source, rewritten(source, target=target)[0], requests(IDS)) == [True]
