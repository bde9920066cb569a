"""SplitGather's function, on stock onnxruntime and inlined, against numpy."""

import itertools

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from fused import ID_TYPES, TABLE_TYPES, Gather, build, random_gather
from graphs import OPSETS, ops, parse, stock_session

import splitv_onnx as sv
from splitv_onnx.domain.split_gather import Dense, Lookup
from splitv_onnx.domain.split_gather_body import Kind

STYLES = ["lookups", "fixed", "offsets", "ends"]
TABLE = np.arange(20, dtype=np.float32)
TWO_TABLES = [Lookup(0, 0, 4, 2), Lookup(1, 8, 6, 2)]


def sessions(model):
    standard = sv.convert(model, "standard")
    for each in (model, standard):
        onnx.checker.check_model(each, full_check=True)
    assert not standard.functions and "If" not in ops(standard)
    return [stock_session(model), stock_session(model, optimized=False), stock_session(standard)]


@pytest.mark.parametrize(
    ("seed", "kinds"), list(enumerate(itertools.product(STYLES, TABLE_TYPES))), ids=str
)
def test_it_agrees_with_numpy(seed, kinds):
    style, table_type = kinds
    case = random_gather(seed, style, ID_TYPES[seed // 2 % 3], table_type)
    for session in sessions(case.model([13, 17, 18, OPSETS[-1], 21][seed % 5])):
        case.check(session.run(None, case.feeds)[0])


def test_no_branch_holds_what_some_onnxruntime_fails_to_fold():
    (function,) = ir.from_proto(random_gather(0, "offsets").model()).functions.values()
    constants = set()
    for node in ir.traversal.RecursiveGraphIterator(function):
        if node.op_type not in ("If", "Loop") and constants.issuperset(node.inputs):
            constants.update(node.outputs)
        if node.op_type == "If" or node.outputs[0] in constants:
            assert node.graph is function.graph, node.name


def test_one_function_serves_nodes_of_every_type():
    cases = [random_gather(1, "fixed", "float32", "int8"), random_gather(2, "offsets", batch=3)]

    def write(b, first, ids, offsets):
        return cases[0].write(b, first) + cases[1].write(b, ids, offsets)

    feeds = {"first": cases[0].feeds["ids"], **cases[1].feeds}
    model = build(feeds, write)
    assert [(function.name, function.overload) for function in model.functions] == [
        ("SplitGather", "")
    ]
    for case, actual in zip(cases, stock_session(model).run(None, feeds), strict=True):
        case.check(actual)


def test_eight_bits_come_out_as_from_dequantize_linear():
    table, ids = np.arange(256, dtype=np.uint8), np.arange(64)[:, None]
    source = parse(
        """g (int64[n, 1] ids) => (float[n, 1, 4] y) {
            rows = Gather(table, ids)  y = DequantizeLinear(rows, scale, zero) }""",
        table=table.reshape(64, 4),
        scale=np.float32(0.0123),
        zero=np.uint8(77),
    )
    case = Gather(ids, table, [Lookup(0, 0, 64, 4, scale=0.0123, zero_point=77)])
    (expected,) = stock_session(source).run(None, case.feeds)
    for session in [*sessions(case.model()), sv.session(case.model())]:
        assert session.run(None, case.feeds)[0].tobytes() == expected.tobytes()


def test_an_id_never_reads_a_neighbours_row():
    for session in sessions(Gather(np.zeros((1, 2), np.int64), TABLE, TWO_TABLES).model()):
        assert session.run(None, {"ids": [[-4, 5]]})[0].tolist() == [[0, 1, 18, 19]]
        for ids in [4, 0], [-5, 0], [0, 6], [0, -7], [2**63 - 1, 0], [0, -(2**63)]:
            with pytest.raises(Exception, match="out of data bounds"):
                session.run(None, {"ids": [ids]})


def test_bad_offsets_fail():
    ids = np.zeros((4, 2), np.int64)
    for session in sessions(Gather(ids, TABLE, TWO_TABLES, ids[:2, :1]).model()):
        for offsets in [-1, 2], [3, 2], [0, 5]:
            with pytest.raises(Exception, match="out of data bounds"):
                session.run(None, {"ids": ids, "offsets": np.array(offsets)[:, None]})


def test_one_long_bag_among_many_is_pooled_in_turns():
    rng = np.random.default_rng(0)
    fields = [Lookup(0, 0, 4, 64, pooling=kind) for kind in (Kind.MEAN, Kind.MAX)]
    table, ids = rng.standard_normal(256, np.float32), rng.integers(4, size=(30_000, 1))
    case = Gather(ids, table, fields, np.arange(9000)[:, None])
    case.check(stock_session(case.model()).run(None, case.feeds)[0])


def test_many_rows_of_fixed_bags_are_pooled_in_turns():
    rng = np.random.default_rng(0)
    fields = [Lookup(0, 0, 4, 64, 50, Kind.MEAN), Lookup(3, 0, 4, 64, 7, Kind.MAX), Dense(1)]
    case = Gather(rng.integers(4, size=(900, 50)), rng.standard_normal(256, np.float32), fields)
    for optimized in (False, True):
        case.check(stock_session(case.model(), optimized).run(None, case.feeds)[0])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("style", STYLES)
def test_an_empty_batch(style, seed):
    case = random_gather(seed, style, batch=0)
    for session in sessions(case.model()):
        case.check(session.run(None, case.feeds)[0])


def test_inlined_lookups_are_a_few_common_ops():
    case = Gather(np.zeros((1, 5), np.float32), TABLE, [*TWO_TABLES, Dense(2, 3)])
    found = ops(sv.convert(case.model(), "standard"))
    assert found.total() <= 14
    assert " ".join(sorted(found)) == "Add And Cast Concat Gather Greater Less Reshape Slice Where"


@pytest.mark.parametrize(
    ("name", "numbers", "cause"),
    [
        ("rows", [4], "rows has 1 elements, but widths has 2"),
        ("rows", [4, 7], "field 1 reads past the end of the table"),
        ("kinds", [1, 4], r"kinds holds a number outside \[0, 3\]"),
        ("zero_points", [0, 3], "field 1 has a scale or a zero point"),
        ("kinds", [0, 0], "every field is dense"),
    ],
)
def test_a_wrong_layout_is_refused_by_name(name, numbers, cause):
    model = Gather(np.zeros((1, 2), np.int64), TABLE, TWO_TABLES).model()
    next(a for a in model.graph.node[0].attribute if a.name == name).ints[:] = numbers
    with pytest.raises(sv.ModelError, match=f"SplitGather 'fused/SplitGather': {cause}"):
        sv.convert(model, "standard")
